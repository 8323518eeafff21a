#include "onnx_memopt/shapes/assumptions.h"

#include <algorithm>
#include <optional>

#include "onnx_memopt/base/count.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"

namespace onnx_memopt {
namespace {

[[noreturn]] void FailAsMalformed(std::string_view word) {
  Fail(
      "--dim {}: write it as in `--dim batch=1`, with whole numbers from 0 up; or give a range "
      "(1..32, 1.., 64..256:16) or a relation (total=past+sequence)",
      ShellWord(word));
}

DimRange ParseRange(std::string_view word, std::string_view text) {
  const size_t dots = text.find("..");
  const size_t colon = text.find(':', dots);
  const std::string_view end = text.substr(0, colon).substr(dots + 2);
  const auto low = ParseCount(text.substr(0, dots));
  const auto high = end.empty() ? DimRange::kOpenEnd : ParseCount(end);
  const auto step = colon == std::string_view::npos ? 1 : ParseCount(text.substr(colon + 1));
  if (!low || !high || !step) FailAsMalformed(word);
  if (std::max({*low, *high, *step}) > DimRange::kOpenEnd) {
    Fail("--dim {}: a range cannot go past {}", ShellWord(word), DimRange::kOpenEnd);
  }
  if (*low > *high) Fail("--dim {}: the range is empty", ShellWord(word));
  if (*step == 0) Fail("--dim {}: the step must be at least 1", ShellWord(word));
  DimRange range{*low, *high, *step, end.empty()};
  range.high = range.Floor(range.high);
  return range;
}

template <typename T>
void SetOnce(std::map<std::string, T>& into, std::string_view name, const T& value) {
  if (into.try_emplace(std::string(name), value).first->second != value) {
    Fail("--dim gives {} two different values", Quoted(name));
  }
}

}  // namespace

void Assumptions::AddDim(std::string_view word) {
  const size_t equals = word.rfind('=');
  if (equals == std::string_view::npos || equals == 0) FailAsMalformed(word);
  const std::string_view name = word.substr(0, equals);
  const std::string_view text = word.substr(equals + 1);
  if (const std::optional<int64_t> count = ParseCount(text)) return SetOnce(dims, name, *count);
  if (text.find("..") != std::string_view::npos) {
    return SetOnce(ranges, name, ParseRange(word, text));
  }
  if (text.find_first_not_of("0123456789-.,: ") == std::string_view::npos &&
      text.find(':') == std::string_view::npos) {
    FailAsMalformed(word);
  }
  SetOnce(relations, name, std::string(text));
}

}  // namespace onnx_memopt
