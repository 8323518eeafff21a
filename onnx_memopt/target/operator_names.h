#pragma once

#include <string>
#include <string_view>

namespace onnx_memopt {

// An operator as a target file names it, in OperatorName's spelling. Throws Error if it has no
// domain and ONNX does not define it: a rule for a misspelt operator would silently do nothing.
std::string CheckedOperatorName(std::string_view written);

// Whether the operator, so spelt, can ever leave its input's bytes as they are.
bool CanBeView(std::string_view name);

}  // namespace onnx_memopt
