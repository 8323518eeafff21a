#pragma once

#include <string>
#include <vector>

#include "onnx_memopt/runtime/interpreter.h"

namespace onnx_memopt::runtime {

// One sentence for each way in which this run uses memory that is not the plan's.
std::vector<std::string> Caveats(const Interpreter& interpreter);

}  // namespace onnx_memopt::runtime
