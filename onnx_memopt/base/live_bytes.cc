#include "onnx_memopt/base/live_bytes.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "onnx_memopt/base/lists.h"

namespace onnx_memopt {
namespace {

// How much of a line is covered by ranges that come and go: a segment tree over their ends.
class Coverage {
 public:
  explicit Coverage(std::vector<int64_t> ends) : ends_(std::move(ends)) {
    SortAndDropRepeats(ends_);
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

using RangeChange = LiveByteCounter::RangeChange;

void AddGroupChanges(std::span<const RangeChange> events, std::vector<int64_t>& changes) {
  std::vector<int64_t> ends;
  ends.reserve(events.size());
  for (const RangeChange& event : events) ends.push_back(event.count > 0 ? event.low : event.high);
  Coverage coverage(std::move(ends));
  for (const RangeChange& event : events) {
    changes[event.step] -= coverage.covered();
    coverage.Add(event.low, event.high, event.count);
    changes[event.step] += coverage.covered();
  }
}

}  // namespace

std::vector<int64_t> LiveByteCounter::Count() && {
  std::ranges::sort(events_, {},
                    [](const RangeChange& event) { return std::pair(event.group, event.step); });
  for (size_t first = 0, last = 0; first < events_.size(); first = last) {
    while (last < events_.size() && events_[last].group == events_[first].group) ++last;
    AddGroupChanges(std::span(events_).subspan(first, last - first), changes_);
  }
  std::partial_sum(changes_.begin(), changes_.end(), changes_.begin());
  changes_.pop_back();
  return std::move(changes_);
}

}  // namespace onnx_memopt
