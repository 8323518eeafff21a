#include "onnx_memopt/shrink/parts/recompute.h"

#include <map>

#include "onnx_memopt/shrink/parts/cost.h"
#include "onnx_memopt/shrink/parts/cut_region.h"

namespace onnx_memopt::parts {
namespace {

constexpr size_t kMostMakers = 4;
constexpr int kMostTensors = 8;
// The tensors that wait in its place are this many times smaller.
constexpr int64_t kLeastShrinking = 8;
// The wait takes this many times as long as making it again.
constexpr double kLeastWait = 20;

// The operations that make a tensor from small ones, in their order. Empty if there are none such.
OpOrder MakersOf(const Work& work, const OpOrder& order, const TensorUses& uses, TensorId tensor) {
  const Net& net = work.net;
  std::vector<int32_t> positions = {uses[tensor].made};
  for (size_t next = 0; next < positions.size(); ++next) {
    const rewrite::Op& op = net[order[positions[next]]];
    if (op.rule == nullptr || op.pinned || op.outputs.size() != 1 || positions.size() > kMostMakers)
      return {};
    for (const TensorId input : op.inputs) {
      if (input && uses[input].made >= 0 &&
          net[input].bytes * kLeastShrinking > net[tensor].bytes &&
          std::ranges::count(positions, uses[input].made) == 0)
        positions.push_back(uses[input].made);
    }
  }
  std::ranges::sort(positions);
  OpOrder makers;
  makers.reserve(positions.size());
  for (const int32_t position : positions) makers.push_back(order[position]);
  return makers;
}

// The operations that lie between two of its uses, where those are furthest apart.
StepRange LongestWait(const Work& work, const OpOrder& order, const rewrite::Use& use,
                      TensorId tensor) {
  StepRange longest = {use.made, use.made};
  for (int32_t begin = use.made + 1, at = begin; at <= use.last_read; ++at) {
    if (std::ranges::count(work.net[order[at]].inputs, tensor) == 0) continue;
    if (at - begin > longest.end - longest.begin) longest = {begin, at};
    begin = at + 1;
  }
  return longest;
}

OpOrder WithMakersAgain(Work& work, const OpOrder& order, const OpOrder& makers, int32_t position) {
  std::map<TensorId, TensorId> copies;
  const auto reading_copies = [&](OpId id) {
    rewrite::Op op = work.net[id];
    for (TensorId& input : op.inputs) {
      if (const auto copy = copies.find(input); copy != copies.end()) input = copy->second;
    }
    return op;
  };
  OpOrder again(order.begin(), order.begin() + position);
  for (const OpId id : makers) {
    rewrite::Op op = reading_copies(id);
    NetTensor copy = work.net[op.outputs[0]];
    copy.kept = false;
    op.outputs[0] = copies[work.net[id].outputs[0]] = work.net.tensors.Add(std::move(copy));
    again.push_back(work.Add(std::move(op), work[id]));
  }
  for (OpId id : std::span(order).subspan(position)) {
    rewrite::Op op = reading_copies(id);
    if (op.inputs != work.net[id].inputs) id = work.Add(std::move(op), work[id]);
    again.push_back(id);
  }
  return WithoutDeadOps(work, again);
}

bool RecomputeOne(Work& work, OpOrder& order, int64_t room) {
  const TensorUses uses = FindUses(work.net, order);
  const Profile profile = ProfileOf(work, order);
  for (const OpId id : order) {
    const TensorId tensor = work.net[id].rule != nullptr ? work.net[id].outputs[0] : TensorId();
    if (!tensor || work.net[tensor].kept || work.net[tensor].bytes * kLeastShrinking < room)
      continue;
    const OpOrder makers = MakersOf(work, order, uses, tensor);
    if (makers.empty()) continue;
    const auto [begin, end] = LongestWait(work, order, uses[tensor], tensor);
    if (std::none_of(profile.during.begin() + begin, profile.during.begin() + end,
                     [&](int64_t live) { return live > room; }) ||
        Seconds(work, {order.begin() + begin, order.begin() + end}) <
            kLeastWait * Seconds(work, makers))
      continue;
    order = WithMakersAgain(work, order, makers, end);
    return true;
  }
  return false;
}

}  // namespace

OpOrder RecomputeCheapTensors(Work& work, OpOrder order, int64_t room) {
  for (int count = 0; count < kMostTensors && RecomputeOne(work, order, room);) ++count;
  return order;
}

}  // namespace onnx_memopt::parts
