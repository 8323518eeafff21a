#include "onnx_memopt/run/session/program.h"

#include <algorithm>
#include <map>

#include "onnx_memopt/model/io/constants.h"
#include "onnx_memopt/model/shapes/declared.h"
#include "onnx_memopt/ort/stock/kernels.h"
#include "onnx_memopt/run/interpreter/control_flow.h"

namespace onnx_memopt::session {

std::vector<NodeId> LazyOrder(const Model& model, ScopeId scope) {
  std::vector<NodeId> order;
  std::map<NodeId, bool> is_waiting;
  const auto place_makers = [&](std::span<const ValueId> values) {
    std::vector<NodeId> needed;
    const auto visit = [&](ValueId value) {
      const auto maker = value ? is_waiting.find(model[value].producer) : is_waiting.end();
      if (maker != is_waiting.end() && std::exchange(maker->second, false))
        needed.push_back(maker->first);
    };
    std::ranges::for_each(values, visit);
    for (size_t i = 0; i < needed.size(); ++i)
      std::ranges::for_each(model[needed[i]].inputs, visit);
    std::ranges::sort(needed, {}, [&](NodeId id) { return model[id].index; });
    order.insert(order.end(), needed.begin(), needed.end());
  };
  for (const NodeId id : model[scope].nodes) {
    const Node& node = model[id];
    const auto is_constant = [&](ValueId input) {
      return !input || IsWeight(model, input) || is_waiting.contains(model[input].producer);
    };
    if (node.Is("Constant")) continue;
    if (node.bodies.empty() && std::ranges::all_of(node.inputs, is_constant)) {
      is_waiting[id] = true;
    } else {
      place_makers(OperandsOf(node));
      order.push_back(id);
    }
  }
  place_makers(model[scope].outputs);
  return order;
}

std::vector<ValueId> OperandsOf(const Node& node) {
  std::vector<ValueId> operands(node.inputs.begin(), node.inputs.end());
  operands.insert(operands.end(), node.captures.begin(), node.captures.end());
  return operands;
}

Program::Program(const Model& model, int64_t block_channels)
    : orders_(model.scopes().size()),
      uses_end_(model.values().size()),
      is_stepped_into_(model.nodes().size()),
      layouts_(model.values().size()),
      block_channels_(static_cast<int32_t>(block_channels)) {
  AddScope(model, kMainScope);
}

// Where ONNX Runtime cannot tell that two images have one shape, it reshapes both to the axes of
// their blocks, lets the operator broadcast, and reshapes the result back.
Program::Layout Program::LayoutMadeBy(const Node& node) const {
  using enum Layout;
  if (node.domain == kBlockedDomain) return node.op_type == "ReorderOutput" ? kPlain : kBlocked;
  if (node.Is("Reshape")) {
    const Layout input = layouts_[node.inputs[0]];
    return input == kBlocked ? kSpeltOut : input == kSpeltOut ? kBlocked : kPlain;
  }
  const Slicing family = stock::FamilyOf(node);
  for (const ValueId input : node.inputs) {
    if (input && layouts_[input] != kPlain &&
        (family == Slicing::kElementwise || family == Slicing::kConcat))
      return layouts_[input];
  }
  return kPlain;
}

void Program::AddScope(const Model& model, ScopeId scope) {
  orders_[scope] = LazyOrder(model, scope);
  const auto use = [&](ValueId value, size_t end) {
    if (value && model[value].scope == scope) uses_end_[value] = end;
  };
  for (size_t position = 0; const NodeId id : orders_[scope]) {
    const Node& node = model[id];
    ++position;
    for (const ValueId operand : OperandsOf(node)) use(operand, position);
    is_stepped_into_[id] = runtime::IsSteppedInto(
        model, node, [&](ValueId value) { return ReadDeclared(model[value].declared).type; });
    for (const ScopeId body : node.bodies) AddScope(model, body);
    if (node.Output(0)) layouts_[node.Output(0)] = LayoutMadeBy(node);
  }
  for (const ValueId output : model[scope].outputs) use(output, SIZE_MAX);
}

}  // namespace onnx_memopt::session
