#include "onnx_memopt/model/io/uses.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "onnx_memopt/model/io/constants.h"

namespace onnx_memopt {

Uses::Uses(const Model& model)
    : starts_(model.values().size() + 1), is_output_(model.values().size()) {
  std::vector<std::pair<ValueId, NodeId>> reads;
  IdVector<ValueId, NodeId> last_reader(model.values().size());
  for (const NodeId node : model.nodes().ids()) {
    for (const ValueId input : model[node].inputs) {
      if (!input || std::exchange(last_reader[input], node) == node) continue;
      reads.emplace_back(input, node);
      ++starts_[input.index()];
    }
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  readers_.resize(reads.size());
  for (const auto& [value, node] : std::views::reverse(reads))
    readers_[--starts_[value.index()]] = node;
  for (const Scope& scope : model.scopes()) {
    for (const ValueId output : scope.outputs) is_output_[output] = true;
  }
}

IdVector<ValueId, int32_t> CountOperands(const Model& model, bool (*reads_bytes)(const Node&)) {
  IdVector<ValueId, int32_t> counts(model.values().size());
  for (const Node& node : model.nodes()) {
    for (const auto operands : {node.inputs, std::span(node.captures)}) {
      for (const ValueId value : operands) {
        if (value && model[value].scope == node.scope && reads_bytes(node)) ++counts[value];
      }
    }
  }
  return counts;
}

bool IsFixedWeight(const Model& model, ValueId value) {
  return IsWeight(model, value) && !model[value].overridable && !model[value].updated;
}

IdVector<ValueId, char> FindVarying(const Model& model,
                                    const std::function<Varies(const Node&)>& rule,
                                    bool with_training_step) {
  IdVector<ValueId, char> varies(model.values().size());
  for (const ValueId value : model.values().ids())
    varies[value] =
        model[value].origin == Origin::kInput || (with_training_step && model[value].updated);
  const auto input_varies = [&](ValueId input) { return input && varies[input]; };
  // A subgraph comes after the scopes that it reads from.
  for (const Scope& scope : model.scopes()) {
    for (const NodeId id : scope.nodes) {
      const Node& node = model[id];
      const Varies how = node.bodies.empty() ? rule(node) : Varies::kAlways;
      const bool does = how == Varies::kWithInputs ? std::ranges::any_of(node.inputs, input_varies)
                                                   : how == Varies::kAlways;
      for (const ValueId output : node.outputs) {
        if (output) varies[output] = does;
      }
    }
  }
  return varies;
}

}  // namespace onnx_memopt
