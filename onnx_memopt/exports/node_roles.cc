#include "onnx_memopt/exports/node_roles.h"

#include <algorithm>
#include <map>
#include <set>

#include "onnx_memopt/io/constants.h"

namespace onnx_memopt {
namespace {

std::vector<ValueId> DataOf(const Model& model, const Roles& roles) {
  std::set<ValueId> data;
  const auto add = [&](std::span<const ValueId> values) {
    for (const ValueId value : values) {
      if (value && roles.places[value] == Place::kConstant) data.insert(value);
    }
  };
  for (const NodeId node : model.nodes().ids()) {
    if (roles.actions[node] != Action::kFold) add(model[node].inputs);
  }
  for (const Scope& scope : model.scopes()) add(scope.outputs);
  for (const StatePair& update : model.training_updates()) data.insert(update.current);
  return {data.begin(), data.end()};
}

}  // namespace

Roles FindRoles(const Model& model, const Plan& plan, const PlanIndex& index) {
  Roles roles;
  roles.actions.resize(model.nodes().size(), Action::kRun);
  roles.groups.resize(model.nodes().size());
  roles.scratch.resize(model.nodes().size());
  const std::vector<NodeId>& main = model[kMainScope].nodes;
  for (const int32_t node : plan.skipped_nodes) roles.actions[main.at(node)] = Action::kSkip;
  for (const FusedGroup& group : plan.fused) roles.groups[main.at(group.nodes.back())] = &group;
  std::map<std::string, ScopeId> scopes;
  for (const ScopeId scope : model.scopes().ids()) scopes[model.ScopePath(scope)] = scope;
  for (const PlannedScratch& scratch : plan.scratch) {
    roles.scratch[model[scopes.at(scratch.scope)].nodes.at(scratch.node)] = &scratch;
  }
  for (const ValueId value : model.values().ids()) {
    const NodeId producer = model[value].producer;
    Place place = Place::kConstant;
    if (producer && !IsWeight(model, value) && roles.actions[producer] == Action::kSkip)
      place = Place::kInside;
    if (index.unplanned[value] != nullptr) place = Place::kUnplanned;
    roles.places.push_back(index[value] != nullptr ? Place::kArena : place);
  }
  for (const NodeId node : model.nodes().ids()) {
    const auto is_constant = [&](ValueId output) {
      return !output || roles.places[output] == Place::kConstant;
    };
    if (std::ranges::all_of(model[node].outputs, is_constant)) roles.actions[node] = Action::kFold;
  }
  roles.data = DataOf(model, roles);
  return roles;
}

}  // namespace onnx_memopt
