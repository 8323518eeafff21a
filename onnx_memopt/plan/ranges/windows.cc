#include "onnx_memopt/plan/ranges/windows.h"

#include <algorithm>

#include "onnx_memopt/shapes/dims.h"

namespace onnx_memopt::ranges {
namespace {

// A list from the input in `slot`, or else from an attribute. Nothing if only a run can tell.
std::optional<Dims> ListOf(const Node& node, size_t slot, std::string_view attribute,
                           const Shapes& shapes) {
  if (node.Input(slot)) return shapes[node.Input(slot)].elements;
  return Dims(node.Ints(attribute).begin(), node.Ints(attribute).end());
}

size_t FromStart(int64_t axis, const Dims& dims) {
  return axis < 0 ? axis + std::ssize(dims) : axis;
}

// The bytes before `index` along an axis, if it needs no clamping at any binding.
std::optional<Expr> BytesBefore(const ValueShape& shape, size_t axis, const Expr& index) {
  const Expr& extent = shape.dims->at(axis);
  const Expr row = ProvenLess(index, 0) ? index + extent : index;
  if (!ProvenAtMost(0, row) || (row != 0 && !ProvenLess(row, extent))) return std::nullopt;
  if (!ProvenLess(index, 0) && !ProvenAtMost(0, index)) return std::nullopt;
  return row * Product(DimSpan(*shape.dims).subspan(axis + 1)) * (BitsOf(shape.type) / 8);
}

std::optional<Expr> SliceShift(const Node& node, const Shapes& shapes) {
  const ValueShape& whole = shapes[node.Input(0)];
  const Dims& part = *shapes[node.Output(0)].dims;
  const auto starts = ListOf(node, 1, "starts", shapes);
  const auto axes = ListOf(node, 3, "axes", shapes);
  const auto steps = ListOf(node, 4, "steps", shapes);
  if (!starts || !axes || !steps || !AllNumbers(*axes)) return std::nullopt;
  Expr shift;
  for (size_t i = 0; i < starts->size(); ++i) {
    const size_t axis = axes->empty() ? i : FromStart(axes->at(i).Number(), part);
    const std::optional<Expr> before = BytesBefore(whole, axis, (*starts)[i]);
    if (!before || (!steps->empty() && steps->at(i) != 1 && part[axis] != 1)) return std::nullopt;
    if (part[axis] != whole.dims->at(axis) &&
        !HasOnlyOnesBefore(part, static_cast<int64_t>(axis))) {
      return std::nullopt;
    }
    shift = shift + *before;
  }
  return shift;
}

std::optional<Expr> GatherShift(const Node& node, const Shapes& shapes) {
  const ValueShape& whole = shapes[node.Input(0)];
  const int64_t axis = node.Int("axis", 0);
  const auto indices = ListOf(node, 1, "", shapes);
  if (!indices || indices->size() != 1 || !AllNumbers(*indices) ||
      !HasOnlyOnesBefore(*whole.dims, axis) ||
      !ProvenLess(0, whole.dims->at(FromStart(axis, *whole.dims)))) {
    return std::nullopt;
  }
  return BytesBefore(whole, FromStart(axis, *whole.dims), indices->front());
}

bool KeepsTheOrderOfLongAxes(const Node& node, const Dims& dims) {
  const std::span<const int64_t> perm = node.Ints("perm");
  int64_t previous = -1;
  for (int64_t i = 0; i < std::ssize(dims); ++i) {
    const int64_t axis = perm.empty() ? std::ssize(dims) - 1 - i : perm[i];
    if (axis < 0 || (dims.at(axis) != 1 && std::exchange(previous, axis) > axis)) return false;
  }
  return true;
}

}  // namespace

bool HasOnlyOnesBefore(const Dims& dims, int64_t axis) {
  const size_t count = FromStart(axis, dims);
  return count < dims.size() &&
         std::ranges::all_of(DimSpan(dims).first(count), [](const Expr& dim) { return dim == 1; });
}

std::optional<Expr> ProvenWindowShift(const Node& node, WindowRule rule, const Shapes& shapes,
                                      const Expr& earlier_bytes) {
  const ValueShape& in = shapes[node.Input(0)];
  const auto only_if = [](bool holds, const Expr& shift) {
    return holds ? std::optional(shift) : std::nullopt;
  };
  switch (rule) {
    case WindowRule::kIfSameType:
      return only_if(in.type == shapes[node.Output(0)].type, 0);
    case WindowRule::kTranspose:
      return only_if(KeepsTheOrderOfLongAxes(node, *in.dims), 0);
    case WindowRule::kSplit:
      return only_if(HasOnlyOnesBefore(*in.dims, node.Int("axis", 0)), earlier_bytes);
    case WindowRule::kSlice:
      return SliceShift(node, shapes);
    case WindowRule::kGather:
      return GatherShift(node, shapes);
    default:
      return std::nullopt;
  }
}

}  // namespace onnx_memopt::ranges
