// Operators that slide a window over a tensor, or resample it.
#include <cmath>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/model/ops/table/table.h"
#include "onnx_memopt/model/ops/window_geometry.h"
#include "onnx_memopt/model/shapes/sweep.h"

namespace onnx_memopt {
namespace {

using enum ElementType;
using enum Relation;

bool ChannelsLast(const Op& op) {
  return !op.node.domain.empty() && HasChannelsLast(op.node.op_type, op.node);
}

Dims ChannelsFirstInput(const Op& op) {
  Dims dims = op.Shape(0, 2);
  if (ChannelsLast(op)) std::rotate(dims.begin() + 1, dims.end() - 1, dims.end());
  return dims;
}

void SetFromChannelsFirst(Op& op, Dims dims) {
  if (ChannelsLast(op)) std::rotate(dims.begin() + 1, dims.begin() + 2, dims.end());
  op.Set(std::move(dims));
}

template <size_t kWeights>
void Conv(Op& op) {
  Dims dims = ChannelsFirstInput(op);
  Dims weights = op.Shape(kWeights, dims.size(), dims.size());
  if (op.node.op_type == "NhwcConv")
    std::rotate(weights.begin() + 1, weights.end() - 1, weights.end());
  const WindowGeometry geometry(op.node, dims.size() - 2);
  op.Same(dims[1], weights[1] * op.Positive("group", 1), "the channels differ from the weights'");
  dims[1] = weights[0];
  for (size_t axis = 0; axis + 2 < dims.size(); ++axis) {
    Expr& dim = dims[axis + 2];
    if (geometry.KeepsSize()) {
      dim = CeilDiv(dim, geometry.Stride(axis));
      continue;
    }
    const Expr padded = dim + geometry.Padding(axis);
    const Expr reach = geometry.Reach(axis, weights[axis + 2]);
    // ONNX Runtime rounds toward zero, so a kernel may overhang by less than a stride.
    op.Require(reach, kAtMost, padded + (geometry.Stride(axis) - 1),
               "the kernel is larger than the input");
    dim = FloorDiv(padded - reach, geometry.Stride(axis)) + 1;
    if (geometry.Stride(axis) > 1) dim = dim.IsNumber() && dim == 0 ? op.Either(0, 1) : Max(dim, 1);
  }
  SetFromChannelsFirst(op, std::move(dims));
}

void ConvInteger(Op& op) {
  op.Out().type = kInt32;
  Conv<1>(op);
}

void ConvTranspose(Op& op) {
  Dims dims = op.Shape(0, 3);
  const Dims& weights = op.Shape(1, dims.size(), dims.size());
  const size_t axes = dims.size() - 2;
  const WindowGeometry geometry(op.node, axes);
  const std::span<const int64_t> given = WindowGeometry::List(op.node, "output_shape", axes, 0);
  const std::span<const int64_t> extra = WindowGeometry::List(op.node, "output_padding", axes, 0);
  op.Same(dims[1], weights[0], "the channels differ from the weights'");
  dims[1] = weights[1] * op.Positive("group", 1);
  for (size_t axis = 0; axis < axes; ++axis) {
    Expr& dim = dims[axis + 2];
    const Expr full = (dim - 1) * geometry.Stride(axis) + geometry.Reach(axis, weights[axis + 2]) +
                      (extra.empty() ? 0 : extra[axis]);
    if (!given.empty()) {
      dim = given.last(axes)[axis];
    } else if (geometry.KeepsSize()) {
      // ONNX Runtime never pads by less than nothing to reach the spec's size.
      const Expr scaled = dim * geometry.Stride(axis);
      dim = op.Either(scaled, Min(scaled, full));
    } else {
      dim = full - geometry.Padding(axis);
    }
  }
  op.Set(std::move(dims));
}

Expr PooledSize(Op& op, const WindowGeometry& geometry, size_t axis, const Expr& size,
                int64_t kernel) {
  const int64_t stride = geometry.Stride(axis);
  const Expr reach = geometry.Reach(axis, kernel);
  const bool ceil_mode = op.node.Int("ceil_mode", 0) != 0;
  if (geometry.KeepsSize()) {
    const Expr same = CeilDiv(size, stride);
    // ONNX Runtime pads as if there were no dilation, which leaves fewer windows.
    return reach == kernel ? same : op.Unknown(same);
  }
  const Expr room = size + geometry.Padding(axis) - reach;
  op.Require(0 - room, kAtMost, Expr(stride) * 2 - 1, "the kernel is larger than the input");
  const Expr floored = FloorDiv(room, stride) + 1;
  // With a kernel that overhangs, the spec rounds down and ONNX Runtime toward zero. A range leaves
  // out the bindings at which it does, and so keeps its sizes exact.
  if (!ceil_mode && op.node.scope == kMainScope && op.sweep.has_ranges() && !ProvenLess(room, 0)) {
    op.Require(0, kAtMost, room, "the kernel is larger than the input");
    return Max(floored, 1);
  }
  if (!ceil_mode)
    return ProvenAtMost(0, room)
               ? floored
               : op.Either(Max(floored, 0), Max(floored, CeilDiv(Min(room, 0), stride) + 1));
  // A last window that would start in the padding is dropped: by ONNX Runtime always, and by the
  // spec from opset 22.
  const Expr all = CeilDiv(room, stride) + 1;
  const Expr kept = Max(all - 1, Min(all, CeilDiv(size + geometry.PadBefore(axis), stride)));
  return op.node.opset >= 22 ? kept : op.Either(kept, all);
}

void Pool(Op& op) {
  Dims dims = ChannelsFirstInput(op);
  const WindowGeometry geometry(op.node, dims.size() - 2);
  const std::span<const int64_t> kernel =
      WindowGeometry::List(op.node, "kernel_shape", dims.size() - 2, 1);
  if (kernel.size() != dims.size() - 2) Fail("its kernel_shape does not fit the input's rank");
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    dims[axis + 2] = PooledSize(op, geometry, axis, dims[axis + 2], kernel[axis]);
  }
  if (op.outputs() > 1) op.Set(1, kInt64, dims);
  SetFromChannelsFirst(op, std::move(dims));
}

void GlobalPool(Op& op) {
  Dims dims = ChannelsFirstInput(op);
  std::fill(dims.begin() + 2, dims.end(), 1);
  SetFromChannelsFirst(op, std::move(dims));
}

Dims SizesInput(Op& op, size_t slot) {
  Dims sizes = op.Elements(slot);
  for (Expr& size : sizes) {
    op.Require(0, kAtMost, size, "a size cannot be negative");
    size = Max(size, 0);
  }
  return sizes;
}

void MaxUnpool(Op& op) {
  if (op.Has(2)) {
    op.Set(SizesInput(op, 2));
    return;
  }
  Dims dims = op.Shape(0, 3);
  const WindowGeometry geometry(op.node, dims.size() - 2);
  const std::span<const int64_t> kernel = op.node.Ints("kernel_shape");
  if (kernel.size() != dims.size() - 2) Fail("its kernel_shape does not fit the input's rank");
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    Expr& dim = dims[axis + 2];
    dim = (dim - 1) * geometry.Stride(axis) + kernel[axis] - geometry.Padding(axis);
  }
  op.Set(std::move(dims));
}

