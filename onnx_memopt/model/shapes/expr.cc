#include "onnx_memopt/model/shapes/expr.h"

#include <algorithm>
#include <utility>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/model/shapes/polynomial.h"

namespace onnx_memopt {
namespace {

using AtomPtr = std::shared_ptr<const Atom>;

constexpr int64_t kMaxCountedComplexity = int64_t{1} << 30;

template <typename Items, typename CompareItems>
std::strong_ordering CompareLists(const Items& a, const Items& b, CompareItems compare) {
  if (a.size() != b.size()) return a.size() <=> b.size();
  return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end(), compare);
}

std::strong_ordering CompareAtoms(const AtomPtr& a, const AtomPtr& b) {
  if (a == b) return std::strong_ordering::equal;
  if (a->kind != b->kind) return a->kind <=> b->kind;
  if (a->kind == Atom::Kind::kSymbol) return a->id <=> b->id;
  return CompareLists(a->operands, b->operands, Compare);
}

bool AtomBefore(const AtomPtr& a, const AtomPtr& b) { return CompareAtoms(a, b) < 0; }

std::strong_ordering CompareFactors(const Term& a, const Term& b) {
  return CompareLists(a.factors, b.factors, CompareAtoms);
}

void MergeLikeTerms(std::vector<Term>& terms) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return CompareFactors(a, b) < 0; });
  Term* first = nullptr;
  for (Term& term : terms) {
    if (first == nullptr || CompareFactors(*first, term) != 0) {
      first = &term;
    } else {
      first->coefficient = CheckedAdd(first->coefficient, std::exchange(term.coefficient, 0));
    }
  }
  std::erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
}

void AppendScaled(std::vector<Term>& terms, const Expr& e, int64_t factor) {
  for (const Term& term : Polynomial::TermsOf(e)) {
    terms.push_back({CheckedMul(term.coefficient, factor), term.factors});
  }
}

Term LeadingTerm(const Expr& e) {
  return e.IsNumber() ? Term{e.Number(), {}} : Polynomial::TermsOf(e).back();
}

void CollectSymbols(const Expr& e, std::vector<int64_t>& ids) {
  for (const Term& term : Polynomial::TermsOf(e)) {
    for (const AtomPtr& atom : term.factors) {
      if (atom->kind == Atom::Kind::kSymbol) ids.push_back(atom->id);
      for (const Expr& operand : atom->operands) CollectSymbols(operand, ids);
    }
  }
}

int64_t EvaluateAtom(const Atom& atom, const std::vector<int64_t>& values) {
  if (atom.kind == Atom::Kind::kSymbol) return values.at(atom.id);
  int64_t result = atom.operands[0].Evaluate(values);
  for (const Expr& operand : std::span(atom.operands).subspan(1)) {
    const int64_t next = operand.Evaluate(values);
    if (atom.kind == Atom::Kind::kQuotient) result = FloorQuotient(result, next);
    if (atom.kind == Atom::Kind::kMin) result = std::min(result, next);
    if (atom.kind == Atom::Kind::kMax) result = std::max(result, next);
    if (atom.kind == Atom::Kind::kBroadcast && result == 1) result = next;
  }
  return result;
}

std::string AtomText(const Atom& atom) {
  if (atom.kind == Atom::Kind::kSymbol) return atom.name;
  constexpr const char* kNames[] = {"", "floordiv(", "min(", "max(", "broadcast("};
  std::string text = kNames[static_cast<size_t>(atom.kind)];
  for (const Expr& operand : atom.operands) {
    text += operand.ToString() + (&operand == &atom.operands.back() ? ")" : ", ");
  }
  return text;
}

}  // namespace

const Atom* Polynomial::LoneAtom(const Expr& e) {
  const std::span<const Term> terms = TermsOf(e);
  const bool lone = terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 1;
  return lone ? terms[0].factors[0].get() : nullptr;
}

Expr Polynomial::Make(std::vector<Term> terms, int64_t constant) {
  MergeLikeTerms(terms);
  if (!terms.empty() && terms[0].factors.empty()) {
    constant = CheckedAdd(constant, terms[0].coefficient);
    terms.erase(terms.begin());
  }
  Expr result(constant);
  if (terms.empty()) return result;
  Expr::Terms made{std::move(terms), {constant, constant}};
  for (const Term& term : made.list) {
    Interval range{term.coefficient, term.coefficient};
    for (const AtomPtr& atom : term.factors) {
      range = ProductOf(range, atom->range);
      made.complexity = std::min(made.complexity + atom->complexity, kMaxCountedComplexity);
    }
    made.range = SumOf(made.range, range);
  }
  result.terms_ = std::make_shared<const Expr::Terms>(std::move(made));
  return result;
}

Expr Polynomial::Make(Atom atom) {
  if (atom.range.low == atom.range.high) return atom.range.low;
  if (atom.kind == Atom::Kind::kSymbol) atom.symbol_bits = uint64_t{1} << (atom.id & 63);
  for (const Expr& operand : atom.operands) {
    atom.complexity += operand.Complexity();
    for (const Term& term : TermsOf(operand)) atom.symbol_bits |= term.SymbolBits();
  }
  return Make({{1, {std::make_shared<const Atom>(std::move(atom))}}}, 0);
}

