#include "onnx_memopt/planner/graph/growing_state.h"

#include <algorithm>
#include <optional>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/uses.h"
#include "onnx_memopt/model/ops/operator.h"
#include "onnx_memopt/model/ops/views.h"
#include "onnx_memopt/model/shapes/declared.h"
#include "onnx_memopt/model/shapes/ranged_sizes.h"

namespace onnx_memopt {
namespace {

// The two differ in one axis alone, and the model leaves that axis open.
bool DiffersInOneOpenAxis(const Model& model, const Shapes& shapes, StatePair pair) {
  const ValueShape& current = shapes[pair.current];
  const ValueShape& next = shapes[pair.next];
  const DeclaredType declared = ReadDeclared(model[pair.current].declared);
  if (!current.dims || !next.dims || !declared.dims || !next.bytes ||
      current.bytes.value_or(0) == 0 || current.type != next.type ||
      current.dims->size() != next.dims->size() || declared.dims->size() != next.dims->size())
    return false;
  int differences = 0;
  for (size_t axis = 0; axis < next.dims->size(); ++axis) {
    if ((*current.dims)[axis] == (*next.dims)[axis]) continue;
    if ((*declared.dims)[axis].number >= 0) return false;
    ++differences;
  }
  return differences == 1;
}

bool StartsItsNextValue(const Model& model, const Shapes& shapes, StatePair pair) {
  for (NodeId id = model[pair.next].producer; id; id = model[model[id].inputs[0]].producer) {
    const Node& node = model[id];
    const Aliasing aliasing = AliasingOf(node);
    if (aliasing.joins_inputs) {
      const std::optional<Dims>& dims = shapes[node.Output(0)].dims;
      return node.Input(0) == pair.current && dims &&
             views::HasOnlyOnesBefore(*dims, node.Int("axis", 1));
    }
    if (aliasing.view != views::Always || !node.Input(0)) break;
  }
  return false;
}

// ONNX Runtime shares the buffers of keys and values together or not at all, and no other node
// would find the rows where they then lie.
bool CanShareBuffers(const Node& node, std::span<const StatePair> state,
                     const IdVector<ValueId, int32_t>& reads) {
  const auto is_private_state = [&](size_t slot) {
    return std::ranges::any_of(state, [&](StatePair pair) {
      return pair.current == node.Input(slot + 2) && pair.next == node.Output(slot) &&
             reads[pair.current] == 1 && reads[pair.next] == 0;
    });
  };
  return node.domain == kMicrosoftDomain && node.op_type == "GroupQueryAttention" &&
         node.Int("sliding_window_cache", 0) == 0 && is_private_state(1) && is_private_state(2);
}

int64_t CapacityFor(const Model& model, const Shapes& shapes, const SizeBounds& bounds,
                    ValueId value) {
  const std::optional<Expr> size = BytesOver(shapes[value], shapes.ranged.symbols());
  if (shapes.ranged.free.empty() || !size) return shapes[value].bytes.value();
  for (const int64_t symbol : size->Symbols()) {
    const FreeDimension& dim = shapes.ranged.free[symbol];
    if (!dim.range.open) continue;
    throw StateNeedsEnd(Compose("{}: the state {} needs a largest size; end the range, as in "
                                "{}, or give the memory that it must fit in",
                                model.name(), Quoted(model[value].name),
                                Option("--dim", {RangeEntry(dim.name, dim.range.low, "N")})),
                        dim.name);
  }
  return bounds.Most(*size);
}

}  // namespace

std::vector<Growth> FindGrowth(const Model& model, const Shapes& shapes,
                               std::span<const StatePair> state) {
  std::vector<Growth> found;
  for (const StatePair pair : state) {
    if (model[pair.next].producer && DiffersInOneOpenAxis(model, shapes, pair) &&
        !StartsItsNextValue(model, shapes, pair))
      found.push_back({pair});
  }
  if (found.empty()) return found;
  const IdVector<ValueId, int32_t> reads =
      CountOperands(model, [](const Node& node) { return !node.Is("Shape"); });
  std::map<std::string, int64_t> ends;
  for (const FreeDimension& dim : shapes.ranged.free) ends[dim.name] = dim.range.high;
  const SizeBounds bounds(shapes, ends);
  for (auto& [pair, kind, capacity] : found) {
    capacity = std::max(CapacityFor(model, shapes, bounds, pair.current),
                        CapacityFor(model, shapes, bounds, pair.next));
    const Node& node = model[model[pair.next].producer];
    if (Recognize(node) == nullptr || BitsOf(shapes[pair.next].type) % 8 != 0 ||
        !IsDecided(shapes[pair.next], shapes.ranged.symbols()))
      continue;
    if (CanShareBuffers(node, state, reads)) kind = GrowthKind::kSharedBuffer;
    if (node.Is("Concat") && node.inputs[0] == pair.current &&
        std::ranges::count(node.inputs, pair.current) == 1)
      kind = GrowthKind::kSpread;
  }
  return found;
}

}  // namespace onnx_memopt
