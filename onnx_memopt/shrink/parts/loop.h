#pragma once

#include "onnx_memopt/shrink/parts/cut_region.h"

namespace onnx_memopt::parts {

// A stretch of a region as a loop: its halos, its memory and its time, for parts of any length.
class LoopDraft {
 public:
  // With `only_totals` the loop keeps nothing else, and whatever is needed later is computed again.
  // All that it is given must outlive it.
  LoopDraft(const Work& work, const OpOrder& order, const TensorUses& uses, const CutRegion& region,
            StepRange steps, bool only_totals);

  // Whether it has at least two parts, and they give the right result.
  bool IsValid() const { return most_removed_ > 0; }
  bool Contains(int32_t position) const { return std::ranges::binary_search(inside_, position); }
  const std::vector<int32_t>& inside() const { return inside_; }
  // Whether the operation at this position still has to run after the loop.
  bool LeavesForLater(int32_t position) const;

  // What is live all through the loop, beyond what was live before its first step.
  int64_t added_bytes() const { return added_bytes_; }
  // The longest parts that are estimated to fit, or else the shortest that there are.
  Parts PartsWithin(int64_t bytes) const;
  // For a body that is to be cut again, along another axis.
  Parts PartsForNesting(int64_t bytes) const;
  // The same with windows. `aspect` makes the tiles longer along this axis, and shorter along the
  // other.
  Parts PartsForTiles(int64_t bytes, double aspect) const;
  int64_t BodyBytes(const Parts& parts) const;
  // Over running the same operations whole.
  double ExtraSeconds(const Parts& parts) const;

  // The order with a loop in place of the stretch, and the position of that loop. It has no body
  // yet.
  std::pair<OpOrder, int32_t> Surroundings(Work& work) const;
  // Nothing if an operator cannot be adapted.
  std::optional<OpOrder> Body(Work& work, const Parts& parts, bool with_windows) const;

 private:
  // A tensor from outside, of which each part reads some.
  struct Taken {
    TensorId whole;
    Cut cut;
    int64_t unit = 0;
    bool operator==(const Taken&) const = default;
  };

  const rewrite::Op& OpAt(int32_t position) const { return work_.net[order_[position]]; }
  bool IsMadeInside(TensorId id) const { return id && Contains(uses_[id].made); }
  int64_t UnitOf(int32_t position) const;
  Taken TakenBy(int32_t position, size_t slot) const;
  bool IsView(const Taken& taken) const;
  bool HasReader(TensorId id, Member::Place place) const;
  double Share(const Parts& parts) const;
  Parts Balanced(int64_t removed) const;

  void ChooseOps();
  void FindOutputs();
  void AlignSlicesOfWeights();
  void FindHalos();
  void Measure();

  const Work& work_;
  const OpOrder& order_;
  const TensorUses& uses_;
  const CutRegion& region_;
  StepRange steps_;
  bool only_totals_;

  std::vector<int32_t> inside_;
  std::vector<int32_t> before_;  // What the inside needs, and is made within the stretch.
  std::vector<TensorId> outputs_;
  int64_t units_per_rate_ = 1;
  int64_t halo_ = 0;
  int64_t reach_ = INT64_MAX;
  int64_t most_removed_ = INT64_MAX;
  double length_ = 0;  // Of the whole, in units.

  int64_t added_bytes_ = 0;
  int64_t fixed_bytes_ = 0;
  int64_t scaling_bytes_ = 0;  // These three are for a part as long as the whole.
  int64_t edge_bytes_ = 0;     // What a part takes and puts.
  double copy_seconds_ = 0;
  double work_seconds_ = 0;
  double fixed_seconds_ = 0;
};

}  // namespace onnx_memopt::parts
