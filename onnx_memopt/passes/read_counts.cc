#include "onnx_memopt/passes/read_counts.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "onnx_memopt/base/checked.h"

namespace onnx_memopt {
namespace {

struct Tally {
  int32_t reads = 0;
  bool uncached = false;

  void Read(const Tensor& through) {
    reads = std::min(reads + 1, kMaxReadCount);
    uncached = uncached || through.uncached;
  }
  int32_t Count() const { return uncached ? 0 : std::max(reads, 1); }
};

// The blocks that now lie in one group's bytes.
class OpenBlocks {
 public:
  void Read(int64_t begin, int64_t end, const Tensor& through) {
    for (auto [block, last] = Cut(begin, end); block != last; ++block)
      block->second.tally.Read(through);
  }

  void Write(int64_t begin, int64_t end, const Tensor& tensor, std::vector<CountedRange>& closed) {
    Close(begin, end, closed);
    blocks_[begin] = {end, {.uncached = tensor.uncached}};
  }

  void Close(int64_t begin, int64_t end, std::vector<CountedRange>& closed) {
    for (auto [block, last] = Cut(begin, end); block != last; block = blocks_.erase(block))
      closed.push_back(
          {block->first, block->second.end - block->first, block->second.tally.Count()});
  }

 private:
  struct Block {
    int64_t end = 0;
    Tally tally;
  };
  using Iterator = std::map<int64_t, Block>::iterator;

  std::pair<Iterator, Iterator> Cut(int64_t begin, int64_t end) {
    for (const int64_t address : {begin, end}) {
      const auto next = blocks_.lower_bound(address);
      if (next == blocks_.begin() || std::prev(next)->second.end <= address) continue;
      Block& straddler = std::prev(next)->second;
      blocks_[address] = {std::exchange(straddler.end, address), straddler.tally};
    }
    return {blocks_.lower_bound(begin), blocks_.lower_bound(end)};
  }

  std::map<int64_t, Block> blocks_;
};

using Histogram = std::array<int64_t, kMaxReadCount + 1>;

// `zeros_agree`: ranges that all have the count 0 keep it.
int32_t MergedCount(const Histogram& present, int64_t total, bool zeros_agree) {
  if (present[0] > 0) return total == 1 || (zeros_agree && present[0] == total) ? 0 : 1;
  int32_t merged = 0;
  for (int32_t count = 1; count <= kMaxReadCount; ++count) {
    if (present[count] > 0) merged = std::gcd(merged, count);
  }
  return merged;
}

std::vector<CountedRange> Overlay(std::span<const CountedRange> ranges, bool zeros_agree) {
  struct Edge {
    int64_t address;
    int32_t count;
    int32_t change;
  };
  std::vector<Edge> edges;
  for (const CountedRange& range : ranges)
    edges.insert(edges.end(), {{range.offset, range.count, 1}, {range.end(), range.count, -1}});
  std::ranges::sort(edges, {}, &Edge::address);
  std::vector<CountedRange> merged;
  Histogram present{};
  int64_t total = 0;
  int64_t from = 0;
  for (const Edge& edge : edges) {
    if (total > 0 && edge.address > from) {
      const int32_t count = MergedCount(present, total, zeros_agree);
      if (merged.empty() || merged.back().end() != from || merged.back().count != count)
        merged.push_back({from, 0, count});
      merged.back().bytes += edge.address - from;
    }
    from = edge.address;
    present[edge.count] += edge.change;
    total += edge.change;
  }
  return merged;
}

}  // namespace

ReadBlocks CountReads(const Dataflow& dataflow, const Aliases& aliases,
                      std::span<const Access> accesses) {
  ReadBlocks result;
  result.of_group.resize(aliases.groups);
  std::vector<OpenBlocks> open(aliases.groups);
  std::map<ValueId, Tally> weights;
  for (const Access& access : accesses) {
    const Tensor& tensor = dataflow[access.value];
    const Alias& alias = aliases[access.value];
    const int64_t begin = alias.offset + access.offset;
    if (alias.group < 0) {
      weights[access.value].Read(tensor);
    } else if (access.writes) {
      open[alias.group].Write(begin, begin + access.bytes, tensor, result.of_group[alias.group]);
    } else {
      open[alias.group].Read(begin, begin + access.bytes, tensor);
    }
  }
  for (int32_t group = 0; group < aliases.groups; ++group)
    open[group].Close(0, INT64_MAX, result.of_group[group]);
  for (const auto& [weight, tally] : weights) result.weights.emplace_back(weight, tally.Count());
  std::ranges::stable_sort(result.weights, {}, &std::pair<ValueId, int32_t>::second);
  return result;
}

std::vector<CountedRange> MergeReadCounts(std::span<const CountedRange> blocks, int64_t page) {
  std::vector<CountedRange> ranges = Overlay(blocks, /*zeros_agree=*/false);
  for (CountedRange& range : ranges) {
    const int64_t first = range.offset / page * page;
    range = {first, AlignUp(range.end(), page) - first, range.count};
  }
  return Overlay(ranges, /*zeros_agree=*/true);
}

int64_t BlurredBytes(std::span<const CountedRange> blocks, int64_t page) {
  const std::vector<CountedRange> merged = MergeReadCounts(blocks, page);
  int64_t blurred = 0;
  for (const CountedRange& block : blocks) {
    auto range = std::ranges::upper_bound(merged, block.offset, {}, &CountedRange::end);
    for (; range != merged.end() && range->offset < block.end(); ++range) {
      if (range->count != block.count)
        blurred += std::min(range->end(), block.end()) - std::max(range->offset, block.offset);
    }
  }
  return blurred;
}

}  // namespace onnx_memopt
