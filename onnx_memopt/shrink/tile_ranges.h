#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "onnx_memopt/shrink/region.h"

namespace onnx_memopt::rewrite {

// What becomes of the positions that neighbouring tiles both need.
enum class Halos : uint8_t {
  kRecomputed,
  kKeptWhereNarrow,  // Kept only of tensors that are about to be widened, where copies are cheap.
  kKept,
};

// One way to split the first `size` members of a region.
struct Split {
  int32_t size = 0;
  int32_t parts = 0;
  Halos halos = Halos::kRecomputed;
  bool looped = false;  // One Loop runs all the parts.

  auto operator<=>(const Split&) const = default;
};

// Which positions each member makes for each part.
class TileRanges {
 public:
  TileRanges(const Net& net, const Region& region, const IdVector<TensorId, Use>& uses,
             Split split);

  // The member that makes a tensor, or -1 if it comes from outside the region.
  int32_t MakerOf(TensorId id) const { return region_.MemberAt(uses_[id].made, split_.size); }
  // Whether the member makes each position once, and its pieces stay for later parts.
  bool Keeps(int32_t member) const { return keeps_[member] != 0; }
  // Into how many parts the region can be split at most.
  int64_t MostParts() const { return (extent_ + lead_) / grain_; }

  // Fills the ranges, which the functions below give. Only if `parts` is at most MostParts().
  void Divide();
  Range Made(int32_t part, int32_t member) const { return At(part, member).made; }
  // The first position that a later part reads.
  int64_t NeededAfter(int32_t part, int32_t member) const;
  // Of one operand, when the member makes `range`. It lies inside the operand, and may be empty.
  Range Read(const Member& member, size_t slot, Range range) const;

 private:
  struct Cell {
    Range made;
    int64_t needed_from = 0;
  };

  const Cell& At(int32_t part, int32_t member) const {
    return cells_[part * members_.size() + member];
  }
  template <typename Visit>
  void ForEachFeeder(const Member& member, Visit visit) const;
  bool IsNarrow(int32_t member) const;
  int64_t InStep(const Member& member, int64_t frontier) const;
  void FindGrain();
  void FindLead();
  void FindReaches(int64_t frontier);
  void DividePart(int32_t part, Range range);

  const Net& net_;
  const Region& region_;
  const IdVector<TensorId, Use>& uses_;
  Split split_;
  std::span<const Member> members_;
  std::vector<char> keeps_;
  int64_t extent_;
  int64_t grain_ = 1;
  int64_t lead_ = 0;
  std::vector<int64_t> reaches_;
  std::vector<int64_t> done_;
  std::vector<Cell> cells_;
};

}  // namespace onnx_memopt::rewrite