int64_t ToSize(double value) {
  if (!(value >= 0)) Fail("a scale is negative, or not a number");
  if (value > 9e18) throw Overflow();
  return static_cast<int64_t>(value);
}

// The spec floors the exact product. ONNX Runtime rounds it to a float first, which may be more.
Expr Scaled(Op& op, const Expr& dim, const Real& real) {
  if (!real.IsNumber()) return op.Unknown(CeilDiv(dim * real.numerator, real.denominator) + 1);
  const double scale = real.number;
  if (scale == 1) return dim;
  const auto exact = [&](int64_t size) { return ToSize(static_cast<double>(size) * scale); };
  const auto rounded = [&](int64_t size) {
    return ToSize(RoundedTo(kFloat, RoundedTo(kFloat, static_cast<double>(size)) * scale));
  };
  if (dim.IsNumber()) return op.Either(exact(dim.Number()), rounded(dim.Number()));
  // A size without a bound is taken to stay below 2^24, where floats hold every integer.
  const std::optional<int64_t> most = dim.UpperBound();
  for (int64_t denominator = 1; denominator <= 256; denominator *= 2) {
    const double numerator = scale * static_cast<double>(denominator);
    if (numerator != std::floor(numerator)) continue;
    if (static_cast<double>(most.value_or(0)) * numerator > 1 << 24) break;
    return FloorDiv(dim * ToSize(numerator), denominator);
  }
  // A fraction a little above the scale covers the rounding too.
  constexpr int64_t kDenominator = 1 << 20;
  const int64_t above = ToSize(scale * (kDenominator + 1)) + 1;
  return op.Unknown(FloorDiv(dim * above, kDenominator));
}

