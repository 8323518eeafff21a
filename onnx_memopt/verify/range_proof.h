#pragma once

#include "onnx_memopt/format/plan.h"
#include "onnx_memopt/io/model.h"
#include "onnx_memopt/shapes/assumptions.h"

namespace onnx_memopt::verify {

// Those under which a plan with ranges was made. Throws CheckFailed if its `dims` disagree.
Assumptions RangedAssumptions(const Plan& plan);

// Proves, by algebra and not by samples, that each layout is safe at every binding which it
// accepts, and the fixed fields at every binding up to `dims`. The fixed fields must have been
// verified at `dims` already. Throws CheckFailed.
void ProveRanges(const Model& model, const Plan& plan);

}  // namespace onnx_memopt::verify
