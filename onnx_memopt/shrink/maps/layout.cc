// Operators that move data and compute nothing.
#include "onnx_memopt/shrink/maps/maps.h"

namespace onnx_memopt::rewrite::maps {
namespace {

// Whether its attributes say what to do without naming any size.
bool SuitsAnySize(const Op& op) {
  return op.type != "Reshape" && (op.type != "Squeeze" || op.Input(1) || !op.Ints("axes").empty());
}

Expr SymbolicProduct(const Net& net, TensorId id, Cut cut) {
  Expr product = cut.outer;
  for (int32_t axis = 0; axis < cut.axis; ++axis) product = product * net.Symbolic(id, axis);
  return product;
}

// A Reshape's operand for a slice, but for the cut axis. It leaves open what it can: 0 copies the
// input's size, and one -1 takes the rest.
Extents TargetShape(const Net& net, const Op& op, Cut cut, Cut input_cut, DimSet& depends_on) {
  const TensorId input = op.inputs[0];
  const TensorId output = op.outputs[0];
  Extents shape = net[output].dims;
  for (int32_t axis = 0; axis < net[output].rank(); ++axis) {
    if (axis == cut.axis || net.DimsBehind(output, axis) == 0) continue;
    if (axis < net[input].rank() && axis != input_cut.axis &&
        net.Symbolic(input, axis) == net.Symbolic(output, axis)) {
      shape[axis] = 0;
    } else if (std::ranges::count(shape, -1) == 0) {
      shape[axis] = -1;
    } else {
      depends_on |= net.DimsBehind(output, axis);
    }
  }
  return shape;
}

// An Expand's operand: 1 wherever the input has the size already.
Extents ExpandedShape(const Net& net, const Op& op, DimSet& depends_on) {
  Extents shape = net[op.outputs[0]].dims;
  const int32_t added = net[op.outputs[0]].rank() - net[op.inputs[0]].rank();
  for (int32_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (axis >= added &&
        net.Symbolic(op.inputs[0], axis - added) == net.Symbolic(op.outputs[0], axis)) {
      shape[axis] = 1;
    } else {
      depends_on |= net.DimsBehind(op.outputs[0], axis);
    }
  }
  return shape;
}

// Which entry of a Slice's lists is for an axis, or -1. Nothing if only a run can tell.
std::optional<int64_t> EntryFor(const Net& net, const Op& op, int32_t axis) {
  const std::optional<Extents> axes = Numbers(net, op, "axes", 3);
  if (!axes) return std::nullopt;
  const int64_t count = op.Input(1) ? net[op.inputs[1]].Elements() : std::ssize(op.Ints("starts"));
  if (axes->empty()) return axis < count ? axis : -1;
  const auto found = std::ranges::find(
      *axes, axis, [&](int64_t one) { return Normalized(one, net[op.inputs[0]].rank()); });
  return found != axes->end() ? found - axes->begin() : -1;
}

// A slice takes the same share of each of so many equal blocks of memory. The input has an axis
// that does the same if the blocks end where its positions do.
Map Reshape(const Net& net, const Op& op, Cut cut) {
  const NetTensor& input = net[op.inputs[0]];
  const NetTensor& output = net[op.outputs[0]];
  const int64_t blocks = output.Product(0, cut.axis) * cut.outer;
  int32_t axis = 0;
  while (input.Product(0, axis + 1) <= blocks) ++axis;
  const Cut input_cut{axis, blocks / input.Product(0, axis)};
  if (blocks % input.Product(0, axis) != 0 || input.dims[axis] % input_cut.outer != 0) {
    return std::nullopt;
  }
  SliceMap map = Along(op, input_cut);
  map.inputs[0].map = Scale(input.Extent(input_cut), output.Extent(cut), map);
  if (!net.open_dims.any()) return map;
  const Expr before = SymbolicProduct(net, op.inputs[0], input_cut);
  const Expr after = SymbolicProduct(net, op.outputs[0], cut);
  if (before != after) map.depends_on = net.open_dims.Behind(before) | net.open_dims.Behind(after);
  if (!SuitsAnySize(op)) TargetShape(net, op, cut, input_cut, map.depends_on);
  return map;
}

bool AdaptReshape(Net& net, const Tile& tile) {
  if (SuitsAnySize(tile.whole)) return true;
  DimSet counted = 0;
  Extents shape = TargetShape(net, tile.whole, tile.cut, tile.map.inputs[0].cut, counted);
  shape[tile.cut.axis] = tile.range.size() * tile.cut.outer;
  tile.op.type = "Reshape";
  tile.op.Set({"allowzero"});
  tile.op.inputs = {tile.op.inputs[0], net.AddLiteral(std::move(shape))};
  return true;
}

Map Transpose(const Net& net, const Op& op, Cut cut) {
  const std::span<const int64_t> order = op.Ints("perm");
  const int32_t rank = net[op.inputs[0]].rank();
  return Along(
      op, {order.empty() ? rank - 1 - cut.axis : Normalized(order[cut.axis], rank), cut.outer});
}

// Into blocks of channels, or out of them. The other side may have its channels last.
Map Reorder(const Net& net, const Op& op, Cut cut) {
  const int32_t last = net[op.outputs[0]].rank() - 1;
  const bool makes_last = op.Int("channels_last", 0) != 0 && op.type == "ReorderOutput";
  const bool takes_last = op.Int("channels_last", 0) != 0 && !makes_last;
  if (cut.axis == (makes_last ? last : 1) || cut.axis >= net[op.inputs[0]].rank())
    return std::nullopt;
  const int32_t shift = cut.axis == 0 ? 0 : makes_last ? 1 : takes_last ? -1 : 0;
  return Along(op, {cut.axis + shift, cut.outer});
}

Map Concat(const Net& net, const Op& op, Cut cut) {
  SliceMap map = WholeInputs(op);
  map.drops_empty = Normalized(op.Int("axis", 0), net[op.outputs[0]].rank()) == cut.axis;
  if (map.drops_empty && cut.outer != 1) return std::nullopt;
  int64_t start = 0;
  for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
    map.inputs[slot] = {cut, {.low = -start, .high = -start}};
    if (map.drops_empty) start += net[op.inputs[slot]].dims[cut.axis];
  }
  return map;
}

// The result's scale and zero point come first, and each operand is followed by its own.
Map QuantizedConcat(const Net& net, const Op& op, Cut cut) {
  if (Normalized(op.Int("axis", 0), net[op.outputs[0]].rank()) == cut.axis) return std::nullopt;
  SliceMap map = WholeInputs(op);
  for (size_t slot = 2; slot < op.inputs.size(); slot += 3) map.inputs[slot].cut = cut;
  return map;
}

bool AdaptConcat(Net& net, const Tile& tile) {
  Few<TensorId>& operands = tile.op.inputs;
  operands.erase(std::remove(operands.begin(), operands.end(), TensorId()), operands.end());
  net.ClassifyConcat(tile.op);
  // With fewer operands, all may be dequantized, and ONNX Runtime would fuse the Concat into a
  // kernel that rejects scales per axis.
  const auto is_scaled = [&](TensorId id) { return net[id].scaled_per_axis; };
  if (operands.size() < tile.whole.inputs.size() &&
      (is_scaled(tile.op.outputs[0]) || std::ranges::any_of(operands, is_scaled))) {
    if (operands.size() > 1) return false;
    tile.op = {.type = "Identity",
               .rule = RuleFor(Slicing::kCopy),
               .inputs = operands,
               .outputs = tile.op.outputs,
               .is_view = net.reuse.Has(Reuse::kView)};
  }
  return true;
}

Map Split(const Net& net, const Op& op, Cut cut) {
  const int32_t axis = Normalized(op.Int("axis", 0), net[op.inputs[0]].rank());
  return axis != cut.axis ? Map(Along(op, cut)) : std::nullopt;
}

// Converters list every axis, and keep one whole with a start of 0 and a huge end.
Map Slice(const Net& net, const Op& op, Cut cut) {
  const std::optional<int64_t> entry = EntryFor(net, op, cut.axis);
  if (!entry) return std::nullopt;
  SliceMap map = Along(op, cut);
  if (*entry < 0) return map;
  const std::optional<Extents> starts = Numbers(net, op, "starts", 1);
  const std::optional<Extents> steps = Numbers(net, op, "steps", 4);
  if (!starts || !Numbers(net, op, "ends", 2) || !steps ||
      (!steps->empty() && (*steps)[*entry] != 1))
    return std::nullopt;
  const int64_t length = net[op.inputs[0]].dims[cut.axis];
  if (cut.outer != 1 && length != net[op.outputs[0]].dims[cut.axis]) return std::nullopt;
  const int64_t start = (*starts)[*entry];
  const int64_t first = start < 0 ? std::max<int64_t>(start + length, 0) : start;
  map.inputs[0].map = {.low = first, .high = first};
  map.depends_on = net.DimsBehind(op.inputs[0], cut.axis);
  for (size_t slot = 1; slot < op.inputs.size(); ++slot)
    map.depends_on |= DimsBehindValues(net, op.inputs[slot]);
  return map;
}

bool AdaptSlice(Net& net, const Tile& tile) {
  const int64_t entry = EntryFor(net, tile.whole, tile.cut.axis).value();
  if (entry < 0) return true;
  constexpr std::array<std::string_view, 4> kLists = {"starts", "ends", "axes", "steps"};
  for (size_t slot = 1; slot <= kLists.size(); ++slot) {
    Extents list = Numbers(net, tile.whole, kLists[slot - 1], slot).value();
    if (slot <= 2)
      list[entry] = tile.input_offset + (slot == 1 ? 0 : tile.range.size() * tile.cut.outer);
    if (tile.op.Input(slot)) {
      tile.op.inputs[slot] = net.AddLiteral(std::move(list));
    } else if (!tile.op.Input(1) && !list.empty()) {
      tile.op.Set({kLists[slot - 1], std::move(list)});
    }
  }
  return true;
}

// ONNX calls it Tile.
Map Repeat(const Net& net, const Op& op, Cut cut) {
  const NetTensor& input = net[op.inputs[0]];
  if (op.inputs.size() != 2 || !net[op.inputs[1]].literal) return std::nullopt;
  const bool is_repeated = (*net[op.inputs[1]].literal)[cut.axis] != 1;
  if (is_repeated && input.dims[cut.axis] != 1) return std::nullopt;
  SliceMap map = is_repeated ? WholeInputs(op) : Along(op, cut);
  map.depends_on = DimsBehindValues(net, op.inputs[1]) | net.DimsBehind(op.inputs[0], cut.axis);
  return map;
}

bool AdaptRepeat(Net& net, const Tile& tile) {
  Extents repeats = net[tile.whole.inputs[1]].literal.value();
  if (!tile.map.inputs[0].cut) repeats[tile.cut.axis] = tile.range.size() * tile.cut.outer;
  tile.op.inputs[1] = net.AddLiteral(std::move(repeats));
  return true;
}

Map Gather(const Net& net, const Op& op, Cut cut) {
  const int32_t axis = Normalized(op.Int("axis", 0), net[op.inputs[0]].rank());
  const int32_t index_rank = net[op.inputs[1]].rank();
  if (cut.axis < axis) return Along(op, cut);
  if (cut.axis >= axis + index_rank) return Along(op, {cut.axis - index_rank + 1, cut.outer});
  SliceMap map = WholeInputs(op);
  map.inputs[1].cut = {cut.axis - axis, cut.outer};
  return map;
}

Map Fill(const Net& net, const Op& op, Cut /*cut*/) {
  // With a constant for its shape, an activation would turn into a folded constant.
  return net.is_run_as_it_is || net[op.outputs[0]].IsConstant() ? Map(WholeInputs(op))
                                                                : std::nullopt;
}

Map Expand(const Net& net, const Op& op, Cut cut) {
  if (net[op.inputs[0]].IsConstant() && !Fill(net, op, cut)) return std::nullopt;
  SliceMap map = WholeInputs(op);
  Broadcast(net, op, 0, cut, map);
  ExpandedShape(net, op, map.depends_on);
  return map;
}

bool AdaptExpand(Net& net, const Tile& tile) {
  DimSet counted = 0;
  Extents shape = ExpandedShape(net, tile.whole, counted);
  shape[tile.cut.axis] = tile.range.size() * tile.cut.outer;
  tile.op.inputs[1] = net.AddLiteral(std::move(shape));
  return true;
}

bool AdaptFill(Net& net, const Tile& tile) {
  tile.op.inputs[0] = net.AddLiteral(net[tile.op.outputs[0]].dims);
  return true;
}

}  // namespace

std::vector<Rule> LayoutRules() {
  return {
      {Slicing::kReorder, {Reorder}},
      {Slicing::kReshape, {Reshape, nullptr, AdaptReshape}},
      {Slicing::kTranspose, {Transpose}},
      {Slicing::kConcat, {Concat, nullptr, AdaptConcat}},
      {Slicing::kQuantizedConcat, {QuantizedConcat}},
      {Slicing::kSplit, {Split}},
      {Slicing::kSlice, {Slice, nullptr, AdaptSlice}},
      {Slicing::kTile, {Repeat, nullptr, AdaptRepeat}},
      {Slicing::kGather, {Gather}},
      {Slicing::kExpand, {Expand, nullptr, AdaptExpand}},
      {Slicing::kFill, {Fill, nullptr, AdaptFill}},
  };
}

}  // namespace onnx_memopt::rewrite::maps
