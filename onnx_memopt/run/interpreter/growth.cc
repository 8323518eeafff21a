#include "onnx_memopt/run/interpreter/growth.h"

#include <algorithm>
#include <cstring>

namespace onnx_memopt::runtime {
namespace {

constexpr size_t kLengthAxis = 2;

// Calls `copy(offset in the compact tensor, offset in the cache, bytes)` for each head.
template <typename Copy>
void ForEachHead(const Slot& cache, Copy copy) {
  const int64_t heads = ElementCount(std::span(cache.value.shape()).first(kLengthAxis));
  if (heads == 0) return;
  const int64_t bytes = std::ssize(cache.value.bytes()) / heads;
  const int64_t stride = std::ssize(cache.with_gaps.bytes()) / heads;
  for (int64_t head = 0; head < heads; ++head) copy(head * bytes, head * stride, bytes);
}

}  // namespace

void SpreadAndAppend(const Node& concat, Slots& slots) {
  const Slot& output = slots[concat.outputs[0]];
  if (output.used.empty()) return;
  const std::span<const int64_t> shape = output.value.shape();
  const int64_t axis = concat.Int("axis", 1);
  const int64_t blocks = ElementCount(shape.first(axis < 0 ? axis + shape.size() : axis));
  std::vector<std::span<const std::byte>> parts;
  for (const ValueId input : concat.inputs) parts.emplace_back(slots.Get(input).bytes());
  // From the end, so that no old block is overwritten before it has moved.
  for (int64_t block = blocks - 1; block >= 0; --block) {
    std::byte* to = output.used.data() + block * std::ssize(output.used) / blocks;
    for (const std::span<const std::byte> part : parts) {
      const int64_t bytes = std::ssize(part) / blocks;
      if (bytes > 0 && to != &part[block * bytes]) std::memmove(to, &part[block * bytes], bytes);
      to += bytes;
    }
  }
}

std::vector<int64_t> ShapeAtCapacity(const Slot& cache) {
  std::vector<int64_t> shape = cache.value.shape();
  shape.at(kLengthAxis) = 1;
  const int64_t row_bytes = BytesOf(cache.value.type(), ElementCount(shape));
  shape[kLengthAxis] = std::ssize(cache.room) / std::max<int64_t>(row_bytes, 1);
  return shape;
}

void WriteWithGaps(std::span<const std::byte> compact, const Slot& cache) {
  ForEachHead(cache, [&](int64_t from, int64_t to, int64_t bytes) {
    std::copy_n(compact.begin() + from, bytes, cache.room.begin() + to);
  });
}

ValueRef WithoutGaps(const Slot& cache) {
  ValueRef compact = ValueRef::Allocate(cache.value.type(), cache.value.shape());
  const Bytes into = compact.bytes();
  ForEachHead(cache, [&](int64_t to, int64_t from, int64_t bytes) {
    std::copy_n(cache.room.begin() + from, bytes, into.begin() + to);
  });
  return compact;
}

}  // namespace onnx_memopt::runtime
