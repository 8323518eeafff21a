#include "onnx_memopt/run/check/driver.h"

#include <algorithm>
#include <set>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/run/check/random_inputs.h"

namespace onnx_memopt::runtime {

Driver::Driver(const Model& model, ShapedPlan plan, MemoryLayout layout, Kernels& kernels,
               const DriveOptions& options)
    : options_(options),
      interpreter_(std::make_shared<Program>(model, std::move(plan), layout), kernels),
      results_(model[kMainScope].outputs) {
  if (options.steps < 1) Fail("--steps must be at least 1, not {}", options.steps);
  const Program& program = interpreter_.program();
  for (const std::string& name : program.plan.kept)
    results_.push_back(model.Find(kMainScope, name));
  for (const PlannedState& pair : program.plan.state) {
    const ValueId current = model.Find(kMainScope, pair.input);
    const ValueId next = results_.emplace_back(program.next_of.at(current));
    if (options.steps == 1 || options.plan_for ||
        program.shapes[current].bytes == program.shapes[next].bytes)
      continue;
    Fail(
        "--steps {}: the state {} grows in a step, so the next step needs a plan for its new size; "
        "plan with a range on its length",
        options.steps, Quoted(model[current].name));
  }
  std::set<ValueId> seen = {ValueId()};
  std::erase_if(results_, [&](ValueId value) {
    return !seen.insert(value).second || (model[value].training && !options.with_training_step);
  });
}

// Returns whether it moved to another program.
bool Driver::FollowState() {
  if (!options_.plan_for) return false;
  const Program& program = interpreter_.program();
  Feeds states;
  bool has_changed = false;
  for (const auto [current, next] : program.next_of) {
    Array& state = states[std::string(program.model[current].name)];
    state.shape = interpreter_.ShapeOfState(current).value();
    has_changed = has_changed || state.shape != program.ShapeAhead(current);
  }
  if (has_changed)
    interpreter_.MoveTo(std::make_shared<Program>(
        program.model, options_.plan_for(program.model, states), program.layout));
  return has_changed;
}

Feeds Driver::FeedStep() {
  const int64_t step = step_++;
  if (step > 0 && !FollowState()) {
    for (const auto& [input, array] : fed_again_) interpreter_.SetInput(input, array);
    return {};
  }
  const Program& program = interpreter_.program();
  Feeds feeds = RandomInputs(program.model, program.shapes, options_.seed + step,
                             options_.given(program.shapes));
  std::erase_if(feeds, [&](const auto& feed) {
    return step > 0 && interpreter_.IsState(InputNamed(program.model, feed.first));
  });
  for (const auto& [name, array] : feeds) {
    const ValueId input = InputNamed(program.model, name);
    interpreter_.SetInput(input, array);
    // What is not fed again should not count as the run's memory.
    if (options_.steps > 1 && !interpreter_.IsState(input) && program.schedule.index[input])
      fed_again_[input] = array;
  }
  return feeds;
}

}  // namespace onnx_memopt::runtime
