#pragma once

#include <string>

#include "onnx_memopt/format/plan.h"
#include "onnx_memopt/io/model.h"
#include "onnx_memopt/shapes/shapes.h"

namespace onnx_memopt {

// Runs a RandomGraph word by word on the plan's addresses, in both layouts, beside a run with a
// buffer for each tensor. Returns the first value that must last and differs, or nothing.
std::string FirstDamagedValue(const Model& model, const Shapes& shapes, const Plan& plan);

}  // namespace onnx_memopt
