// Operators that change an axis's length and leave its positions in order.
#include <bit>

#include "onnx_memopt/model/ops/resize_modes.h"
#include "onnx_memopt/shrink/maps/maps.h"

namespace onnx_memopt::rewrite::maps {
namespace {

constexpr size_t kScalesSlot = 2;
constexpr size_t kSizesSlot = 3;

// For every axis, or nothing.
std::optional<Extents> PadsOf(const Net& net, const Op& op) {
  const std::optional<Extents> pads = Numbers(net, op, "pads", 1);
  const std::optional<Extents> axes = Numbers(net, op, "axes", 3);
  if (!pads || !axes || axes->empty()) return axes ? pads : std::nullopt;
  const int32_t rank = net[op.inputs[0]].rank();
  Extents all(static_cast<size_t>(rank) * 2, 0);
  for (size_t i = 0; i < axes->size(); ++i) {
    all[Normalized((*axes)[i], rank)] = (*pads)[i];
    all[Normalized((*axes)[i], rank) + rank] = (*pads)[i + axes->size()];
  }
  return all;
}

bool HasSizes(const Op& op) { return bool{op.Input(kSizesSlot)}; }

// Whole numbers, one for each axis; 0 where the scale is another number, or is not known.
Extents WholeScales(const Net& net, const Op& op) {
  const NetTensor& input = net[op.inputs[0]];
  const NetTensor& output = net[op.outputs[0]];
  Extents scales(input.rank(), 0);
  if (HasSizes(op)) {
    for (int32_t axis = 0; axis < input.rank(); ++axis) {
      if (output.dims[axis] % input.dims[axis] != 0) continue;
      scales[axis] = output.dims[axis] / input.dims[axis];
    }
    return scales;
  }
  const TensorId given = op.Input(op.inputs.size() == 2 ? 1 : kScalesSlot);
  if (!given || !net[given].literal) return scales;
  const std::span<const int64_t> axes = op.Ints("axes");
  if (axes.empty())
    return std::ssize(*net[given].literal) == input.rank() ? *net[given].literal : scales;
  std::ranges::fill(scales, 1);
  for (size_t i = 0; i < std::min(axes.size(), net[given].literal->size()); ++i) {
    scales[Normalized(axes[i], input.rank())] = (*net[given].literal)[i];
  }
  return scales;
}

// How many input positions on either side an output position may read.
std::optional<int64_t> MarginOf(const Net& net, const Op& op) {
  const auto [mode, coordinates, rounding] = ResizeModes(op, net.opset);
  // Under the other modes a position's place depends on the axis's length.
  const bool centred = coordinates == "half_pixel" || coordinates == "pytorch_half_pixel";
  if (!centred && coordinates != "asymmetric") return std::nullopt;
  if (mode != "nearest") return mode == "cubic" ? 2 : 1;
  return (centred ? rounding.starts_with("round") : rounding == "floor") ? 0 : 1;
}

Map Pad(const Net& net, const Op& op, Cut cut) {
  const std::optional<Extents> pads = PadsOf(net, op);
  const int32_t rank = net[op.inputs[0]].rank();
  if (!pads || std::ssize(*pads) != int64_t{2} * rank) return std::nullopt;
  const int64_t begin = (*pads)[cut.axis];
  const int64_t end = (*pads)[cut.axis + rank];
  SliceMap map = Along(op, cut);
  map.depends_on = DimsBehindValues(net, op.Input(1));
  if (begin == 0 && end == 0) return map;
  const std::string_view mode = op.String("mode", "constant");
  if (cut.outer != 1 || mode == "wrap" || (mode != "constant" && std::min(begin, end) < 0)) {
    return std::nullopt;
  }
  map.inputs[0].map = {.low = -begin, .high = -begin};
  return map;
}

bool AdaptPad(Net& net, const Tile& tile) {
  std::optional<Extents> pads = PadsOf(net, tile.whole);
  if (!pads) return false;
  const NetTensor& input = net[tile.whole.inputs[0]];
  const Range needed = tile.map.inputs[0].map(tile.range);
  const int64_t begin = std::max<int64_t>(-needed.begin, 0);
  const int64_t end = std::max<int64_t>(needed.end - input.Extent(tile.cut), 0);
  (*pads)[tile.cut.axis] = begin;
  (*pads)[tile.cut.axis + input.rank()] = end;
  if (tile.op.Input(1)) {
    tile.op.inputs[1] = net.AddLiteral(*pads);
    tile.op.inputs.resize(std::min<size_t>(tile.op.inputs.size(), 3));
  } else {
    tile.op.Set({"pads", *pads});
  }
  return tile.whole.String("mode", "constant") != "reflect" ||
         std::max(begin, end) < net[tile.op.inputs[0]].dims[tile.cut.axis];
}

Map Resize(const Net& net, const Op& op, Cut cut) {
  const Extents scales = WholeScales(net, op);
  const int64_t scale = scales[cut.axis];
  if (scale == 0 || op.String("keep_aspect_ratio_policy", "stretch") != "stretch" ||
      op.String("coordinate_transformation_mode", "").starts_with("tf_")) {
    return std::nullopt;
  }
  SliceMap map = Along(op, cut);
  // ONNX Runtime weighs two positions even at a scale of 1, and rounds differently at a tile's last
  // one. If the scale is no power of two, it does so everywhere. Either can change a quantized
  // code.
  const NetTensor& input = net[op.inputs[0]];
  const int32_t channels = input.rank() == 4 && scales[1] != 1 ? 3 : 1;
  const bool is_weighed =
      ResizeModes(op, net.opset).interpolation != "nearest" &&
      (input.rank() < 4 ? !IsReal(input.type) : cut.axis != 0 && cut.axis != channels);
  if (is_weighed && !IsReal(input.type) && !std::has_single_bit(static_cast<uint64_t>(scale)))
    return std::nullopt;
  if (scale > 1 || is_weighed) {
    const std::optional<int64_t> margin = scale > 1 ? MarginOf(net, op) : 1;
    if (!margin || cut.outer != 1) return std::nullopt;
    map.inputs[0].map = {.low = -*margin * scale, .high = *margin * scale, .divisor = scale};
    map.overshoots = true;
  }
  if (!HasSizes(op)) {
    map.depends_on = DimsBehindValues(net, op.inputs.back());
    return map;
  }
  const bool as_scales = std::ranges::count(scales, 0) == 0;
  for (int32_t axis = 0; axis < std::ssize(scales); ++axis) {
    const Expr scaled = net.Symbolic(op.inputs[0], axis) * scales[axis];
    if (as_scales && scaled == net.Symbolic(op.outputs[0], axis)) continue;
    map.depends_on |= net.DimsBehind(op.inputs[0], axis) | net.DimsBehind(op.outputs[0], axis);
  }
  return map;
}

// Scales suit a tile as they stand. Sizes become scales if they can, which leaves a batch open.
bool AdaptResize(Net& net, const Tile& tile) {
  if (!HasSizes(tile.whole)) return true;
  const Extents scales = WholeScales(net, tile.whole);
  tile.op.Set({"axes"});
  if (std::ranges::count(scales, 0) > 0) {
    tile.op.inputs[kSizesSlot] = net.AddLiteral(net[tile.op.outputs[0]].dims);
  } else {
    tile.op.inputs[kScalesSlot] = net.AddLiteral(scales, ElementType::kFloat);
    tile.op.inputs.resize(kSizesSlot);
  }
  return true;
}

Map BlockedResize(const Net& /*net*/, const Op& op, Cut cut) {
  const int64_t scale = op.Ints("scales")[cut.axis];
  const std::string_view coordinates = op.String("coordinate_transformation_mode", "asymmetric");
  if (scale > 1 && coordinates != "asymmetric" && coordinates != "half_pixel") return std::nullopt;
  const int64_t margin = scale > 1 && op.String("mode", "nearest") != "nearest" ? scale : 0;
  SliceMap map = Along(op, cut);
  map.inputs[0].map = {.low = -margin, .high = margin, .divisor = scale};
  map.overshoots = scale > 1;
  return map;
}

Map Blocks(const Net& net, const Op& op, Cut cut) {
  if (cut.axis == 1 || cut.outer != 1) return std::nullopt;
  SliceMap map = Along(op, cut);
  map.inputs[0].map = Scale(net[op.inputs[0]].Extent(cut), net[op.outputs[0]].Extent(cut), map);
  return map;
}

}  // namespace

std::vector<Rule> ResamplingRules() {
  return {
      {Slicing::kPad, {Pad, nullptr, AdaptPad}},
      {Slicing::kResize, {Resize, PerElement, AdaptResize}},
      {Slicing::kBlocks, {Blocks}},
      {Slicing::kBlockedResize, {BlockedResize, PerElement}},
  };
}

}  // namespace onnx_memopt::rewrite::maps