std::strong_ordering Compare(const Expr& a, const Expr& b) {
  const auto constants = Polynomial::ConstantOf(a) <=> Polynomial::ConstantOf(b);
  if (constants != 0 || Polynomial::SharesTerms(a, b)) return constants;
  return CompareLists(Polynomial::TermsOf(a), Polynomial::TermsOf(b),
                      [](const Term& x, const Term& y) {
                        return x.coefficient != y.coefficient ? x.coefficient <=> y.coefficient
                                                              : CompareFactors(x, y);
                      });
}

Expr Expr::Symbol(int64_t id, std::string name, Interval range) {
  return Polynomial::Make({.id = id, .name = std::move(name), .range = range});
}

std::vector<int64_t> Expr::Symbols() const {
  std::vector<int64_t> ids;
  CollectSymbols(*this, ids);
  SortAndDropRepeats(ids);
  return ids;
}

int64_t Expr::Complexity() const { return terms_ ? terms_->complexity : 0; }

int64_t Expr::Evaluate(const std::vector<int64_t>& values) const {
  int64_t sum = number_;
  for (const Term& term : Polynomial::TermsOf(*this)) {
    int64_t product = term.coefficient;
    for (const AtomPtr& atom : term.factors) {
      product = CheckedMul(product, EvaluateAtom(*atom, values));
    }
    sum = CheckedAdd(sum, product);
  }
  return sum;
}

std::string Expr::ToString() const {
  std::string text;
  for (const Term& term : Polynomial::TermsOf(*this)) {
    if (term.coefficient > 0 && !text.empty()) text += '+';
    if (term.coefficient == -1) text += '-';
    if (term.coefficient != 1 && term.coefficient != -1) text += Format("{}*", term.coefficient);
    for (const AtomPtr& atom : term.factors) text += AtomText(*atom) + '*';
    text.pop_back();
  }
  if (text.empty()) return std::to_string(number_);
  return number_ == 0 ? text : Format("{}{:+}", text, number_);
}

bool Expr::HasTermsOf(const Expr& other) const { return Compare(*this, other) == 0; }

Expr operator+(const Expr& a, const Expr& b) {
  const int64_t constant = CheckedAdd(a.number_, b.number_);
  if (a.IsNumber() && b.IsNumber()) return constant;
  if (b == 0) return a;
  std::vector<Term> terms;
  AppendScaled(terms, a, 1);
  AppendScaled(terms, b, 1);
  return Polynomial::Make(std::move(terms), constant);
}

Expr operator-(const Expr& a, const Expr& b) {
  int64_t constant = 0;
  if (__builtin_sub_overflow(a.number_, b.number_, &constant)) throw Overflow();
  if (a.terms_ == b.terms_) return constant;
  std::vector<Term> terms;
  AppendScaled(terms, a, 1);
  AppendScaled(terms, b, -1);
  return Polynomial::Make(std::move(terms), constant);
}

Expr operator*(const Expr& a, const Expr& b) {
  const int64_t constant = CheckedMul(a.number_, b.number_);
  if (a.IsNumber() && b.IsNumber()) return constant;
  if (a == 1) return b;
  if (b == 1) return a;
  std::vector<Term> terms;
  if (b.number_ != 0) AppendScaled(terms, a, b.number_);
  if (a.number_ != 0) AppendScaled(terms, b, a.number_);
  for (const Term& x : Polynomial::TermsOf(a)) {
    for (const Term& y : Polynomial::TermsOf(b)) {
      Term& product = terms.emplace_back(CheckedMul(x.coefficient, y.coefficient));
      std::ranges::merge(x.factors, y.factors, std::back_inserter(product.factors), AtomBefore);
    }
  }
  return Polynomial::Make(std::move(terms), constant);
}

// Long division: the order of terms is kept by multiplication, so each step lowers the leading one.
std::optional<Expr> ExactQuotient(const Expr& a, const Expr& b) {
  if (b == 0) return std::nullopt;
  if (b == -1) return 0 - a;
  if (a.IsNumber() && b.IsNumber()) {
    if (a.Number() % b.Number() != 0) return std::nullopt;
    return a.Number() / b.Number();
  }
  constexpr int kMaxSteps = 256;
  const Term divisor = LeadingTerm(b);
  Expr quotient;
  Expr rest = a;
  for (int step = 0; step < kMaxSteps && rest != 0; ++step) {
    const Term lead = LeadingTerm(rest);
    Term part{FloorQuotient(lead.coefficient, divisor.coefficient), {}};
    if (CheckedMul(part.coefficient, divisor.coefficient) != lead.coefficient ||
        !std::ranges::includes(lead.factors, divisor.factors, AtomBefore)) {
      return std::nullopt;
    }
    std::ranges::set_difference(lead.factors, divisor.factors, std::back_inserter(part.factors),
                                AtomBefore);
    const Expr factor = Polynomial::Make({std::move(part)}, 0);
    quotient = quotient + factor;
    rest = rest - factor * b;
  }
  return rest == 0 ? std::optional(quotient) : std::nullopt;
}

}  // namespace onnx_memopt
