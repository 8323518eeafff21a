#include "onnx_memopt/cli/shrink_flags.h"

#include <charconv>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"

namespace onnx_memopt::cli {

ShrinkOptions ShrinkFlags::Options() const {
  ShrinkOptions options{.plan = plan_.Options()};
  options.budget = plan_.BudgetBytes(options.plan);
  if (!max_extra_compute_) return options;
  std::string_view text = *max_extra_compute_;
  if (text.ends_with('%')) text.remove_suffix(1);
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), options.max_extra_compute);
  if (error != std::errc() || stop != text.end()) {
    Fail("--max-extra-compute takes a percentage such as 15, not {}", Quoted(*max_extra_compute_));
  }
  return options;
}

}  // namespace onnx_memopt::cli
