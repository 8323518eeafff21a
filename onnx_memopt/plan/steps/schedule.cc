#include "onnx_memopt/plan/steps/schedule.h"

#include <algorithm>
#include <ranges>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/ops/operator.h"

namespace onnx_memopt {
namespace {

class Lowering {
 public:
  Lowering(const Model& model, const Shapes& shapes, const Plan& plan)
      : model_(model), shapes_(shapes), plan_(plan), is_container_(model.values().size()) {}

  Schedule Lower() && {
    schedule_.index = IndexPlan(model_, plan_);
    nodes_.resize(model_.nodes().size());
    values_.resize(model_.values().size());
    schedule_.scopes.resize(model_.scopes().size());
    AddSkipsAndGroups();
    AddPlaces();
    AddScope(kMainScope);
    MarkKeptByPlan();
    AddLives();
    return std::move(schedule_);
  }

 private:
  NodeId MainNode(size_t position) const {
    if (position >= model_[kMainScope].nodes.size())
      Fail<CheckFailed>("the plan names node {}, which does not exist", position);
    return model_[kMainScope].nodes[position];
  }

  void AddSkipsAndGroups() {
    for (const int32_t position : plan_.skipped_nodes)
      nodes_[MainNode(position)].action = Action::kSkip;
    for (const FusedGroup& group : plan_.fused) {
      for (const int32_t position : group.nodes) {
        nodes_[MainNode(position)].is_fused = true;
        nodes_[MainNode(group.nodes.back())].group.push_back(MainNode(position));
      }
    }
  }

  void AddPlaces() {
    for (const ValueId value : values_.ids()) {
      const NodeId producer = model_[value].producer;
      Place& place = values_[value].place;
      if (producer && nodes_[producer].IsAbsorbed()) place = Place::kInside;
      if (schedule_.index.unplanned[value] != nullptr) place = Place::kUnplanned;
      if (schedule_.index[value] != nullptr) place = Place::kArena;
    }
    const auto is_constant = [&](ValueId output) {
      return !output || values_[output].place == Place::kConstant;
    };
    for (const NodeId node : nodes_.ids()) {
      if (!std::ranges::all_of(model_[node].outputs, is_constant)) continue;
      nodes_[node].action = Action::kFold;
      if (model_[node].Output(0) && !std::ranges::all_of(model_[node].inputs, is_constant))
        Fail<CheckFailed>("{} is neither planned nor listed as unplanned",
                          Quoted(model_[model_[node].Output(0)].name));
    }
  }

  void AddScope(ScopeId scope) {
    schedule_.scopes[scope].begin = schedule_.steps();
    schedule_.node_at.emplace_back();
    for (const NodeId node : model_[scope].nodes) {
      nodes_[node].steps.begin = schedule_.steps();
      schedule_.node_at.push_back(node);
      for (const ScopeId body : model_[node].bodies) AddScope(body);
      nodes_[node].steps.end = schedule_.steps();
      if (!nodes_[node].IsAbsorbed()) AddOperands(node);
    }
    schedule_.node_at.emplace_back();
    schedule_.scopes[scope].end = schedule_.steps();
    for (const ValueId output : model_[scope].outputs) {
      if (model_[output].scope == scope) values_[output].kept = true;
    }
  }

  void AddOperands(NodeId id) {
    const Node& node = model_[id];
    const Aliasing aliasing = AliasingOf(node);
    const std::vector<NodeId>& group = nodes_[id].group;
    std::vector<ValueId>& operands = nodes_[id].operands;
    for (int64_t slot = 0; group.empty() && slot < std::ssize(node.inputs); ++slot) {
      if (node.inputs[slot] && slot != aliasing.unread_input) operands.push_back(node.inputs[slot]);
    }
    for (const NodeId member : group) {
      for (const ValueId input : model_[member].inputs) {
        if (input && std::ranges::count(group, model_[input].producer) == 0)
          operands.push_back(input);
      }
    }
    for (const ScopeId body : node.bodies) {
      const auto is_outer = [&](ValueId value) { return model_[value].scope != body; };
      std::ranges::copy_if(model_[body].outputs, std::back_inserter(operands), is_outer);
      for (const NodeId inner : model_[body].nodes)
        std::ranges::copy_if(nodes_[inner].operands, std::back_inserter(operands), is_outer);
    }
    SortAndDropRepeats(operands);
    for (const ValueId operand : operands)
      values_[operand].read_until = std::max(values_[operand].read_until, nodes_[id].steps.end);
    for (const ValueId output : node.outputs) {
      if (output) AddHolds(id, output, aliasing.holds_inputs);
    }
  }

