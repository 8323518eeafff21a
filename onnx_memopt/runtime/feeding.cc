#include "onnx_memopt/runtime/feeding.h"

#include <set>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/runtime/plain_session.h"

namespace onnx_memopt::runtime {

ValueId InputNamed(const Model& model, std::string_view name) {
  const ValueId id = model.Find(kMainScope, name);
  if (id && (model[id].origin == Origin::kInput || model[id].overridable || model[id].updated))
    return id;
  std::vector<std::string> names;
  for (const ValueId input : model[kMainScope].inputs) {
    if (model[input].origin == Origin::kInput) names.emplace_back(model[input].name);
  }
  std::string hint = Suggestion(name, names);
  if (hint.empty() && !names.empty()) hint = "; its first is " + Quoted(names[0]);
  Fail("the model has no input {}{}", Quoted(name), hint);
}

void Feed(Interpreter& interpreter, const Feeds& feeds, bool is_first_step) {
  for (const auto& [name, array] : feeds) {
    const ValueId input = InputNamed(interpreter.model(), name);
    const bool stays = interpreter.IsState(input) || interpreter.slots()[input].planned == nullptr;
    if (is_first_step || !stays) interpreter.SetInput(input, array);
  }
}

std::vector<std::string> ResultNames(const Model& model, const Plan& plan,
                                     bool with_training_step) {
  std::vector<std::string> names = OutputNames(model);
  names.insert(names.end(), plan.kept.begin(), plan.kept.end());
  for (const PlannedState& pair : plan.state) names.push_back(pair.output);
  std::set<ValueId> seen = {ValueId()};
  std::erase_if(names, [&](const std::string& name) {
    const ValueId value = model.Find(kMainScope, name);
    return !seen.insert(value).second || (model[value].training && !with_training_step);
  });
  return names;
}

void RequireSteps(const Model& model, const Plan& plan, const Shapes& shapes, int64_t steps) {
  if (steps < 1) Fail("--steps must be at least 1, not {}", steps);
  for (const PlannedState& pair : plan.state) {
    const ValueId current = model.Find(kMainScope, pair.input);
    const ValueId next = model.Find(kMainScope, pair.output);
    if (steps == 1 || !current || !next || shapes[current].bytes == shapes[next].bytes) continue;
    Fail("--steps {}: the state {} grows in a step, so the next step needs a plan for its new size",
         steps, Quoted(pair.input));
  }
}

}  // namespace onnx_memopt::runtime
