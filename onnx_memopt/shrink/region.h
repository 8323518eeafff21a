#pragma once

#include <cstdint>
#include <vector>

#include "onnx_memopt/shrink/net.h"
#include "onnx_memopt/shrink/slice_maps.h"

namespace onnx_memopt::rewrite {

// An operation that runs once for each part.
struct Member {
  int32_t position = 0;
  OpId op;
  Cut cut;  // Of its outputs. None for a contraction whose terms are added up.
  SliceMap map;
  Few<bool> joined;  // For each output: whether something outside the region needs it whole.
  bool is_branch_end = false;  // No member reads it, so it keeps pace with the last one.
  bool may_start = true;       // Whether the members up to this one make a region.

  bool IsJoined() const { return std::ranges::count(joined, true) > 0; }
};

// Operations that can be sliced together, found by working backwards from one axis of the last of
// them. Any prefix of `members` is a region too. An operation that stands between the members, but
// is not one, runs before all the parts. If the last member does not need it, it runs after them.
struct Region {
  static constexpr int32_t kBefore = -1;
  static constexpr int32_t kAfter = -2;

  std::vector<Member> members;  // Last to run first.
  // Going back from the last member: an index into `members`, kBefore or kAfter.
  std::vector<int32_t> places;

  int32_t end() const { return members[0].position + 1; }
  bool IsSum() const { return !members[0].cut; }
  int32_t PlaceOf(int32_t position) const {
    const int32_t back = end() - 1 - position;
    return position >= 0 && back < std::ssize(places) ? places[back] : kBefore;
  }
  // Which of the first `size` members stands at the position, or -1.
  int32_t MemberAt(int32_t position, size_t size) const {
    const int32_t place = PlaceOf(position);
    return place >= 0 && place < size ? place : -1;
  }
  // Appends the operations among the first `size` members that have this place.
  void AppendUnsliced(const OpOrder& schedule, int32_t size, int32_t place, OpOrder& ops) const {
    for (int32_t at = members[size - 1].position; at < end(); ++at) {
      if (PlaceOf(at) == place) ops.push_back(schedule[at]);
    }
  }
};

inline constexpr int32_t kMaxRegionSpan = 200;

struct RegionLimits {
  int32_t span = kMaxRegionSpan;  // How far back it may reach.
  DimSet must_stay_open = 0;
};

// Without a `cut`, the operation at `last` is split into the terms of its sum. If side branches
// read a tensor that it slices, a second region is returned that includes them. That can avoid
// joining the slices again.
std::vector<Region> GrowRegions(const Net& net, const OpOrder& schedule,
                                const IdVector<TensorId, Use>& uses, int32_t last, Cut cut,
                                const RegionLimits& limits);

}  // namespace onnx_memopt::rewrite