std::vector<size_t> AxesAttribute(const Op& op, size_t rank) {
  std::vector<size_t> axes;
  for (const int64_t axis : op.node.Ints("axes")) axes.push_back(Axis(axis, rank));
  if (!axes.empty()) return axes;
  for (size_t axis = 0; axis < rank; ++axis) axes.push_back(axis);
  return axes;
}

// One scale for all axes, the least or the most that the sizes ask for.
void KeepAspectRatio(Op& op, const Dims& input, Dims& sizes, bool not_larger) {
  if (!AllNumbers(input) || !AllNumbers(sizes) || Product(input) == 0) {
    for (Expr& size : sizes) size = not_larger ? op.Unknown(size) : op.Unknown();
    return;
  }
  double scale = not_larger ? HUGE_VAL : 0;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const double ratio =
        static_cast<double>(sizes[i].Number()) / static_cast<double>(input[i].Number());
    scale = not_larger ? std::min(scale, ratio) : std::max(scale, ratio);
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    const auto size = static_cast<double>(input[i].Number());
    sizes[i] = op.Either(ToSize(scale * size + 0.5),
                         ToSize(RoundedTo(kFloat, RoundedTo(kFloat, scale) * size) + 0.5));
  }
}

Dims SizesByScales(Op& op, Dims sizes) {
  const size_t slot = op.node.Is("Upsample") || op.node.opset < 11 ? 1 : 2;
  std::vector<Real> scales;
  for (const float scale : op.node.Floats("scales")) scales.push_back({scale});
  if (op.node.Attribute("height_scale") != nullptr) {
    scales = {{1}, {1}, {op.node.Float("height_scale", 1)}, {op.node.Float("width_scale", 1)}};
  }
  if (scales.empty() && op.Reals(slot) == nullptr) {
    for (Expr& size : sizes) size = op.Unknown();
    return sizes;
  }
  if (scales.empty()) scales = *op.Reals(slot);
  if (scales.size() != sizes.size())
    Fail("it has {} scales for {} axes", scales.size(), sizes.size());
  // The spec scales the region of interest, and ONNX Runtime the whole input.
  const bool crops =
      op.node.String("coordinate_transformation_mode", "") == "tf_crop_and_resize" && op.Has(1);
  const std::vector<Real>* region = crops ? op.Reals(1) : nullptr;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Expr whole = Scaled(op, sizes[i], scales[i]);
    if (!crops) {
      sizes[i] = whole;
    } else if (region == nullptr || region->size() != 2 * sizes.size() || !scales[i].IsNumber() ||
               !std::ranges::all_of(*region, &Real::IsNumber)) {
      sizes[i] = op.Unknown();
    } else {
      const double share = std::abs((*region)[i + sizes.size()].number - (*region)[i].number);
      sizes[i] = op.Either(whole, Scaled(op, sizes[i], {scales[i].number * share}));
    }
  }
  return sizes;
}

void Resize(Op& op) {
  Dims dims = op.Shape(0);
  const std::vector<size_t> axes = AxesAttribute(op, dims.size());
  Dims input;
  for (const size_t axis : axes) input.push_back(dims[axis]);
  const bool by_sizes = op.Has(3) && Product(op.Shape(3)) != 0;
  Dims sizes = by_sizes ? SizesInput(op, 3) : SizesByScales(op, input);
  if (sizes.size() != axes.size()) Fail("it has {} sizes for {} axes", sizes.size(), axes.size());
  const std::string_view policy = op.node.String("keep_aspect_ratio_policy", "stretch");
  if (by_sizes && policy != "stretch") KeepAspectRatio(op, input, sizes, policy == "not_larger");
  for (size_t i = 0; i < axes.size(); ++i) dims[axes[i]] = sizes[i];
  op.Set(std::move(dims));
}

