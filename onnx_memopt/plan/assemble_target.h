#pragma once

#include "onnx_memopt/graph/build_dataflow.h"
#include "onnx_memopt/plan/placement.h"

namespace onnx_memopt {

// Adds what comes of the target to an assembled plan.
void AssembleTargetFields(const Model& model, const Dataflow& dataflow,
                          const DataflowOptions& options, const ChosenLayout& chosen,
                          const Placement& placement, Plan& plan);

// The plan's groups, in the model's IDs. The plan must have been verified.
Fusion FusionOfPlan(const Model& model, const Plan& plan);

}  // namespace onnx_memopt
