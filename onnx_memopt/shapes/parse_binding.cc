#include "onnx_memopt/shapes/parse_binding.h"

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/shapes/assumptions.h"

namespace onnx_memopt {

std::map<std::string, int64_t> ParseBinding(std::span<const std::string> words) {
  Assumptions given;
  for (const std::string& word : words) {
    given.AddDim(word);
    if (given.ranges.empty() && given.relations.empty()) continue;
    Fail("--dim {}: a binding takes one whole number, as in `--dim batch=1`", ShellWord(word));
  }
  return given.dims;
}

}  // namespace onnx_memopt
