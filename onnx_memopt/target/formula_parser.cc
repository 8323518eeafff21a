#include <algorithm>
#include <array>
#include <charconv>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/target/formula_term.h"

namespace onnx_memopt {
namespace {

using Term = ScratchFormula::Term;
using Kind = Term::Kind;
using Spelling = std::pair<std::string_view, Kind>;

// This also bounds how deep the terms nest.
constexpr size_t kMaxLength = 1000;

// Loosest first.
constexpr std::array<std::array<Spelling, 2>, 3> kOperators = {
    {{{{"??", Kind::kOtherwise}, {"??", Kind::kOtherwise}}},
     {{{"+", Kind::kAdd}, {"-", Kind::kSubtract}}},
     {{{"*", Kind::kMultiply}, {"/", Kind::kDivide}}}}};
constexpr auto kFunctions = std::to_array<Spelling>({{"min", Kind::kMin},
                                                     {"max", Kind::kMax},
                                                     {"ceil_div", Kind::kCeilDiv},
                                                     {"align", Kind::kAlign}});
constexpr auto kProperties = std::to_array<Spelling>({{"count", Kind::kCount},
                                                      {"bytes", Kind::kBytes},
                                                      {"rank", Kind::kRank},
                                                      {"width", Kind::kWidth}});

bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool IsNamePart(char c) {
  return IsDigit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  Term Whole() {
    Term term = Binary(0);
    if (SkipSpace()) Expected("an operator or the end");
    return term;
  }

 private:
  [[noreturn]] void Expected(std::string_view what) const {
    Fail("expected {} at column {} of {}", what, at_ + 1, Quoted(text_));
  }

  // Returns whether anything is left.
  bool SkipSpace() {
    at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
    return at_ < text_.size();
  }

  bool Take(std::string_view token) {
    if (!SkipSpace() || !text_.substr(at_).starts_with(token)) return false;
    at_ += token.size();
    return true;
  }

  void Expect(std::string_view token) {
    if (!Take(token)) Expected(Quoted(token));
  }

  int64_t Number() {
    SkipSpace();
    int64_t number = 0;
    const auto [end, error] =
        std::from_chars(text_.data() + at_, text_.data() + text_.size(), number);
    if (error != std::errc()) Expected("a whole number");
    at_ = end - text_.data();
    return number;
  }

  std::string_view Name() {
    const size_t begin = at_;
    while (at_ < text_.size() && IsNamePart(text_[at_])) ++at_;
    return text_.substr(begin, at_ - begin);
  }

  Kind OneOf(std::span<const Spelling> spellings, std::string_view name, std::string_view what) {
    const auto found = std::ranges::find(spellings, name, &Spelling::first);
    if (found != spellings.end()) return found->second;
    at_ -= name.size();
    Expected(what);
  }

  static Term Joined(Kind kind, Term left, Term right) {
    Term term{.kind = kind};
    term.operands.push_back(std::move(left));
    term.operands.push_back(std::move(right));
    return term;
  }

  Term Binary(size_t level) {
    if (level == kOperators.size()) return Primary();
    Term left = Binary(level + 1);
    while (true) {
      const auto* const taken = std::ranges::find_if(
          kOperators[level], [&](const Spelling& spelling) { return Take(spelling.first); });
      if (taken == kOperators[level].end()) return left;
      left = Joined(taken->second, std::move(left), Binary(level + 1));
    }
  }

  Term Primary() {
    if (Take("(")) {
      Term inner = Binary(0);
      Expect(")");
      return inner;
    }
    if (!SkipSpace() || !IsNamePart(text_[at_])) Expected("a number, a name or '('");
    if (IsDigit(text_[at_])) return {.number = Number()};
    const std::string_view name = Name();
    return text_.substr(at_).starts_with('(') ? Call(name) : Reference(name);
  }

  Term Call(std::string_view name) {
    const Kind kind = OneOf(kFunctions, name, "min, max, ceil_div or align");
    Expect("(");
    Term first = Binary(0);
    Expect(",");
    Term call = Joined(kind, std::move(first), Binary(0));
    Expect(")");
    return call;
  }

  Term Reference(std::string_view name) {
    Term term{.kind = Kind::kAttribute, .name = std::string(name)};
    if (Take("[")) {
      term.index = Number();
      Expect("]");
    }
    term.is_output = name.starts_with("output");
    if (!term.is_output && !name.starts_with("input")) return term;
    const std::string_view slot = name.substr(term.is_output ? 6 : 5);
    if (slot.empty()) Expected("a slot's number, as in input0,");
    if (std::from_chars(slot.begin(), slot.end(), term.number) !=
        std::from_chars_result{slot.end()})
      return term;
    term.kind = Kind::kDim;
    if (term.index) return term;
    if (!Take(".")) Expected("[AXIS], .count, .bytes, .rank or .width");
    term.kind = OneOf(kProperties, Name(), "count, bytes, rank or width");
    return term;
  }

  std::string_view text_;
  size_t at_ = 0;
};

}  // namespace

ScratchFormula::ScratchFormula(std::string_view text) {
  if (text.size() > kMaxLength) Fail("it is longer than {} characters", kMaxLength);
  root_ = std::make_shared<Term>(Parser(text).Whole());
}

}  // namespace onnx_memopt
