#pragma once

#include <functional>

#include "onnx_memopt/run/interpreter/interpreter.h"

namespace onnx_memopt::runtime {

struct DriveOptions {
  uint64_t seed = 0;
  int64_t steps = 1;
  bool with_training_step = true;
  int threads = 1;
  // The inputs that are not random.
  std::function<Feeds(const Shapes&)> given = [](const Shapes&) { return Feeds(); };
  // For a plan with ranges: the plain plan for a step whose states have these shapes.
  std::function<ShapedPlan(const Model&, const Feeds& states)> plan_for = nullptr;
};

// Takes an interpreter through several steps. State is fed before the first step only: after that
// it is where the last step left it. The other inputs stay the same unless a state has grown.
class Driver {
 public:
  // Throws Error if there is no such number of steps, or if a state grows and no plan follows it.
  // All but the plan must outlive the driver.
  Driver(const Model& model, ShapedPlan plan, MemoryLayout layout, Kernels& kernels,
         const DriveOptions& options);

  // Gets the next step ready to run, and returns the inputs that are new in it.
  Feeds FeedStep();

  Interpreter& interpreter() { return interpreter_; }
  // What a step leaves: outputs, kept tensors and the next values of state. No repeats.
  const std::vector<ValueId>& results() const { return results_; }

 private:
  bool FollowState();

  const DriveOptions& options_;
  Interpreter interpreter_;
  std::vector<ValueId> results_;
  int64_t step_ = 0;
  std::map<ValueId, Array> fed_again_;  // The inputs that a run overwrites.
};

}  // namespace onnx_memopt::runtime
