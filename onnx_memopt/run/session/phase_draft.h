#pragma once

#include "onnx_memopt/model/shapes/ranged_sizes.h"
#include "onnx_memopt/model/shapes/sweep.h"
#include "onnx_memopt/run/session/phase.h"
#include "onnx_memopt/run/session/program.h"
#include "onnx_memopt/shrink/parts/work.h"

namespace onnx_memopt::session {

// Which axes of the values are to grow, all alike, and by how much at most.
struct Growth {
  std::map<ValueId, uint32_t> axes;  // One bit for each.
  int64_t most = 0;
};

// A phase at its shapes, before any loop is chosen.
struct PhaseDraft {
  parts::Work work;
  parts::OpOrder order;
  std::vector<Premise> premises;
  size_t end = 0;
  // The net has the longest sizes. These are as in Growing, for axes and for a shape's elements.
  int64_t most_slack = 0;
  std::map<parts::TensorId, std::vector<int64_t>> dim_slopes;
  std::map<parts::TensorId, std::vector<int64_t>> element_slopes;
  // Its one node makes outputs whose sizes are not known ahead.
  bool is_lone = false;
  std::vector<runtime::InputType> lone_types;
  int64_t string_bytes = 0;  // The most that its strings take from the heap.

  struct Link {
    ValueId value;
    parts::TensorId tensor;
  };
  std::vector<Link> loads;
  std::vector<Link> stores;
  std::vector<std::pair<parts::TensorId, runtime::ValueRef>> constants;
  // A tensor whose bytes become an output of the model, and that output.
  std::map<parts::TensorId, Link> output_of;
  int64_t given_bytes = 0;
  int64_t output_bytes = 0;
};

// Works out the shapes from a position on, for as far as the values so far decide them.
class PhaseDrafter {
 public:
  // All must outlive it.
  PhaseDrafter(const Model& model, const Program& program, const Weights& weights,
               const Settings& settings);

  // Throws CheckFailed if there is a limit, and the first node's memory cannot be bounded.
  PhaseDraft Draft(ScopeId scope, size_t position, const Values& values);
  // Nothing unless one plan is proven to serve all the lengths, at least as far as `end`.
  std::optional<PhaseDraft> DraftGrowing(ScopeId scope, size_t position, size_t end,
                                         const Values& values, const Growth& growth);

 private:
  class Builder;

  const Model& model_;
  const Program& program_;
  const Weights& weights_;
  const Settings& settings_;
  Sweep sweep_;
  IdVector<ValueId, char> decides_size_;  // As far as has been found.
  IdVector<ValueId, char> is_defined_;    // A fixed weight that the sweep knows.
  Sizes sizes_;
};

}  // namespace onnx_memopt::session
