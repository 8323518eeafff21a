#include "onnx_memopt/runtime/node_facts.h"

#include <algorithm>

#include "onnx_memopt/verify/kernel_facts.h"

namespace onnx_memopt::runtime {

SeedKind SeedKindOf(const Node& node) {
  if (node.domain == kMicrosoftDomain) {
    return node.op_type.ends_with("Dropout") ? SeedKind::kInt : SeedKind::kNone;
  }
  if (node.Is("Dropout"))
    return node.opset >= 12 && node.Input(2) ? SeedKind::kInt : SeedKind::kNone;
  const bool draws = (node.domain.empty() && node.op_type.starts_with("Random")) ||
                     node.Is("Bernoulli") || node.Is("Multinomial");
  return draws ? SeedKind::kFloat : SeedKind::kNone;
}

bool IsStateful(const Model& model, const Shapes& shapes, const Node& node) {
  if (node.Is("Dropout")) return verify::IsRandom(node, shapes);
  return SeedKindOf(node) != SeedKind::kNone || std::ranges::any_of(node.bodies, [&](ScopeId body) {
           return std::ranges::any_of(model[body].nodes, [&](NodeId inner) {
             return IsStateful(model, shapes, model[inner]);
           });
         });
}

bool IsSteppedInto(const Model& model, const Shapes& shapes, const Node& node) {
  if (node.Is("If")) {
    return node.Input(0) && node.bodies.size() == 2 &&
           std::ranges::all_of(node.bodies, [&](ScopeId body) {
             return model[body].outputs.size() == node.outputs.size();
           });
  }
  const bool is_loop = node.Is("Loop");
  if (node.bodies.size() != 1 || !(is_loop || (node.Is("Scan") && node.opset >= 9))) return false;
  const Scope& body = model[node.bodies[0]];
  const int64_t states = std::ssize(node.inputs) - (is_loop ? 2 : node.Int("num_scan_inputs", 0));
  if (states < 0 || states > std::ssize(node.outputs) ||
      (!is_loop && states >= std::ssize(node.inputs)) || body.inputs.size() != node.inputs.size() ||
      body.outputs.size() != node.outputs.size() + (is_loop ? 1 : 0) ||
      std::ranges::count(node.inputs.subspan(is_loop ? 2 : 0), ValueId()) > 0) {
    return false;
  }
  // Slices are cut and stacked as whole bytes.
  const auto has_whole_bytes = [&](ValueId value) { return BitsOf(shapes[value].type) >= 8; };
  return std::ranges::all_of(std::span(body.outputs).last(node.outputs.size() - states),
                             has_whole_bytes) &&
         (is_loop || std::ranges::all_of(node.inputs.subspan(states), has_whole_bytes));
}

}  // namespace onnx_memopt::runtime
