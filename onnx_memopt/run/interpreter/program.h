#pragma once

#include <map>
#include <vector>

#include "onnx_memopt/plan/steps/copies.h"
#include "onnx_memopt/plan/stored/embedded_plan.h"
#include "onnx_memopt/run/interpreter/kernels.h"

namespace onnx_memopt::runtime {

// What there is to do at one node.
struct Step {
  enum class Kind : uint8_t {
    kKernel,
    kCopies,   // A view or a placed Concat: `copies` holds what is left, often nothing.
    kSummed,   // An Add or Sum whose terms were added into its output as they were made.
    kControl,  // If, Loop or Scan.
    kSpread,   // A Concat that adds rows to a state in place.
  };

  Kind kind = Kind::kKernel;
  NodeId node;
  KernelCall call;
  std::vector<Copy> copies;
  std::vector<ValueId> reads;  // Those of the call's inputs whose bytes it needs.
  std::vector<ValueId> dying;
  // Its outputs are small, and follow from shapes and constants alone: one run serves for all.
  bool repeats = false;
  bool grows = false;  // It adds rows to a state in place.
};

struct ScopeSteps {
  std::vector<Step> folds;  // They make constants from weights, once.
  std::vector<Step> steps;
  std::vector<ValueId> unused_inputs;
};

// A plan as a list of steps. It holds no addresses and no tensors, and running it changes nothing
// in it. Lifetimes are worked out afresh, from the nodes. The model must outlive it.
struct Program : ShapedPlan {
  // Throws CheckFailed if the plan names what the model does not have.
  Program(const Model& model, ShapedPlan shaped, MemoryLayout layout);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  // The shape of a planned value, if it is known ahead.
  std::optional<std::vector<int64_t>> ShapeAhead(ValueId value) const;

  const Model& model;
  MemoryLayout layout;
  Schedule schedule;
  std::map<ValueId, ValueId> next_of;    // For each state.
  IdVector<ScopeId, ScopeSteps> scopes;  // One that is not stepped into stays empty.
};

}  // namespace onnx_memopt::runtime
