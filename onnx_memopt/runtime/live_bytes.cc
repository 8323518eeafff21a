#include "onnx_memopt/runtime/live_bytes.h"

#include <algorithm>
#include <utility>

namespace onnx_memopt::runtime {

void LiveBytes::Add(ValueId value, Bytes bytes) {
  if (!bytes.empty() && live_.try_emplace(value, bytes).second) Cover(bytes, 1);
}

void LiveBytes::Remove(ValueId value) {
  if (const auto entry = live_.extract(value)) Cover(entry.mapped(), -1);
}

void LiveBytes::Cover(Bytes bytes, int change) {
  const auto cut = [&](std::byte* at) {
    return depths_.try_emplace(at, std::prev(depths_.upper_bound(at))->second).first;
  };
  const auto first = cut(bytes.data());
  const auto last = cut(bytes.data() + bytes.size());
  for (auto stretch = first; stretch != last; ++stretch) {
    const int before = std::exchange(stretch->second, stretch->second + change);
    if (before == 0 || stretch->second == 0)
      total_ += change * (std::next(stretch)->first - stretch->first);
  }
  for (const auto edge : {last, first}) {
    if (std::prev(edge)->second == edge->second) depths_.erase(edge);
  }
}

std::vector<Bytes> LiveBytes::DeadParts(Bytes within) const {
  std::vector<Bytes> parts;
  std::byte* const end = within.data() + within.size();
  auto stretch = std::prev(depths_.upper_bound(within.data()));
  for (std::byte* at = within.data(); at != end;) {
    const bool is_dead = stretch->second == 0;
    std::byte* const stop = ++stretch == depths_.end() ? end : std::min(stretch->first, end);
    if (is_dead) parts.emplace_back(at, stop);
    at = stop;
  }
  return parts;
}

}  // namespace onnx_memopt::runtime