  // A sequence or an optional may point at what it was made from.
  void AddHolds(NodeId id, ValueId output, bool holds_inputs) {
    if (shapes_[output].type != ElementType::kUndefined && !holds_inputs) return;
    for (const ValueId operand : nodes_[id].operands) {
      if (!holds_inputs && model_[id].bodies.empty() && !is_container_[operand]) continue;
      holds_.emplace_back(operand, output);
      is_container_[output] = true;
    }
  }

  void MarkKeptByPlan() {
    const auto mark = [&](std::string_view name, bool kept) {
      if (const ValueId value = model_.Find(kMainScope, name)) values_[value].kept = kept;
    };
    if (plan_.keep_inputs) {
      for (const ValueId input : model_[kMainScope].inputs) values_[input].kept = true;
      for (const PlannedState& pair : plan_.state) mark(pair.input, false);
      for (const ValueId output : model_[kMainScope].outputs) values_[output].kept = true;
    }
    for (const PlannedState& pair : plan_.state) mark(pair.output, true);
    for (const std::string& name : plan_.kept) mark(name, true);
  }

  // An If's output needs no bytes of its own while the branches that make it in place run.
  bool IsMadeByBranches(ValueId output) const {
    const Node& node = model_[model_[output].producer];
    const PlannedTensor* tensor = schedule_.index[output];
    if (node.bodies.empty() || !node.Is("If") || tensor == nullptr) return false;
    const size_t slot = std::ranges::find(node.outputs, output) - node.outputs.begin();
    return std::ranges::any_of(node.bodies, [&](ScopeId body) {
      const std::vector<ValueId>& results = model_[body].outputs;
      const PlannedTensor* result =
          slot < results.size() ? schedule_.index[results[slot]] : nullptr;
      return result != nullptr && result->bytes > 0 && result->offset == tensor->offset;
    });
  }

  void AddLives() {
    for (const ValueId id : values_.ids()) {
      ScheduledValue& value = values_[id];
      const StepRange scope = schedule_.scopes[model_[id].scope];
      const NodeId producer = model_[id].producer;
      value.life = producer ? nodes_[producer].steps : StepRange{scope.begin, scope.begin + 1};
      if (producer && IsMadeByBranches(id)) value.life.begin = value.life.end - 1;
      value.life.end = value.kept ? scope.end : std::max(value.life.end, value.read_until);
    }
    // The inference graph may run alone, so it leaves the trained weights as they are.
    for (const StatePair& update : model_.training_updates()) {
      if (model_.inference_nodes() > 0)
        Extend(update.current, nodes_[MainNode(model_.inference_nodes() - 1)].steps.end + 1);
    }
    for (const auto& [held, holder] : std::views::reverse(holds_))
      Extend(held, values_[holder].life.end);
  }

  void Extend(ValueId value, int32_t end) {
    values_[value].life.end = std::max(values_[value].life.end, end);
  }

  const Model& model_;
  const Shapes& shapes_;
  const Plan& plan_;
  Schedule schedule_;
  IdVector<NodeId, ScheduledNode>& nodes_ = schedule_.nodes;
  IdVector<ValueId, ScheduledValue>& values_ = schedule_.values;
  IdVector<ValueId, char> is_container_;
  std::vector<std::pair<ValueId, ValueId>> holds_;
};

}  // namespace

Schedule LowerPlan(const Model& model, const Shapes& shapes, const Plan& plan) {
  return Lowering(model, shapes, plan).Lower();
}

}  // namespace onnx_memopt
