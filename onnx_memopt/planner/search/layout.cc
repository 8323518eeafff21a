#include "onnx_memopt/planner/search/layout.h"

#include <algorithm>
#include <numeric>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/planner/pack/first_fit.h"

namespace onnx_memopt {

void Layout::Offer(const std::vector<int64_t>& buffer_offsets) {
  const std::vector<pack::Buffer>& buffers = interference.arena.buffers;
  int64_t height = 0;
  for (size_t i = 0; i < buffers.size(); ++i)
    height = std::max(height, buffer_offsets[i] + buffers[i].size);
  if (arena && *arena <= height) return;
  arena = height;
  group_offsets.clear();
  for (const Footprint& group : interference.groups) {
    group_offsets.push_back(buffer_offsets[group.first_buffer] -
                            buffers[group.first_buffer].offset_in_group);
  }
}

void Layout::OfferStoragesEndToEnd() {
  if (arena && *arena <= storages->Total()) return;
  arena = storages->Total();
  std::vector<int64_t> starts(storages->sizes.size());
  std::exclusive_scan(storages->sizes.begin(), storages->sizes.end(), starts.begin(), int64_t{0});
  group_offsets.clear();
  for (const int32_t storage : storages->of_group) group_offsets.push_back(starts[storage]);
}

AliasChoice LayoutBasis::Everywhere(Sharing sharing) const {
  return {IdVector<NodeId, Sharing>(dataflow.operations.size(), sharing)};
}

Layout LayoutBasis::Evaluate(std::shared_ptr<const Liveness> liveness, AliasChoice choice) const {
  Layout layout{.liveness = std::move(liveness), .choice = std::move(choice)};
  layout.aliases = FindAliases(dataflow, *layout.liveness, state, layout.choice);
  layout.interference = FindInterference(dataflow, *layout.liveness, layout.aliases);
  layout.live = LiveBytes(layout.interference.arena, layout.liveness->steps());
  layout.peak = std::ranges::max(layout.live);
  return layout;
}

Layout LayOutBaseline(const LayoutBasis& basis, Strategy strategy) {
  // Of these systems only MXNet aliases: whole views, in place by the last reader, and add-to.
  AliasChoice choice =
      basis.Everywhere(strategy == Strategy::kShared ? Sharing::kInplace : Sharing::kNone);
  if (strategy == Strategy::kShared)
    choice.accumulations = FindAccumulations(basis.dataflow, *basis.given_order);
  Layout layout = basis.Evaluate(basis.given_order, std::move(choice));
  const Footprints groups = layout.interference.groups;
  if (strategy == Strategy::kWic) {
    layout.storages = ColourLargestFirst(groups);
    layout.Offer(pack::PlaceLargestFirst(layout.interference.arena));
    return layout;
  }
  layout.storages = strategy == Strategy::kShared ? MatchFreeBlocks(groups)
                    : strategy == Strategy::kPool ? PoolByShape(groups)
                                                  : OneStorageEach(groups);
  layout.OfferStoragesEndToEnd();
  return layout;
}

LayoutBasis MakeBasis(const Model& model, const Dataflow& dataflow,
                      std::span<const StatePair> state, bool may_reorder) {
  std::vector<std::pair<ValueId, ValueId>> pairs;
  for (const auto [current, next] : state) pairs.emplace_back(current, next);
  try {
    StateLayout layout = LayOutState(dataflow, pairs, may_reorder);
    return {dataflow, std::move(layout.slots), std::move(layout.precedences),
            std::make_shared<Liveness>(FindLiveness(dataflow, std::move(layout.order)))};
  } catch (const StateRefused& refusal) {
    Fail("{}: the state {} cannot share its bytes with {}: {}{}", model.name(),
         Quoted(model[state[refusal.index].current].name),
         Quoted(model[state[refusal.index].next].name), refusal.what(),
         refusal.node ? "; see " + model.Describe(refusal.node) : "");
  }
}

}  // namespace onnx_memopt
