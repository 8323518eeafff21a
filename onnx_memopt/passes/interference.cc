#include "onnx_memopt/passes/interference.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <tuple>

namespace onnx_memopt {
namespace {

// How much of a line is covered by ranges that come and go: a segment tree over their ends.
class Coverage {
 public:
  explicit Coverage(std::vector<int64_t> ends) : ends_(std::move(ends)) {
    std::ranges::sort(ends_);
    ends_.erase(std::ranges::unique(ends_).begin(), ends_.end());
    nodes_.resize(4 * ends_.size());
  }

  void Add(int64_t low, int64_t high, int count) { Add(1, 0, ends_.size() - 1, low, high, count); }
  int64_t covered() const { return nodes_[1].covered; }

 private:
  struct TreeNode {
    int64_t covered = 0;
    int ranges = 0;
  };

  void Add(size_t node, size_t first, size_t last, int64_t low, int64_t high, int count) {
    if (high <= ends_[first] || ends_[last] <= low) return;
    if (low <= ends_[first] && ends_[last] <= high) {
      nodes_[node].ranges += count;
    } else {
      Add(2 * node, first, (first + last) / 2, low, high, count);
      Add(2 * node + 1, (first + last) / 2, last, low, high, count);
    }
    const int64_t below =
        last - first > 1 ? nodes_[2 * node].covered + nodes_[2 * node + 1].covered : 0;
    nodes_[node].covered = nodes_[node].ranges > 0 ? ends_[last] - ends_[first] : below;
  }

  std::vector<int64_t> ends_;
  std::vector<TreeNode> nodes_;
};

struct Event {
  int32_t group;
  int count;
  int64_t step;
  int64_t low;
  int64_t high;
};

void AddGroupChanges(std::span<const Event> events, std::vector<int64_t>& changes) {
  std::vector<int64_t> ends;
  ends.reserve(events.size());
  for (const Event& event : events) ends.push_back(event.count > 0 ? event.low : event.high);
  Coverage coverage(std::move(ends));
  for (const Event& event : events) {
    changes[event.step] -= coverage.covered();
    coverage.Add(event.low, event.high, event.count);
    changes[event.step] += coverage.covered();
  }
}

// Lengthens `buffer` to hold `next`, if together they make one rectangle.
bool Absorb(pack::Buffer& buffer, const pack::Buffer& next) {
  const int64_t shift = next.offset_in_group - buffer.offset_in_group;
  if (shift == 0 && next.size == buffer.size && next.lower <= buffer.upper) {
    buffer.upper = std::max(buffer.upper, next.upper);
    return true;
  }
  return shift >= 0 && shift + next.size <= buffer.size && next.upper <= buffer.upper;
}

}  // namespace

Interference FindInterference(const Dataflow& dataflow, const Liveness& liveness,
                              const Aliases& aliases) {
  Interference result;
  result.groups.resize(aliases.groups);
  std::vector<pack::Buffer>& buffers = result.arena.buffers;
  buffers.reserve(aliases.groups + aliases.groups / 4);
  IdVector<ValueId, int32_t> buffer_of(dataflow.tensors.size(), -1);
  int32_t pack_groups = 0;
  for (const ValueId value : aliases.born) {
    const Alias& alias = aliases[value];
    const StepRange life = liveness[value];
    Footprint& group = result.groups[alias.group];
    pack::Buffer buffer{
        .lower = life.begin,
        .upper = life.end,
        .size = dataflow[value].bytes > 0 ? dataflow[value].padded : dataflow.alignment,
        .offset_in_group = alias.offset};
    if (group.first_buffer < 0) {
      group = {life, 0, dataflow[value].shape_key, static_cast<int32_t>(buffers.size())};
    } else {
      const int32_t source =
          alias.of && buffer_of[alias.of] >= 0 ? buffer_of[alias.of] : group.first_buffer;
      if (Absorb(buffers[source], buffer)) {
        buffer_of[value] = source;
      } else {
        int32_t& pack_group = buffers[group.first_buffer].group;
        if (pack_group == pack::kNoGroup) pack_group = pack_groups++;
        buffer.group = pack_group;
      }
    }
    group.life.end = std::max(group.life.end, life.end);
    group.bytes = std::max(group.bytes, alias.offset + buffer.size);
    if (buffer_of[value] >= 0) continue;
    buffer_of[value] = static_cast<int32_t>(buffers.size());
    buffers.push_back(buffer);
  }
  return result;
}

std::vector<int64_t> LiveBytes(const pack::Problem& problem, int32_t steps) {
  std::vector<int64_t> changes(steps + 1);
  std::vector<Event> events;
  for (const pack::Buffer& buffer : problem.buffers) {
    if (buffer.group == pack::kNoGroup) {
      changes[buffer.lower] += buffer.size;
      changes[buffer.upper] -= buffer.size;
    } else if (buffer.size > 0) {
      const int64_t low = buffer.offset_in_group;
      events.push_back({buffer.group, 1, buffer.lower, low, low + buffer.size});
      events.push_back({buffer.group, -1, buffer.upper, low, low + buffer.size});
    }
  }
  std::ranges::sort(events, {},
                    [](const Event& event) { return std::pair(event.group, event.step); });
  for (size_t first = 0, last = 0; first < events.size(); first = last) {
    while (last < events.size() && events[last].group == events[first].group) ++last;
    AddGroupChanges(std::span(events).subspan(first, last - first), changes);
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  changes.pop_back();
  return changes;
}

}  // namespace onnx_memopt
