// Operators that join tensors, or take parts of them.
#include <limits>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/model/ops/folding/folding.h"
#include "onnx_memopt/model/ops/table/table.h"

namespace onnx_memopt {
namespace {

using enum Relation;

// Joins the inputs first, first + step, and so on.
void ConcatSlots(Op& op, size_t first, size_t step) {
  // ONNX Runtime lets an empty input differ in its other dimensions.
  size_t model = first;
  while (model + step < op.inputs() && Product(op.Shape(model)) == 0) model += step;
  Dims dims = op.Shape(model, 1);
  const size_t axis = Axis(op.node.Int("axis", 1), dims.size());
  const bool all_empty = model + step >= op.inputs() && Product(dims) == 0;
  Expr total = 0;
  for (size_t slot = first; slot < op.inputs(); slot += step) {
    const Dims& part = op.Shape(slot);
    const bool empty = std::ranges::find(part, Expr(0)) != part.end();
    if (empty && part.size() != dims.size()) continue;
    if (part.size() != dims.size()) Fail("its inputs differ in rank");
    total = total + part[axis];
    if (total.Complexity() > kMaxComplexity) total = op.Unknown(total.UpperBound());
    for (size_t i = 0; i < dims.size(); ++i) {
      if (i == axis || dims[i] == part[i] || (empty && !all_empty)) continue;
      dims[i] =
          empty ? op.Either(dims[i], part[i]) : op.Same(dims[i], part[i], "the shapes differ");
    }
  }
  dims[axis] = total;
  op.Set(std::move(dims));
}

void Concat(Op& op) { ConcatSlots(op, 0, 1); }
void QLinearConcat(Op& op) { ConcatSlots(op, 2, 3); }

template <typename T, typename ValuesOf>
std::vector<T> Interleaved(Op& op, size_t rows, const ValuesOf& values_of) {
  std::vector<T> joined;
  joined.reserve(op.Out().ElementCount().Number());
  for (size_t row = 0; row < rows; ++row) {
    for (size_t slot = 0; slot < op.inputs(); ++slot) {
      const std::vector<T>& part = values_of(op.In(slot));
      const auto length = static_cast<ptrdiff_t>(part.size() / rows);
      joined.insert(joined.end(), part.begin() + row * length, part.begin() + (row + 1) * length);
    }
  }
  return joined;
}

void FoldConcat(Op& op) {
  const DimSpan dims = op.Out().dims.value();
  Expr count = 0;
  for (size_t slot = 0; slot < op.inputs(); ++slot) {
    if (op.Type(slot) != op.Type(0) || !Foldable(op, slot)) return;
    count = count + op.In(slot).ElementCount();
  }
  if (count != Product(dims)) return;
  const size_t axis = Axis(op.node.Int("axis", 1), dims.size());
  const size_t rows = count == 0 ? 0 : Product(dims.first(axis)).Number();
  if (IsReal(op.Type(0))) {
    SetReals(op.Out(),
             Interleaved<Real>(op, rows, [](const ValueShape& in) -> auto& { return *in.reals; }));
  } else {
    op.Out().elements = Interleaved<Expr>(
        op, rows, [](const ValueShape& in) -> auto& { return in.elements.value(); });
  }
}

std::vector<Expr> SplitSizes(Op& op, const Expr& whole) {
  const auto parts = static_cast<int64_t>(op.outputs());
  std::vector<Expr> sizes = op.InputOrAttribute(1, "split");
  if (sizes.empty()) {
    const bool may_be_uneven = op.node.opset >= 18;
    sizes.assign(parts, may_be_uneven ? CeilDiv(whole, parts)
                                      : op.Divide(whole, parts, "the axis does not split evenly"));
    sizes.back() = Max(whole - sizes[0] * (parts - 1), 0);
    return sizes;
  }
  if (std::ssize(sizes) != parts) Fail("it has {} sizes for {} outputs", sizes.size(), parts);
  Expr total = 0;
  for (Expr& size : sizes) {
    if (total.Complexity() <= kMaxComplexity) total = total + size;
    if (!size.IsNumber()) size = Min(Max(size, 0), whole);
  }
  if (total.Complexity() <= kMaxComplexity)
    op.Require(total, kEqual, whole, "the sizes do not add up to the axis");
  return sizes;
}

void Split(Op& op) {
  for (size_t slot = 0; slot < op.outputs(); ++slot) op.Out(slot).type = op.Type(0);
  const Dims& input = op.Shape(0, 1);
  const size_t axis = Axis(op.node.Int("axis", 0), input.size());
  const std::vector<Expr> sizes = SplitSizes(op, input[axis]);
  const bool folds = (op.In(0).elements || op.In(0).reals) && AllNumbers(sizes);
  int64_t start = 0;
  for (size_t slot = 0; slot < sizes.size(); ++slot) {
    Dims& dims = op.Out(slot).dims.emplace(input);
    dims[axis] = sizes[slot];
    if (!folds || sizes[slot].Number() < 0 || sizes[slot].Number() > input[axis].Number() - start)
      continue;
    const Numbers strides = StridesOf(input);
    PickElements(op, 0, Walk(dims, strides, start * strides[axis]), slot);
    start += sizes[slot].Number();
  }
}

struct Cut {
  size_t axis = 0;
  Expr first;
  Expr length;
  int64_t step = 1;
};

// A Slice index as a position in [low, high]; nothing if its sign is unknown.
std::optional<Expr> Position(const Expr& index, const Expr& dim, const Expr& low,
                             const Expr& high) {
  // Exporters write "to the end" as the largest 32-bit or 64-bit number. It is no useful bound.
  constexpr int64_t kFar = std::numeric_limits<int32_t>::max();
  if (index.IsNumber() && !dim.IsNumber()) {
    if (index.Number() >= kFar && !dim.UpperBound()) return high;
    if (index.Number() <= -kFar && !dim.UpperBound()) return low;
  }
  if (ProvenAtMost(0, index)) return Min(index, high);
  if (!ProvenLess(index, 0)) return std::nullopt;
  return ProvenLess(index, 0 - dim) ? low : Max(index + dim, low);
}

Cut CutAxis(Op& op, size_t axis, const Expr& start, const Expr& end, const Expr& step) {
  const Expr& dim = op.Shape(0)[axis];
  if (step == 0) Fail("a step is zero");
  if (!step.IsNumber()) return {axis, op.Unknown(), op.Unknown(dim)};
  const int64_t stride = std::max(step.Number(), -Interval::kNoHigh);
  const bool forward = stride > 0;
  const Expr last = forward ? dim : dim - 1;
  const std::optional<Expr> first = Position(start, dim, 0, last);
  const std::optional<Expr> stop = Position(end, dim, forward ? 0 : -1, last);
  if (!first || !stop) {
    Expr most = dim;
    if (forward && first) most = dim - *first;
    if (forward && stop) most = *stop;
    // x[i:i+k] has at most k elements, wherever i is.
    if (forward && !first && !stop && ProvenAtMost(start, end)) most = Min(dim, end - start);
    return {axis, op.Unknown(), op.Unknown(CeilDiv(most, std::abs(stride)))};
  }
  Expr length =
      Min(CeilDiv(Max(forward ? *stop - *first : *first - *stop, 0), std::abs(stride)), dim);
  // Going backwards, ONNX Runtime reads the largest numbers as "to the beginning".
  if (!forward && (end == Interval::kNoHigh || end == std::numeric_limits<int32_t>::max())) {
    length = op.Either(length, CeilDiv(Min(*first + 1, dim), -stride));
  }
  return {axis, *first, length, stride};
}

// Nothing if only a run can tell which axes are cut.
std::optional<std::vector<Cut>> Cuts(Op& op) {
  const size_t rank = op.Shape(0).size();
  const std::vector<Expr> starts = op.InputOrAttribute(1, "starts");
  const std::vector<Expr> ends = op.InputOrAttribute(2, "ends");
  const std::vector<Expr> axes = op.InputOrAttribute(3, "axes");
  const std::vector<Expr> steps = op.Has(4) ? op.Elements(4) : std::vector<Expr>();
  if (!AllNumbers(axes)) return std::nullopt;
  if (ends.size() != starts.size() || (!axes.empty() && axes.size() != starts.size()) ||
      (!steps.empty() && steps.size() != starts.size())) {
    Fail("its starts, ends, axes and steps differ in length");
  }
  std::vector<Cut> cuts;
  for (size_t i = 0; i < starts.size(); ++i) {
    const size_t axis = Axis(axes.empty() ? static_cast<int64_t>(i) : axes[i].Number(), rank);
    if (std::ranges::count(cuts, axis, &Cut::axis) > 0) Fail("it names an axis twice");
    cuts.push_back(CutAxis(op, axis, starts[i], ends[i], steps.empty() ? 1 : steps[i]));
  }
  return cuts;
}

void PickSlice(Op& op, const std::vector<Cut>& cuts) {
  Numbers strides = StridesOf(op.Shape(0));
  int64_t start = 0;
  for (const Cut& cut : cuts) {
    if (!cut.first.IsNumber() || !cut.length.IsNumber()) return;
    start += cut.first.Number() * strides[cut.axis];
    strides[cut.axis] *= cut.length.Number() > 1 ? cut.step : 0;
  }
  PickElements(op, 0, Walk(op.Out().dims.value(), strides, start));
}

void Slice(Op& op) {
  Dims dims = op.Shape(0);
  const std::optional<std::vector<Cut>> cuts = Cuts(op);
  if (cuts) {
    for (const Cut& cut : *cuts) dims[cut.axis] = cut.length;
  } else {
    for (Expr& dim : dims) dim = op.Unknown(dim);
  }
  op.Set(std::move(dims));
  if (cuts && Foldable(op, 0)) PickSlice(op, *cuts);
}

Dims GatheredShape(DimSpan data, DimSpan indices, size_t axis) {
  Dims dims = Joined(data.first(axis), indices);
  dims.insert(dims.end(), data.begin() + static_cast<ptrdiff_t>(axis) + 1, data.end());
  return dims;
}

void Gather(Op& op) {
  const Dims& data = op.Shape(0, 1);
  const size_t axis = Axis(op.node.Int("axis", 0), data.size());
  // The indices may make the output a view, so a plan must record a default that they come from.
  if (!ProvenLess(1, Product(DimSpan(data).first(axis)))) op.Ints(1);
  op.Set(GatheredShape(data, op.Shape(1), axis));
}

void FoldGather(Op& op) {
  if (!op.In(1).elements || !AllNumbers(*op.In(1).elements) || !Foldable(op, 0)) return;
  const DimSpan data = op.Shape(0);
  if (Product(data) == 0) return;
  const size_t axis = Axis(op.node.Int("axis", 0), data.size());
  const int64_t rows = Product(data.first(axis)).Number();
  const int64_t extent = data[axis].Number();
  const int64_t run = Product(data.subspan(axis + 1)).Number();
  Numbers places;
  for (int64_t row = 0; row < rows; ++row) {
    for (const Expr& given : *op.In(1).elements) {
      if (given.Number() < -extent || given.Number() >= extent) return;
      const int64_t index = given.Number() + (given.Number() < 0 ? extent : 0);
      for (int64_t i = 0; i < run; ++i) places.push_back((row * extent + index) * run + i);
    }
  }
  PickElements(op, 0, places);
}

void GatherElements(Op& op) { op.SetLike(0, op.Type(0), 1); }

void GatherNd(Op& op) {
  const DimSpan data = op.Shape(0, 1);
  const DimSpan indices = op.Shape(1, 1);
  if (!indices.back().IsNumber()) throw NotKnown();
  const int64_t consumed = (indices.back() + op.node.Int("batch_dims", 0)).Number();
  if (consumed < 0 || consumed > std::ssize(data)) Fail("its indices are longer than the rank");
  op.Set(Joined(indices.first(indices.size() - 1), data.subspan(consumed)));
}

void GatherBlockQuantized(Op& op) {
  const Dims& data = op.Shape(0, 1);
  Dims dims = GatheredShape(data, op.Shape(1), Axis(op.node.Int("gather_axis", 0), data.size()));
  // Bytes hold several values each, along the last axis.
  if (op.Type(0) == ElementType::kUint8 && !dims.empty()) {
    dims.back() = dims.back() * op.Divide(8, op.Positive("bits", 4), "the bits of a value");
  }
  op.Set(std::move(dims));
}

void Pad(Op& op) {
  Dims dims = op.Shape(0);
  const std::vector<Expr> pads =
      op.InputOrAttribute(1, op.node.Attribute("paddings") ? "paddings" : "pads");
  const std::vector<Expr> axes = op.Has(3) ? op.Elements(3) : std::vector<Expr>();
  const size_t count = op.Has(3) ? axes.size() : dims.size();
  if (pads.size() != 2 * count) Fail("it has {} pads for {} axes", pads.size(), count);
  if (!AllNumbers(axes)) {
    Expr most = 0;
    for (size_t i = 0; i < count; ++i) most = Max(most, pads[i] + pads[i + count]);
    for (Expr& dim : dims) dim = op.Unknown(dim + most);
  }
  for (size_t i = 0; i < count && AllNumbers(axes); ++i) {
    Expr& dim = dims[op.Has(3) ? Axis(axes[i].Number(), dims.size()) : i];
    dim = dim + pads[i] + pads[i + count];
    op.Require(0, kAtMost, dim, "it removes more than there is");
    dim = Max(dim, 0);
  }
  op.Set(std::move(dims));
}

// `border` is left, top, right and bottom. `scale` is the height and the width to keep.
void Crop(Op& op) {
  Dims dims = op.Shape(0, 4, 4);
  const std::span<const int64_t> border = op.node.Ints("border");
  const std::span<const int64_t> scale = op.node.Ints("scale");
  if (border.size() != 4) Fail("its border needs 4 numbers");
  if (!scale.empty() && scale.size() != 2) Fail("its scale needs 2 numbers");
  for (const size_t i : {0, 1}) {
    dims[2 + i] = scale.empty() ? dims[2 + i] - border[1 - i] - border[3 - i] : scale[i];
  }
  op.Set(std::move(dims));
}

// clang-format off
constexpr Operator kIndexingOperators[] = {
    {"Concat", {kAny, 1, "axis"}, {Concat, FoldConcat}, {.joins_inputs = true}, Slicing::kConcat},
    {"ms.QLinearConcat", {kAny, 1, "axis"}, {QLinearConcat, nullptr, 2}, {},
     Slicing::kQuantizedConcat},
    {"Split", {2, kAny, "axis num_outputs split"}, {Split}, {.view = views::Split},
     Slicing::kSplit},
    {"Slice", {5, 1, "axes ends starts"}, {Slice}, {.view = views::Slice}, Slicing::kSlice},
    {"DynamicSlice", {4, 1}, {Slice}},
    {"Gather", {2, 1, "axis"}, {Gather, FoldGather}, {.view = views::Gather}, Slicing::kGather},
    {"GatherElements", {2, 1, "axis"}, {GatherElements, FoldIndexedRead}},
    {"GatherND", {2, 1, "batch_dims"}, {GatherNd, FoldIndexedRead}},
    {"ms.GatherND", {2, 1}, {GatherNd, FoldIndexedRead}},
    {"ms.GatherBlockQuantized", {4, 1, "bits block_size gather_axis quantize_axis"},
     {GatherBlockQuantized, nullptr, 2}},
    {"Crop", {1, 1, "border scale"}, {Crop}},
    {"Pad", {4, 1, "mode paddings pads value"}, {Pad, FoldPad}, {.view = views::IfNoPadding},
     Slicing::kPad},
    {"ms.Pad", {3, 1, "mode"}, {Pad, FoldPad}},
};
// clang-format on

}  // namespace

std::span<const Operator> IndexingOperators() { return kIndexingOperators; }

}  // namespace onnx_memopt
