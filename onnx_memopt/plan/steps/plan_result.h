#pragma once

#include <string>
#include <vector>

#include "onnx_memopt/plan/steps/schedule.h"
#include "onnx_memopt/plan/stored/embedded_plan.h"

namespace onnx_memopt {

// A plan with the shapes, the schedule and the live bytes that reports need. The schedule points
// into the plan, so this can be moved but not copied.
struct PlanResult : ShapedPlan {
  PlanResult() = default;
  PlanResult(PlanResult&&) = default;
  PlanResult& operator=(PlanResult&&) = default;

  Schedule schedule;
  std::vector<int64_t> live_bytes;  // At each step of the schedule.
  bool least_packing = false;       // Proven, for this order and these aliases.
  // The last three are known only when the plan is made.
  bool reordered = false;
  std::vector<Message> warnings;
  std::vector<int64_t>
      traffic;  // The bytes that a run reads and writes in each of several memories.
};

// For a plan of the model in its present order.
PlanResult ExplainPlan(const Model& model, ShapedPlan shaped);

}  // namespace onnx_memopt
