#include "onnx_memopt/plan/ranges/store.h"

#include <algorithm>
#include <set>

#include "onnx_memopt/shapes/ranged_sizes.h"
#include "onnx_memopt/verify/plan_index.h"

namespace onnx_memopt::ranges {
namespace {

class RangesWriter {
 public:
  RangesWriter(const Model& model, const Space& space, const ExpressionTable& drafts,
               const Plan& plan)
      : model_(model),
        space_(space),
        drafts_(drafts),
        table_(space.shapes.ranged),
        values_(plan.tensors.size()),
        positions_(model.values().size()) {
    const PlanIndex index = IndexPlan(model, plan);
    for (const ValueId value : model.values().ids()) {
      if (index[value] == nullptr) continue;
      positions_[value] = static_cast<int32_t>(index[value] - plan.tensors.data());
      values_[positions_[value]] = value;
    }
  }

  Ranges Write(std::span<const Candidate> layouts) && {
    Ranges ranges;
    const Shapes& shapes = space_.shapes;
    for (const FreeDimension& dimension : shapes.ranged.free)
      ranges.dims.push_back({dimension.name, dimension.range});
    for (const auto& [name, value] : shapes.ranged.related) {
      ranges.related.push_back({name, shapes.assumptions.relations.at(name), table_.Add(value)});
      const auto range = shapes.assumptions.ranges.find(name);
      if (range != shapes.assumptions.ranges.end()) ranges.related.back().range = range->second;
    }
    ranges.valid = Conditions();
    for (const ValueId value : values_)
      ranges.sizes.push_back(table_.Add(space_.sizes[value].value()));
    for (const Candidate& candidate : layouts) ranges.layouts.push_back(WriteLayout(candidate));
    ranges.expressions = table_.stored();
    return ranges;
  }

 private:
  // In the order of their nodes, so that a refusal names the first cause.
  std::vector<ValidityCondition> Conditions() {
    std::multimap<NodeId, ValidityCondition> by_node;
    for (const auto& [zero, requirement] : space_.shapes.ranged.requirements) {
      by_node.emplace(requirement.node,
                      ValidityCondition{table_.Add(zero), Describe(model_, requirement)});
    }
    std::vector<ValidityCondition> conditions;
    for (auto& [node, condition] : by_node) conditions.push_back(std::move(condition));
    return conditions;
  }

  RangedLayout WriteLayout(const Candidate& candidate) {
    const Draft& draft = candidate.draft;
    const Aliases& aliases = draft.layout.aliases;
    RangedLayout layout{.storages = static_cast<int32_t>(draft.layout.storages->sizes.size()),
                        .below = candidate.relation.below};
    for (const auto& [dim, value] : draft.variant->condition())
      layout.when.push_back({dim, table_.Add(value)});
    for (const auto [block, start, end] : candidate.relation.spans) {
      layout.spans.push_back({block, table_.Add(drafts_[start]), table_.Add(drafts_[end])});
    }
    std::optional<RangedTensor> empty;
    for (const ValueId value : values_) {
      const Alias& alias = aliases[value];
      if (alias.group < 0 && !empty) empty = AddPlaceForEmptyTensors(layout);
      layout.tensors.push_back(
          alias.group < 0
              ? *empty
              : RangedTensor{candidate.relation.span_of_piece[draft.blocks.piece_of[value]],
                             table_.Add(drafts_[draft.blocks.shifts[value]]),
                             draft.layout.storages->of_group[alias.group], alias.reuse,
                             alias.of ? positions_[alias.of] : 0});
    }
    for (const NodeId node : aliases.idle_nodes) layout.skipped_nodes.push_back(model_[node].index);
    return layout;
  }

  RangedTensor AddPlaceForEmptyTensors(RangedLayout& layout) {
    const Formula zero = table_.Add(0);
    layout.spans.push_back({static_cast<int32_t>(BlockCount(layout)), zero, zero});
    layout.storages = std::max(layout.storages, 1);
    return {static_cast<int32_t>(layout.spans.size()) - 1, zero};
  }

  const Model& model_;
  const Space& space_;
  const ExpressionTable& drafts_;
  ExpressionTable table_;  // Without what only the rejected layouts used.
  std::vector<ValueId> values_;
  IdVector<ValueId, int32_t> positions_;
};

}  // namespace

void StoreRanges(const Model& model, const Space& space, const ExpressionTable& table,
                 std::span<const Candidate> layouts, Plan& plan) {
  // As a stored plan is read back.
  std::ranges::stable_partition(plan.tensors, std::logical_not(), &PlannedTensor::training);
  plan.ranges = RangesWriter(model, space, table, plan).Write(layouts);
  std::set<std::string_view> inplace_ops;
  for (const Candidate& candidate : layouts) {
    plan.required.Add(candidate.draft.layout.aliases.kinds);
    for (const NodeId node : candidate.draft.layout.aliases.inplace_nodes)
      inplace_ops.insert(model[node].op_type);
  }
  plan.inplace_ops.assign(inplace_ops.begin(), inplace_ops.end());
}

}  // namespace onnx_memopt::ranges
