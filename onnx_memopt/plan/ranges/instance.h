#pragma once

#include <cstdint>
#include <span>

#include "onnx_memopt/format/resolve.h"
#include "onnx_memopt/plan/planner.h"

namespace onnx_memopt::ranges {

// Fills in the fixed fields of `plan` from one layout. `shapes` are those at the plan's `dims`.
PlanResult Instantiate(const Model& model, Plan plan, Shapes shapes, const Ranges& ranges,
                       const Resolution& resolution);

}  // namespace onnx_memopt::ranges
