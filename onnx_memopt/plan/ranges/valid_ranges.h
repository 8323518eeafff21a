#pragma once

#include "onnx_memopt/io/model.h"
#include "onnx_memopt/shapes/shapes.h"

namespace onnx_memopt::ranges {

// Infers shapes over the ranges, each first cut down to the values at which the model is valid: a
// U-Net's height gets its step, and a sequence ends where the position table does. That makes sizes
// simpler, and more aliases provable. Each cut adds a warning. Throws as InferShapes does.
Shapes InferOverValidRanges(const Model& model, const Assumptions& assumptions);

}  // namespace onnx_memopt::ranges
