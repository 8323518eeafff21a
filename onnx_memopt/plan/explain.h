#pragma once

#include "onnx_memopt/plan/planner.h"

namespace onnx_memopt {

// Adds the lifetimes and live bytes to a plan for the model's present order.
PlanResult ExplainPlan(const Model& model, Plan plan, Shapes shapes);

}  // namespace onnx_memopt
