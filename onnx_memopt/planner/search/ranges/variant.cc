#include "onnx_memopt/planner/search/ranges/variant.h"

#include <algorithm>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/model/shapes/ranged_sizes.h"

namespace onnx_memopt::ranges {
namespace {

constexpr size_t kMaxDimensionsCombined = 3;

bool Holds(const Space& space, const Condition& condition, const Point& point) {
  const std::vector<int64_t> symbols = space.SymbolsAt(point);
  return std::ranges::all_of(condition, [&](const auto& entry) {
    return point[entry.first] == entry.second.Evaluate(symbols);
  });
}

// With `linked`, each dimension equals the first of those that it is linked to.
Condition ConditionOf(const Space& space, bool linked, const std::set<size_t>& ones) {
  Condition condition;
  for (size_t i = 0; i < space.linked_to.size(); ++i) {
    const size_t like = linked ? space.linked_to[i] : i;
    if (ones.contains(like) || like != i) {
      condition[static_cast<int32_t>(i)] =
          ones.contains(like) ? 1 : space.shapes.ranged.free[like].value;
    }
  }
  return condition;
}

}  // namespace

std::vector<Condition> PromisingConditions(const Space& space) {
  std::vector<size_t> may_be_one;
  for (size_t i = 0; i < space.linked_to.size(); ++i) {
    if (space.linked_to[i] == i && space.shapes.ranged.free[i].range.Contains(1))
      may_be_one.push_back(i);
  }
  std::vector<std::set<size_t>> choices = {{}};
  for (const size_t dim : may_be_one) {
    const size_t extended = may_be_one.size() <= kMaxDimensionsCombined ? choices.size() : 1;
    for (size_t i = 0; i < extended; ++i) choices.emplace_back(choices[i]).insert(dim);
  }
  std::ranges::stable_sort(choices, {}, &std::set<size_t>::size);
  std::vector<Condition> conditions;
  for (const std::set<size_t>& ones : choices) {
    for (const bool linked : {false, true}) {
      Condition condition = ConditionOf(space, linked, ones);
      const auto holds = [&](const Point& probe) { return Holds(space, condition, probe); };
      if (std::ranges::count(conditions, condition) == 0 &&
          std::ranges::any_of(space.probes, holds)) {
        conditions.push_back(std::move(condition));
      }
    }
  }
  return conditions;
}

Variant::Variant(const Model& model, const Space& space, const DataflowOptions& options,
                 Condition condition)
    : space_(space), condition_(std::move(condition)) {
  std::vector<Expr> values = Collect(space.shapes.ranged.free, &FreeDimension::value);
  for (const auto& [dim, value] : condition_) values[dim] = value;
  symbolic_ = BuildSymbolicDataflow(
      model, space.shapes, options,
      condition_.empty() ? std::vector<Expr>() : SymbolsFor(space.shapes, values));
}

bool Variant::HoldsAt(const Point& point) const { return Holds(space_, condition_, point); }

Dataflow Variant::At(const Sample& sample, const std::set<NodeId>& barred) const {
  Dataflow dataflow = symbolic_.dataflow;
  const auto is_usable = [&](const Expr& shift) {
    return !sample.constant_shifts || shift.IsNumber();
  };
  for (const ValueId id : symbolic_.sizes.ids()) {
    Tensor& tensor = dataflow.tensors[id];
    if (!symbolic_.sizes[id] || symbolic_.sizes[id]->IsNumber()) continue;
    tensor.bytes = std::max<int64_t>(sample.bytes(SizeOf(id)), 1);
    tensor.padded = AlignUp(tensor.bytes, dataflow.alignment);
  }
  for (const ValueId id : symbolic_.sizes.ids()) {
    Tensor& tensor = dataflow.tensors[id];
    if (!tensor.window_of || SizeOf(id) == SizeOf(tensor.window_of)) continue;
    const Expr& shift = WindowShift(id);
    const bool allowed = is_usable(shift) && !barred.contains(tensor.producer);
    if (allowed) tensor.window_shift = shift.IsNumber() ? shift.Number() : sample.bytes(shift);
    // One that merely happens to fill its source would pass for a whole view.
    if (!allowed || tensor.bytes == dataflow[tensor.window_of].bytes ||
        tensor.window_shift + tensor.bytes > dataflow[tensor.window_of].bytes) {
      tensor.window_of = {};
    }
  }
  for (const NodeId node : barred) dataflow.operations[node].results = nullptr;
  for (const auto& [node, offsets] : symbolic_.part_starts) {
    int64_t offset = 0;
    for (size_t i = 0; i < offsets.size(); ++i) {
      ConcatPart& part = dataflow.operations[node].parts[i];
      part.offset = offset;
      offset += part.bytes = dataflow[part.operand].bytes;
      part.placeable = part.placeable && is_usable(offsets[i]) && !barred.contains(node);
    }
  }
  return dataflow;
}

}  // namespace onnx_memopt::ranges