void CenterCropPad(Op& op) {
  Dims dims = op.Shape(0);
  const std::vector<size_t> axes = AxesAttribute(op, dims.size());
  const Dims sizes = SizesInput(op, 1);
  if (sizes.size() != axes.size()) Fail("it has {} sizes for {} axes", sizes.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) dims[axes[i]] = sizes[i];
  op.Set(std::move(dims));
}

void GridSample(Op& op) {
  const DimSpan grid = op.Shape(1, 3);
  op.Set(Joined(DimSpan(op.Shape(0, 3)).first(2), grid.subspan(1, grid.size() - 2)));
}

void AffineGrid(Op& op) {
  Dims dims = SizesInput(op, 1);
  if (dims.size() < 3) Fail("its size needs a batch, channels and a spatial axis");
  dims.erase(dims.begin() + 1);
  dims.emplace_back(std::ssize(dims) - 1);
  op.Set(std::move(dims));
}

void RoiAlign(Op& op) {
  op.Set({op.Shape(1, 2)[0], op.Shape(0, 4)[1], op.Positive("output_height", 1),
          op.Positive("output_width", 1)});
}

void MaxRoiPool(Op& op) {
  const std::span<const int64_t> pooled = op.node.Ints("pooled_shape");
  op.Set(Joined(Dims{op.Shape(1, 2)[0], op.Shape(0, 4)[1]}, Dims(pooled.begin(), pooled.end())));
}

void CropAndResize(Op& op) {
  op.Set(Joined(Dims{op.Shape(1, 2)[0], op.Shape(0, 4)[1]}, SizesInput(op, 3)));
}

void Col2Im(Op& op) {
  const Dims& input = op.Shape(0, 3, 3);
  const Expr channels =
      op.Divide(input[1], Product(SizesInput(op, 2)), "the columns do not fit the block");
  op.Set(Joined(Dims{input[0], channels}, SizesInput(op, 1)));
}

// ONNX Runtime's blocked layout pads the channels to 8 or 16, as the processor prefers. `prepare`
// notes which in an attribute that runtimes ignore.
void ReorderInput(Op& op) {
  Dims dims = ChannelsFirstInput(op);
  const auto padded = [&](int64_t block) {
    return CeilDiv(dims[1], op.Positive(kBlockAttribute, block)) *
           op.Positive(kBlockAttribute, block);
  };
  dims[1] = op.Either(padded(8), padded(16));
  op.Set(std::move(dims));
}

void ReorderOutput(Op& op) {
  Dims dims = op.Shape(0, 2);
  dims[1] = op.Positive("channels");
  SetFromChannelsFirst(op, std::move(dims));
}

void BlockedUpsample(Op& op) {
  Dims dims = op.Shape(0);
  const std::span<const int64_t> scales = WindowGeometry::List(op.node, "scales", dims.size(), 1);
  if (scales.size() != dims.size()) Fail("it needs one scale for each axis");
  for (size_t axis = 0; axis < dims.size(); ++axis) dims[axis] = dims[axis] * scales[axis];
  op.Set(std::move(dims));
}

