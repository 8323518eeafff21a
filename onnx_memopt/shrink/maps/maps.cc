#include "onnx_memopt/shrink/maps/maps.h"

#include <map>
#include <numeric>

namespace onnx_memopt::rewrite::maps {

SliceMap WholeInputs(const Op& op) { return {.inputs = Few<InputSlice>(op.inputs.size())}; }

SliceMap Along(const Op& op, Cut cut) {
  SliceMap map = WholeInputs(op);
  map.inputs[0].cut = cut;
  return map;
}

AxisMap Scale(int64_t from, int64_t to, SliceMap& map) {
  const int64_t common = std::gcd(from, to);
  map.grain = std::lcm(map.grain, to / common);
  return {.step = from / common, .high = from / common - 1, .divisor = to / common};
}

void Broadcast(const Net& net, const Op& op, size_t slot, Cut cut, SliceMap& map) {
  const TensorId operand = op.Input(slot);
  if (!operand) return;
  const int32_t axis = cut.axis - (net[op.outputs[0]].rank() - net[operand].rank());
  if (axis < 0) return;
  map.depends_on |= net.DimsBehind(operand, axis);
  if (net[operand].dims[axis] != 1) map.inputs[slot].cut = {axis, cut.outer};
}

void PerPosition(const Net& net, const Op& op, size_t slot, Cut cut, SliceMap& map) {
  const TensorId operand = op.Input(slot);
  if (operand && net[operand].Elements() > 1) map.inputs[slot].cut = {0, cut.outer};
}

int32_t Normalized(int64_t axis, int32_t rank) {
  return static_cast<int32_t>(axis < 0 ? axis + rank : axis);
}

std::optional<Extents> Numbers(const Net& net, const Op& op, std::string_view name, size_t slot) {
  if (const TensorId input = op.Input(slot)) return net[input].literal;
  const std::span<const int64_t> numbers = op.Ints(name);
  return Extents(numbers.begin(), numbers.end());
}

DimSet DimsBehindValues(const Net& net, TensorId operand) {
  if (!operand || net[operand].IsConstant() || !net.open_dims.any()) return 0;
  return net.open_dims.BehindElements(net[operand].source);
}

}  // namespace onnx_memopt::rewrite::maps

namespace onnx_memopt::rewrite {

const OperatorRule* RuleFor(Slicing slicing) {
  static const auto* const rules = [] {
    auto* const all = new std::map<Slicing, OperatorRule>;
    for (const auto& file : {maps::PointwiseRules(), maps::WindowRules(), maps::ResamplingRules(),
                             maps::ProductRules(), maps::LayoutRules()})
      all->insert(file.begin(), file.end());
    return all;
  }();
  const auto found = rules->find(slicing);
  return found != rules->end() ? &found->second : nullptr;
}

}  // namespace onnx_memopt::rewrite
