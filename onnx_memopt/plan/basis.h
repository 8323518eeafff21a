#pragma once

#include <span>

#include "onnx_memopt/io/model.h"
#include "onnx_memopt/plan/layout.h"

namespace onnx_memopt {

// Throws Error, with the model's names, if a state cannot share its bytes.
LayoutBasis MakeBasis(const Model& model, const Dataflow& dataflow,
                      std::span<const StatePair> state, bool may_reorder);

}  // namespace onnx_memopt
