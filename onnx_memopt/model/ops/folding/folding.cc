#include "onnx_memopt/model/ops/folding/folding.h"

#include "onnx_memopt/model/shapes/sweep.h"

namespace onnx_memopt {
namespace {

template <typename T>
std::vector<T> Picked(const std::vector<T>& from, std::span<const int64_t> places) {
  return Collect(places, [&](int64_t place) { return from[place]; });
}

}  // namespace

bool Foldable(Op& op, size_t slot) {
  return op.In(slot).reals || op.sweep.NameElements(op.node.inputs[slot], kMaxUnknownElements);
}

bool Fits(const Expr& value, ElementType type) {
  if (type == ElementType::kInt64) return true;
  const Interval is = value.Range();
  const Interval may = RangeOf(type);
  const bool wide = type == ElementType::kInt32 && !value.IsNumber();
  return (is.low >= may.low || (wide && is.low == Interval::kNoLow)) &&
         (is.high <= may.high || (wide && is.high == Interval::kNoHigh));
}

int64_t ExactLimit(ElementType type) {
  if (type == ElementType::kDouble) return int64_t{1} << 53;
  return type == ElementType::kFloat ? 1 << 24 : 1 << 8;
}

Numbers StridesOf(DimSpan exact_dims) {
  const bool empty = std::ranges::find(exact_dims, Expr(0)) != exact_dims.end();
  Numbers strides(exact_dims.size(), empty ? 0 : 1);
  for (size_t axis = exact_dims.size(); axis-- > 1;) {
    strides[axis - 1] = strides[axis] * exact_dims[axis].Number();
  }
  return strides;
}

Numbers Walk(DimSpan exact_dims, std::span<const int64_t> strides, int64_t start) {
  Numbers places(Product(exact_dims).Number(), start);
  for (size_t i = 1; i < places.size(); ++i) {
    auto rest = static_cast<int64_t>(i);
    for (size_t axis = exact_dims.size(); axis-- > 0;) {
      places[i] += rest % exact_dims[axis].Number() * strides[axis];
      rest /= exact_dims[axis].Number();
    }
  }
  return places;
}

Numbers BroadcastPlaces(DimSpan from, DimSpan to) {
  Numbers strides = StridesOf(from);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), to.size() - from.size(), 0);
  return Walk(to, strides);
}

void PickElements(Op& op, size_t input, std::span<const int64_t> places, size_t output) {
  const ValueShape& from = op.In(input);
  if (from.elements) op.Out(output).elements = Picked(*from.elements, places);
  if (from.reals) SetReals(op.Out(output), Picked(*from.reals, places));
}

void FoldCopy(Op& op) {
  if (!Foldable(op, 0)) return;
  op.Out().elements = op.In(0).elements;
  op.Out().reals = op.In(0).reals;
}

}  // namespace onnx_memopt
