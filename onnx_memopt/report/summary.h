#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "onnx_memopt/plan/planner.h"

namespace onnx_memopt {

// What a user wants to know of a plan, beside the plan's own fields.
struct Summary {
  int64_t storage_bytes = 0;
  int64_t no_reuse_bytes = 0;
  int64_t weight_bytes = 0;
  int64_t folded_bytes = 0;
  int64_t state_bytes = 0;  // What a runtime would otherwise copy between runs.
  int64_t bounded_tensors = 0;
  int32_t peak_step = 0;
  std::string peak_place;             // "node 4 (Conv 'stem')"
  std::vector<ValueId> peak_tensors;  // Largest first.
  int64_t peak_scratch_bytes = 0;
};

Summary Summarize(const Model& model, const PlanResult& result);

// What happens at a step of the plan's liveness.
std::string DescribeStep(const Model& model, const Liveness& liveness, int32_t step);

// With a budget, a plan for a range also says how far each dimension can go within it.
std::string SummaryText(const Model& model, const PlanResult& result,
                        std::optional<int64_t> budget = {});
std::string SummaryJson(const Model& model, const PlanResult& result,
                        std::optional<int64_t> budget = {});

// Throws CheckFailed, naming the peak, if the arena exceeds `budget`.
void RequireWithinBudget(const Model& model, const PlanResult& result, int64_t budget);

}  // namespace onnx_memopt