// clang-format off
constexpr Operator kWindowOperators[] = {
    {"Conv", {3, 1, "auto_pad dilations group kernel_shape pads strides"}, {Conv<1>}, {},
     Slicing::kConvolution},
    {"DeformConv", {5, 1, "dilations group kernel_shape offset_group pads strides"}, {Conv<1>}},
    {"ms.FusedConv",
     {4, 1, "activation activation_params auto_pad dilations group kernel_shape pads strides"},
     {Conv<1>}, {}, Slicing::kFusedConvolution},
    {"nchwc.Conv",
     {4, 1, "activation activation_params auto_pad dilations group kernel_shape pads strides"},
     {Conv<1>}, {.inplace_inputs = 0b1000},
     Slicing::kFusedConvolution},  // It adds into its fourth operand.
    {"ms.NhwcConv", {3, 1, "auto_pad dilations group kernel_shape pads strides"}, {Conv<1>}},
    {"ConvInteger", {4, 1, "auto_pad dilations group kernel_shape pads strides"}, {ConvInteger}, {},
     Slicing::kIntegerConvolution},
    {"QLinearConv", {9, 1, "auto_pad dilations group kernel_shape pads strides"},
     {Conv<3>, nullptr, 7}, {}, Slicing::kIntegerConvolution},
    {"ms.QLinearConv", {9, 1, "auto_pad channels_last dilations group kernel_shape pads strides"},
     {Conv<3>, nullptr, 7}, {}, Slicing::kIntegerConvolution},
    {"ConvTranspose",
     {3, 1, "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
     {ConvTranspose}, {}, Slicing::kTransposedConvolution},
    {"AveragePool",
     {1, 1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"}, {Pool}, {},
     Slicing::kPool},
    {"LpPool", {1, 1, "auto_pad ceil_mode dilations kernel_shape p pads strides"}, {Pool}, {},
     Slicing::kPool},
    {"MaxPool", {1, 2, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"},
     {Pool}, {}, Slicing::kPool},
    {"ms.MaxpoolWithMask", {2, 1, "auto_pad kernel_shape pads storage_order strides"}, {Pool}},
    {"ms.NhwcMaxPool", {1, 1, "auto_pad ceil_mode dilations kernel_shape pads strides"}, {Pool}, {},
     Slicing::kPool},
    {"ms.QLinearAveragePool",
     {5, 1, "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
     {Pool}, {}, Slicing::kPool},
    {"GlobalAveragePool GlobalMaxPool", {1, 1}, {GlobalPool}, {}, Slicing::kGlobalPool},
    {"GlobalLpPool", {1, 1, "p"}, {GlobalPool}, {}, Slicing::kGlobalPool},
    {"ms.QLinearGlobalAveragePool", {5, 1, "channels_last"}, {GlobalPool}, {},
     Slicing::kPerSample},
    {"nchwc.AveragePool",
     {1, 1, "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"}, {Pool}, {},
     Slicing::kPool},
    {"nchwc.MaxPool",
     {1, 1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides"}, {Pool}, {},
     Slicing::kPool},
    {"nchwc.GlobalAveragePool nchwc.GlobalMaxPool", {1, 1}, {GlobalPool}, {},
     Slicing::kGlobalPool},
    {"nchwc.ReorderInput", {1, 1, "channels_last"}, {ReorderInput}, {},
     Slicing::kReorder},
    {"nchwc.ReorderOutput", {1, 1, "channels channels_last"}, {ReorderOutput}, {},
     Slicing::kReorder},
    {"nchwc.Upsample", {1, 1, "coordinate_transformation_mode mode scales"}, {BlockedUpsample}, {},
     Slicing::kBlockedResize},
    {"MaxUnpool", {3, 1, "kernel_shape pads strides"}, {MaxUnpool}},
    {"Resize",
     {4, 1, "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
      "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"}, {Resize}, {},
     Slicing::kResize},
    {"Upsample", {2, 1, "height_scale mode scales width_scale"}, {Resize}, {}, Slicing::kResize},
    {"CenterCropPad", {2, 1, "axes"}, {CenterCropPad}},
    {"GridSample ms.GridSample", {2, 1, "align_corners mode padding_mode"}, {GridSample}},
    {"AffineGrid", {2, 1, "align_corners"}, {AffineGrid}},
    {"RoiAlign",
     {3, 1, "coordinate_transformation_mode mode output_height output_width sampling_ratio "
      "spatial_scale"}, {RoiAlign}},
    {"MaxRoiPool", {2, 1, "pooled_shape spatial_scale"}, {MaxRoiPool}},
    {"ms.CropAndResize", {4, 1, "extrapolation_value mode"}, {CropAndResize}},
    {"Col2Im", {3, 1, "dilations pads strides"}, {Col2Im}},
};
// clang-format on

}  // namespace

std::span<const Operator> WindowOperators() { return kWindowOperators; }

}  // namespace onnx_memopt
