#include "onnx_memopt/shrink/parts/work.h"

#include <algorithm>
#include <ranges>

namespace onnx_memopt::parts {
namespace {

Profile Simulate(const Work& work, const OpOrder& order, bool keeps,
                 const std::function<int64_t(size_t)>& weight_bytes) {
  // A view shares the buffer of the tensor that it is a view of.
  struct Buffer {
    TensorId root;
    int32_t last_read = -1;
    int64_t bytes = 0;
  };
  const Net& net = work.net;
  const auto end = static_cast<int32_t>(order.size());
  IdVector<TensorId, Buffer> buffers(net.tensors.size());
  for (int32_t position = 0; position < end; ++position) {
    const rewrite::Op& op = net[order[position]];
    for (const TensorId input : op.inputs) {
      if (const TensorId root = input ? buffers[input].root : TensorId())
        buffers[root].last_read = std::max(buffers[root].last_read, position);
    }
    for (const TensorId output : op.outputs) {
      if (!output) continue;
      const TensorId viewed = op.inputs.empty() ? TensorId() : op.inputs[0];
      const TensorId root = !op.is_view ? output : viewed ? buffers[viewed].root : TensorId();
      buffers[output].root = root;
      if (root)
        buffers[root].last_read =
            std::max(buffers[root].last_read, keeps && net[output].kept ? end : position);
    }
  }
  Profile profile;
  profile.before.reserve(order.size() + 1);
  profile.during.reserve(order.size());
  int64_t live = 0;
  for (int32_t position = 0; position < end; ++position) {
    const rewrite::Op& op = net[order[position]];
    profile.before.push_back(live);
    const auto release_if_last = [&](TensorId id) {
      const TensorId root = id ? buffers[id].root : TensorId();
      if (root && buffers[root].last_read == position)
        live -= std::exchange(buffers[root].bytes, 0);
    };
    for (size_t slot = 0; slot < std::min<size_t>(op.inputs.size(), 8); ++slot) {
      const int64_t before = live;
      if ((op.overwrites >> slot & 1) != 0) release_if_last(op.inputs[slot]);
      if (live != before) break;
    }
    for (const TensorId output : op.outputs) {
      if (output && !op.is_view) live += buffers[output].bytes = net[output].bytes;
    }
    profile.during.push_back(live + op.scratch + weight_bytes(position));
    std::ranges::for_each(op.inputs, release_if_last);
    std::ranges::for_each(op.outputs, release_if_last);
  }
  profile.before.push_back(live);
  return profile;
}

}  // namespace

Strides StridesOf(const NetTensor& tensor, Cut cut) {
  // In blocks of channels, [N, C, H, W] lies as [N, C / block, H, W, block].
  const int64_t block = cut.axis >= 2 ? std::max(tensor.block_channels, 1) : 1;
  return {tensor.Product(0, cut.axis) * cut.outer / block, tensor.Extent(cut),
          BytesOf(tensor.type, tensor.Product(cut.axis + 1, tensor.rank()) * block)};
}

OpId Work::Add(rewrite::Op op, Detail detail) {
  if (detail.kind == Detail::Kind::kOperator && !op.is_view) op.scratch = scratch_of(net, op);
  details_.push_back(std::move(detail));
  return net.ops.Add(std::move(op));
}

void Work::RollBack(Net::Mark mark) {
  net.RollBack(mark);
  details_.resize(mark.ops);
  windows.erase(windows.lower_bound(TensorId(mark.tensors)), windows.end());
  std::erase_if(numbers, [&](const auto& entry) { return entry.first >= TensorId(mark.tensors); });
}

int64_t Work::WeightBytes(OpId id) const {
  const Detail& detail = details_[id];
  if (detail.kind == Detail::Kind::kTake && !net[id].is_view)
    return net[detail.whole].role == Role::kWeight ? net[detail.whole].bytes : 0;
  if (detail.kind != Detail::Kind::kOperator || net[id].is_view) return 0;
  int64_t bytes = detail.packing_bytes - detail.unread_bytes;
  for (const TensorId input : net[id].inputs | std::views::drop(detail.reads_rows ? 1 : 0)) {
    if (input && net[input].role == Role::kWeight) bytes += net[input].bytes;
  }
  return bytes;
}

Profile ProfileOf(const Work& work, const OpOrder& order) {
  return Simulate(work, order, true, [&](size_t at) { return work.WeightBytes(order[at]); });
}

Profile ProfileInLoop(const Work& work, const OpOrder& order,
                      std::span<const int64_t> weight_bytes) {
  return Simulate(work, order, false, [&](size_t at) { return weight_bytes[at]; });
}

OpOrder WithoutDeadOps(const Work& work, const OpOrder& order) {
  IdVector<TensorId, char> is_read(work.net.tensors.size());
  OpOrder needed;
  for (const OpId id : std::views::reverse(order)) {
    const rewrite::Op& op = work.net[id];
    const auto is_needed = [&](TensorId made) {
      return made && (is_read[made] || work.net[made].kept);
    };
    if (!op.pinned && std::ranges::none_of(op.outputs, is_needed)) continue;
    needed.push_back(id);
    for (const TensorId input : op.inputs) {
      if (input) is_read[input] = true;
    }
  }
  std::ranges::reverse(needed);
  return needed;
}

}  // namespace onnx_memopt::parts
