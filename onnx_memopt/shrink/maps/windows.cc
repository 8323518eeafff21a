// Convolutions and pools.
#include "onnx_memopt/model/ops/window_geometry.h"
#include "onnx_memopt/shrink/maps/maps.h"

namespace onnx_memopt::rewrite::maps {
namespace {

// Where a convolution's operands are. The quantized kinds have scales and zero points between.
struct FilterSlots {
  size_t filters = 1;
  size_t bias = 2;
  Few<size_t> per_filter;
};

FilterSlots FilterSlotsOf(const Op& op) {
  if (op.type == "QLinearConv") return {3, 8, {4, 5, 8}};
  if (op.type == "ConvInteger") return {1, 4, {3}};
  return {1, 2, {2}};
}

int32_t FirstSpatialAxis(const Op& op) { return HasChannelsLast(op.type, op) ? 1 : 2; }

// A sliding window along one spatial axis.
struct Window {
  int64_t stride = 1;
  int64_t span = 1;  // The kernel's, with its dilation.
  int64_t pad_begin = 0;
  int64_t pad_end = 0;
};

struct Windows {
  Few<Window> axes;
  DimSet depends_on = 0;
  bool pads_follow_size = false;

  Extents Pads() const {
    Extents pads;
    for (const Window& window : axes) pads.push_back(window.pad_begin);
    for (const Window& window : axes) pads.push_back(window.pad_end);
    return pads;
  }
};

// With automatic padding made explicit. Nothing where runtimes disagree on what it means.
std::optional<Windows> WindowsOf(const Net& net, const Op& op, TensorId filters) {
  const NetTensor& input = net[op.inputs[0]];
  const NetTensor& output = net[op.outputs[0]];
  const int32_t count = input.rank() - 2;
  const WindowGeometry geometry(op, count);
  if (geometry.PadsAutomatically() && op.Int("ceil_mode", 0) != 0) return std::nullopt;
  Windows windows;
  for (int32_t i = 0; i < count; ++i) {
    const int32_t axis = FirstSpatialAxis(op) + i;
    const int64_t kernel = filters ? net[filters].dims[i + 2] : op.Ints("kernel_shape")[i];
    Window window{geometry.Stride(i), geometry.Reach(i, kernel).Number(), geometry.PadBefore(i),
                  geometry.PadAfter(i)};
    if (filters) windows.depends_on |= net.DimsBehind(filters, i + 2);
    if (geometry.KeepsSize()) {
      const auto pads = geometry.SamePads(i, window.span, input.dims[axis], output.dims[axis]);
      if (!pads || window.span != kernel || op.type == "ConvTranspose") return std::nullopt;
      std::tie(window.pad_begin, window.pad_end) = *pads;
      windows.pads_follow_size |= window.stride > 1;
      if (window.stride > 1) windows.depends_on |= net.DimsBehind(op.inputs[0], axis);
    }
    if (window.pad_begin < 0 || window.pad_end < 0) return std::nullopt;
    windows.axes.push_back(window);
  }
  return windows;
}

bool IsSpatial(const Net& net, const Op& op, Cut cut) {
  return cut.axis > 0 && cut.axis != ChannelAxis(net, op);
}

Map Slide(const Net& net, const Op& op, Cut cut, TensorId filters) {
  const std::optional<Windows> windows = WindowsOf(net, op, filters);
  if (!windows || cut.outer != 1) return std::nullopt;
  const Window& window = windows->axes[cut.axis - FirstSpatialAxis(op)];
  SliceMap map = Along(op, cut);
  map.inputs[0].map = {window.stride, -window.pad_begin, window.span - 1 - window.pad_begin};
  map.depends_on = windows->depends_on;
  if (!windows->pads_follow_size && op.Int("ceil_mode", 0) == 0)
    map.length_bias = window.pad_begin + window.pad_end - window.span + window.stride;
  return map;
}

Map AlongSamples(const Op& op, Cut cut) {
  SliceMap map = Along(op, cut);
  map.length_bias = 0;
  return map;
}

void SetPads(const Windows& windows, Op& op) {
  op.Set({"pads", windows.Pads()});
  if (op.String("auto_pad", "NOTSET") != "NOTSET") op.Set({"auto_pad"});
}

// A tile is padded only where it meets the edge of the whole.
bool AdaptSlide(const Net& net, const Tile& tile, TensorId filters) {
  std::optional<Windows> windows = WindowsOf(net, tile.whole, filters);
  if (!windows) return false;
  Window& window = windows->axes[tile.cut.axis - FirstSpatialAxis(tile.whole)];
  const Range needed = tile.map.inputs[0].map(tile.range);
  const int64_t beyond = needed.end - net[tile.whole.inputs[0]].dims[tile.cut.axis];
  window.pad_begin = std::max<int64_t>(-needed.begin, 0);
  // With ceil_mode the last window may reach past the padding too.
  window.pad_end = std::clamp<int64_t>(beyond, 0, window.pad_end);
  SetPads(*windows, tile.op);
  return net[tile.op.inputs[0]].dims[tile.cut.axis] + window.pad_begin + window.pad_end >=
         window.span;
}

Map Convolution(const Net& net, const Op& op, Cut cut) {
  const FilterSlots slots = FilterSlotsOf(op);
  if (cut.axis == 0) return AlongSamples(op, cut);
  if (IsSpatial(net, op, cut)) return Slide(net, op, cut, op.inputs[slots.filters]);
  SliceMap map = WholeInputs(op);
  map.inputs[slots.filters].cut = {0, cut.outer};
  for (const size_t slot : slots.per_filter) PerPosition(net, op, slot, cut, map);
  const int64_t groups = op.Int("group", 1);
  if (groups == 1) return map;
  if (cut.outer != 1) return std::nullopt;
  const int64_t filters = net[op.outputs[0]].dims[cut.axis];
  map.grain = filters / groups;
  map.inputs[0] = {cut, Scale(net[op.inputs[0]].dims[cut.axis], filters, map)};
  return map;
}

// Its fourth operand is added to the result.
Map FusedConvolution(const Net& net, const Op& op, Cut cut) {
  Map map = Convolution(net, op, cut);
  if (map) Broadcast(net, op, 3, cut, *map);
  return map;
}

Map ConvolutionTerms(const Net& net, const Op& op) {
  // For ONNX Runtime, convolutional networks keep their results bit for bit.
  if (op.Int("group", 1) != 1 || net.for_stock_runtime) return std::nullopt;
  SliceMap map = Along(op, {1});
  map.inputs[1].cut = {op.type == "ConvTranspose" ? 0 : 1};
  if (op.Input(2)) map.inputs[2].first_only = true;
  map.extent = net[op.inputs[0]].dims[1];
  return map;
}

bool AdaptConvolution(Net& net, const Tile& tile) {
  const TensorId filters = tile.whole.inputs[FilterSlotsOf(tile.whole).filters];
  if (IsSpatial(net, tile.whole, tile.cut)) return AdaptSlide(net, tile, filters);
  if (tile.cut.axis > 0 && tile.whole.Int("group", 1) > 1) {
    const int64_t channels = net[tile.op.inputs[0]].dims[tile.cut.axis];
    tile.op.Set({"group", {channels / net[filters].dims[1]}, false});
  }
  return true;
}

double ConvolutionArithmetic(const Net& net, const Op& op) {
  const FilterSlots slots = FilterSlotsOf(op);
  const NetTensor& filters = net[op.inputs[slots.filters]];
  return static_cast<double>(net[op.outputs[0]].Elements()) *
         static_cast<double>(2 * filters.Product(1, filters.rank()) -
                             (op.Input(slots.bias) ? 0 : 1));
}

Map TransposedConvolution(const Net& net, const Op& op, Cut cut) {
  if (cut.axis == 0) return AlongSamples(op, cut);
  if (cut.axis == 1) {
    if (op.Int("group", 1) != 1) return std::nullopt;
    SliceMap map = WholeInputs(op);
    map.inputs[1].cut = cut;
    PerPosition(net, op, 2, cut, map);
    return map;
  }
  const std::optional<Windows> windows = WindowsOf(net, op, op.inputs[1]);
  if (!windows || cut.outer != 1 || !op.Ints("output_shape").empty()) return std::nullopt;
  const Window& window = windows->axes[cut.axis - 2];
  if (window.span < window.stride) return std::nullopt;
  SliceMap map = Along(op, cut);
  map.inputs[0].map = {.low = window.pad_begin - window.span + window.stride,
                       .high = window.pad_begin,
                       .divisor = window.stride};
  map.length_bias =
      net[op.outputs[0]].dims[cut.axis] - net[op.inputs[0]].dims[cut.axis] * window.stride;
  map.depends_on = windows->depends_on;
  return map;
}

// Its pads crop the output, so they cut away exactly what the tile is not asked for.
bool AdaptTransposedConvolution(Net& net, const Tile& tile) {
  if (tile.cut.axis <= 1) return true;
  std::optional<Windows> windows = WindowsOf(net, tile.whole, tile.whole.inputs[1]);
  if (!windows) return false;
  Window& window = windows->axes[tile.cut.axis - 2];
  const int64_t first = std::max<int64_t>(tile.map.inputs[0].map(tile.range).begin, 0);
  const int64_t uncropped =
      (net[tile.op.inputs[0]].dims[tile.cut.axis] - 1) * window.stride + window.span;
  window.pad_begin += tile.range.begin - first * window.stride;
  const int64_t spare = uncropped - window.pad_begin - tile.range.size();
  window.pad_end = std::max<int64_t>(spare, 0);
  const std::span<const int64_t> given = tile.whole.Ints("output_padding");
  Extents extra(given.begin(), given.end());
  extra.resize(windows->axes.size());
  extra[tile.cut.axis - 2] = window.pad_end - spare;
  SetPads(*windows, tile.op);
  tile.op.Set({"output_padding", extra});
  return true;
}

double TransposedConvolutionArithmetic(const Net& net, const Op& op) {
  const NetTensor& filters = net[op.inputs[1]];
  const double products = static_cast<double>(net[op.inputs[0]].Elements()) *
                          static_cast<double>(filters.Product(1, filters.rank()));
  const auto outputs = static_cast<double>(net[op.outputs[0]].Elements());
  return std::max(2 * products - (op.Input(2) ? 0 : outputs), products);
}

Map Pool(const Net& net, const Op& op, Cut cut) {
  // Indices count from the start of the whole input.
  if (op.outputs.size() > 1) return std::nullopt;
  return IsSpatial(net, op, cut) ? Slide(net, op, cut, {}) : AlongSamples(op, cut);
}

bool AdaptPool(Net& net, const Tile& tile) {
  return !IsSpatial(net, tile.whole, tile.cut) || AdaptSlide(net, tile, {});
}

double PoolArithmetic(const Net& net, const Op& op) {
  auto count = static_cast<double>(net[op.outputs[0]].Elements());
  for (const int64_t kernel : op.Ints("kernel_shape")) count *= static_cast<double>(kernel);
  return count;
}

}  // namespace

int32_t ChannelAxis(const Net& net, const Op& op) {
  return HasChannelsLast(op.type, op) ? net[op.outputs[0]].rank() - 1 : 1;
}

std::vector<Rule> WindowRules() {
  return {
      {Slicing::kConvolution,
       {Convolution, ConvolutionArithmetic, AdaptConvolution, ConvolutionTerms}},
      {Slicing::kIntegerConvolution, {Convolution, ConvolutionArithmetic, AdaptConvolution}},
      {Slicing::kTransposedConvolution,
       {TransposedConvolution, TransposedConvolutionArithmetic, AdaptTransposedConvolution,
        ConvolutionTerms}},
      {Slicing::kFusedConvolution, {FusedConvolution, ConvolutionArithmetic, AdaptConvolution}},
      {Slicing::kPool, {Pool, PoolArithmetic, AdaptPool}},
  };
}

}  // namespace onnx_memopt::rewrite::maps
