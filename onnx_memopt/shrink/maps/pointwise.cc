// Operators that treat the positions of some axes each on its own.
#include "onnx_memopt/shrink/maps/maps.h"

namespace onnx_memopt::rewrite::maps {
namespace {

Map Elementwise(const Net& net, const Op& op, Cut cut) {
  SliceMap map = WholeInputs(op);
  for (size_t slot = 0; slot < op.inputs.size(); ++slot) Broadcast(net, op, slot, cut, map);
  return map;
}

Map Quantization(const Net& net, const Op& op, Cut cut) {
  SliceMap map = Along(op, cut);
  const bool on_axis = Normalized(op.Int("axis", 1), net[op.outputs[0]].rank()) == cut.axis;
  const bool blocked = op.Int("block_size", 0) > 0;
  if (blocked && on_axis) return std::nullopt;
  for (size_t slot = 1; slot < op.inputs.size(); ++slot) {
    if (blocked) Broadcast(net, op, slot, cut, map);
    if (on_axis) PerPosition(net, op, slot, cut, map);
  }
  return map;
}

Map BatchNormalization(const Net& net, const Op& op, Cut cut) {
  if (op.Int("training_mode", 0) != 0 || op.Int("spatial", 1) != 1 || op.outputs.size() > 1) {
    return std::nullopt;
  }
  SliceMap map = Along(op, cut);
  for (size_t slot = 1; cut.axis == 1 && slot <= 4; ++slot) PerPosition(net, op, slot, cut, map);
  return map;
}

Map InstanceNormalization(const Net& net, const Op& op, Cut cut) {
  if (cut.axis > 1) return std::nullopt;
  SliceMap map = Along(op, cut);
  for (size_t slot = 1; cut.axis == 1 && slot <= 2; ++slot) PerPosition(net, op, slot, cut, map);
  return map;
}

Map PerSample(const Net& /*net*/, const Op& op, Cut cut) {
  return cut.axis == 0 ? Map(Along(op, cut)) : std::nullopt;
}

Map LayerNormalization(const Net& net, const Op& op, Cut cut) {
  if (cut.axis >= Normalized(op.Int("axis", -1), net[op.outputs[0]].rank())) return std::nullopt;
  return Elementwise(net, op, cut);
}

Map Softmax(const Net& net, const Op& op, Cut cut) {
  // Before opset 13 it works on all the axes from `axis` on, as one.
  const bool flattens = op.type != "LpNormalization" && net.opset < 13;
  const int32_t axis = Normalized(op.Int("axis", flattens ? 1 : -1), net[op.outputs[0]].rank());
  if (cut.axis == axis || (flattens && cut.axis > axis)) return std::nullopt;
  return Along(op, cut);
}

Map AcrossChannels(const Net& /*net*/, const Op& op, Cut cut) {
  return cut.axis != 1 ? Map(Along(op, cut)) : std::nullopt;
}

Map Reduction(const Net& net, const Op& op, Cut cut) {
  const std::optional<Extents> axes =
      op.type.starts_with("Arg") ? Extents{op.Int("axis", 0)} : Numbers(net, op, "axes", 1);
  if (!axes || axes->empty()) return std::nullopt;
  const int32_t rank = net[op.inputs[0]].rank();
  const bool keeps_axes = op.Int("keepdims", 1) != 0;
  for (int32_t axis = 0, in_output = 0; axis < rank; ++axis) {
    const bool reduced =
        std::ranges::any_of(*axes, [&](int64_t one) { return Normalized(one, rank) == axis; });
    if (!reduced && in_output == cut.axis) return Along(op, {axis, cut.outer});
    if (!reduced || keeps_axes) ++in_output;
  }
  return std::nullopt;
}

Map GlobalPool(const Net& /*net*/, const Op& op, Cut cut) {
  return cut.axis <= 1 ? Map(Along(op, cut)) : std::nullopt;
}

}  // namespace

double PerElement(const Net& net, const Op& op) {
  return static_cast<double>(std::max(net[op.inputs[0]].Elements(), net[op.outputs[0]].Elements()));
}

std::vector<Rule> PointwiseRules() {
  return {
      {Slicing::kElementwise, {Elementwise, PerElement}},
      {Slicing::kCopy, {Elementwise}},
      {Slicing::kQuantization, {Quantization}},
      {Slicing::kBatchNormalization, {BatchNormalization, PerElement}},
      {Slicing::kInstanceNormalization, {InstanceNormalization, PerElement}},
      {Slicing::kPerSample, {PerSample, PerElement}},
      {Slicing::kLayerNormalization, {LayerNormalization, PerElement}},
      {Slicing::kSoftmax, {Softmax, PerElement}},
      {Slicing::kAcrossChannels, {AcrossChannels, PerElement}},
      {Slicing::kReduction, {Reduction, PerElement}},
      {Slicing::kGlobalPool, {GlobalPool, PerElement}},
  };
}

}  // namespace onnx_memopt::rewrite::maps
