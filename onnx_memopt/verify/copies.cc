#include "onnx_memopt/verify/copies.h"

namespace onnx_memopt::verify {

std::vector<std::pair<ValueId, ValueId>> Copies(const Model& model, const Shapes& shapes) {
  std::vector<std::pair<ValueId, ValueId>> copies;
  const auto add = [&](ValueId from, ValueId to) {
    if (from && to) copies.emplace_back(from, to);
  };
  for (const ScopeId id : model.scopes().ids()) {
    const Scope& body = model[id];
    if (id == kMainScope || !shapes.may_run[id]) continue;
    const Node& node = model[body.owner];
    if (node.Is("If")) {
      for (size_t i = 0; i < body.outputs.size(); ++i) add(body.outputs[i], node.Output(i));
    } else if (node.Is("Loop") || (node.Is("Scan") && node.opset >= 9)) {
      const int64_t first = node.Is("Loop") ? 2 : 0;
      const int64_t end = std::ssize(body.inputs) - node.Int("num_scan_inputs", 0);
      for (int64_t i = first; i < end; ++i) {
        add(node.Input(i), body.inputs.at(i));
        add(body.outputs.at(i - first / 2), body.inputs[i]);
        add(body.outputs[i - first / 2], node.Output(i - first));
      }
    }
  }
  return copies;
}

}  // namespace onnx_memopt::verify
