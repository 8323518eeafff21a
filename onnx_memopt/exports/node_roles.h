#pragma once

#include <vector>

#include "onnx_memopt/io/model.h"
#include "onnx_memopt/verify/plan_index.h"

namespace onnx_memopt {

enum class Place : uint8_t { kArena, kConstant, kUnplanned, kInside };
enum class Action : uint8_t { kRun, kSkip, kFold };

// What a plan leaves a runtime to work out for each value and node.
struct Roles {
  IdVector<ValueId, Place> places;
  IdVector<NodeId, Action> actions;
  IdVector<NodeId, const FusedGroup*> groups;  // For the last node of each.
  IdVector<NodeId, const PlannedScratch*> scratch;
  // The constants that a run reads, and the weights that training starts from.
  std::vector<ValueId> data;
};

Roles FindRoles(const Model& model, const Plan& plan, const PlanIndex& index);

}  // namespace onnx_memopt
