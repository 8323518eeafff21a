#include "onnx_memopt/base/text.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <numeric>
#include <utility>
#include <vector>

#include "onnx_memopt/base/fail.h"

namespace onnx_memopt {
namespace {

char Lower(char c) { return static_cast<char>(std::tolower(static_cast<unsigned char>(c))); }

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t replaced = diagonal + (Lower(letter) != Lower(b[j - 1]) ? 1 : 0);
      diagonal = std::exchange(row[j], std::min({replaced, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::string Printable(std::string_view text) {
  const std::string escaped = fmt::format("{:?}", text);
  return escaped.substr(1, escaped.size() - 2);
}

std::string Quoted(std::string_view text) { return "'" + Printable(text) + "'"; }

std::string ShellWord(std::string_view text) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-+=.,:/@").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, plain)) return std::string(text);
  const std::string escaped = Printable(text);
  const bool needs_escapes = escaped != text;
  std::string word = needs_escapes ? "$'" : "'";
  for (const char c : escaped) {
    if (c == '\'') {
      word += needs_escapes ? "\\'" : "'\\''";
    } else {
      word += c;
    }
  }
  return word + "'";
}

std::string HumanBytes(int64_t bytes) {
  if (bytes < 1024) return Format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024; ++unit) amount /= 1024;
  return Format("{:.2f} {}", amount, kUnits[unit]);
}

int64_t ParseBytes(std::string_view text, std::string_view what) {
  constexpr std::array<std::pair<std::string_view, int64_t>, 10> kUnits = {
      {{"", 1},
       {"b", 1},
       {"kb", 1'000},
       {"mb", 1'000'000},
       {"gb", 1'000'000'000},
       {"tb", 1'000'000'000'000},
       {"kib", 1LL << 10},
       {"mib", 1LL << 20},
       {"gib", 1LL << 30},
       {"tib", 1LL << 40}}};
  long double amount = -1;
  std::string unit(std::from_chars(text.begin(), text.end(), amount, std::chars_format::fixed).ptr,
                   text.end());
  std::erase(unit, ' ');
  std::ranges::transform(unit, unit.begin(), Lower);
  for (const auto& [name, factor] : kUnits) {
    // The nudge keeps a decimal such as 1.1 MB from rounding down by a byte.
    const long double bytes = amount * factor + 1e-6L;
    if (name == unit && amount >= 0 && bytes < 0x1p63L) return static_cast<int64_t>(bytes);
  }
  Fail("{}: {} is not a size; write one such as 4096, 512KiB or 1.5MB", what, Quoted(text));
}

std::string Suggestion(std::string_view word, std::span<const std::string> candidates) {
  const std::string* closest = nullptr;
  size_t least = word.size() / 3 + 2;
  for (const std::string& candidate : candidates) {
    const bool abbreviated = word.size() >= 3 && candidate.starts_with(word);
    const size_t distance = abbreviated ? 1 : EditDistance(word, candidate);
    if (distance < least) {
      least = distance;
      closest = &candidate;
    }
  }
  return closest != nullptr ? Format("; did you mean {}?", Quoted(*closest)) : "";
}

}  // namespace onnx_memopt
