#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "onnx_memopt/passes/liveness.h"

namespace onnx_memopt {

// Gives each life in turn the lowest colour that no earlier one which overlaps it has.
std::vector<int32_t> ColourInOrder(std::span<const StepRange> lives);

}  // namespace onnx_memopt
