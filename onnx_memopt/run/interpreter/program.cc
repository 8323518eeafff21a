#include "onnx_memopt/run/interpreter/program.h"

#include <algorithm>
#include <set>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/constants.h"
#include "onnx_memopt/run/interpreter/control_flow.h"

namespace onnx_memopt::runtime {
namespace {

constexpr int64_t kMaxRememberedBytes = 1024;
constexpr int32_t kUnused = -1;
constexpr int32_t kForever = INT32_MAX;

class ProgramMaker {
 public:
  explicit ProgramMaker(const Program& program) : program_(program) {}

  IdVector<ScopeId, ScopeSteps> Make() && {
    for (const ValueId value : last_use_.ids()) {
      repeats_[value] = IsWeight(model_, value) && !model_[value].updated;
      if (schedule_[value].kept) last_use_[value] = kForever;
    }
    for (const StatePair& update : model_.training_updates()) last_use_[update.current] = kForever;
    for (const ValueId input : model_[kMainScope].inputs) {
      if (index_[input] == nullptr) last_use_[input] = kForever;
    }
    for (const PlannedState& pair : program_.plan.state) {
      if (pair.grows) growing_.insert(model_[model_.Find(kMainScope, pair.output)].producer);
    }
    AddScope(kMainScope);
    return std::move(scopes_);
  }

 private:
  // By the step that is being made in the value's own scope.
  void Use(ValueId value) {
    if (!value) return;
    const auto step = static_cast<int32_t>(scopes_[model_[value].scope].steps.size());
    last_use_[value] = std::max(last_use_[value], step);
  }

  void AddScope(ScopeId id) {
    const Scope& scope = model_[id];
    for (const NodeId node : scope.nodes) AddNode(node);
    for (const ValueId output : scope.outputs) Use(output);
    ScopeSteps& made = scopes_[id];
    const auto add_death = [&](ValueId value) {
      if (schedule_[value].place == Place::kConstant || last_use_[value] == kForever) return;
      (last_use_[value] == kUnused ? made.unused_inputs : made.steps[last_use_[value]].dying)
          .push_back(value);
    };
    std::ranges::for_each(scope.inputs, add_death);
    for (const Step& step : made.steps) std::ranges::for_each(step.call.outputs, add_death);
    DropSpentConstants(id);
  }

  // A constant from which only other constants are made need not stay.
  void DropSpentConstants(ScopeId scope) {
    std::map<ValueId, Step*> last_fold;
    for (Step& fold : scopes_[scope].folds) {
      for (const auto* values : {&fold.call.inputs, &fold.call.outputs}) {
        for (const ValueId value : *values) last_fold[value] = &fold;
      }
    }
    for (const auto& [value, fold] : last_fold) {
      if (model_[value].scope != scope) {
        Use(value);
      } else if (last_use_[value] == kUnused && !IsWeight(model_, value)) {
        fold->dying.push_back(value);
      }
    }
  }

  void AddNode(NodeId id) {
    const Node& node = model_[id];
    const ScheduledNode& scheduled = schedule_[id];
    const bool is_group = !scheduled.group.empty();
    if (node.Is("Constant") || (!is_group && scheduled.IsAbsorbed())) return;
    Step step{.node = id,
              .call = CallOf(model_, is_group ? scheduled.group : std::vector{id}),
              .grows = growing_.contains(id)};
    if (step.call.outputs.empty()) return;
    if (scheduled.action == Action::kFold) {
      for (const ValueId output : step.call.outputs) repeats_[output] = true;
      return scopes_[node.scope].folds.push_back(std::move(step));
    }
    if (IsSteppedInto(model_, node, [&](ValueId value) { return shapes_[value].type; })) {
      step.kind = Step::Kind::kControl;
      for (const ScopeId body : node.bodies) AddScope(body);
    } else if (!is_group && scheduled.action == Action::kSkip &&
               (node.Is("Add") || node.Is("Sum"))) {
      step.kind = Step::Kind::kSummed;
    } else if (step.grows && node.Is("Concat")) {
      step.kind = Step::Kind::kSpread;
    } else if (auto copies =
                   is_group ? std::nullopt : CopiesOf(node, shapes_, schedule_, program_.layout)) {
      step.kind = Step::Kind::kCopies;
      step.copies = std::move(*copies);
    }
    AddUses(step);
    step.repeats = Repeats(step);
    for (const ValueId output : step.call.outputs) repeats_[output] = step.repeats;
    scopes_[node.scope].steps.push_back(std::move(step));
  }

  void AddUses(Step& step) {
    const Node& node = model_[step.node];
    for (const ValueId input : step.call.inputs) {
      bool read = std::ranges::binary_search(schedule_[step.node].operands, input);
      // The steps of a body note their own uses, but a kernel is given all that its body captures.
      if (!node.bodies.empty())
        read = step.kind != Step::Kind::kControl || std::ranges::count(node.inputs, input) > 0;
      if (read) step.reads.push_back(input);
      // A planned value's shape outlives its bytes.
      if (read || index_[input] == nullptr) Use(input);
    }
    for (const ValueId output : step.call.outputs) Use(output);
  }

  bool Repeats(const Step& step) const {
    const auto is_small = [&](ValueId output) {
      return program_.ShapeAhead(output) && shapes_[output].bytes <= kMaxRememberedBytes &&
             index_[output]->reuse != Reuse::kAddto;
    };
    const auto is_known = [&](ValueId input) {
      return repeats_[input] || program_.ShapeAhead(input);
    };
    const Node& node = model_[step.node];
    return step.kind != Step::Kind::kSummed && node.bodies.empty() && node.domain.empty() &&
           !IsStateful(model_, shapes_, step.call.nodes) &&
           std::ranges::all_of(step.call.outputs, is_small) &&
           std::ranges::all_of(step.call.inputs, is_known) &&
           std::ranges::all_of(step.reads, [&](ValueId input) { return repeats_[input]; });
  }

  const Program& program_;
  const Model& model_ = program_.model;
  const Shapes& shapes_ = program_.shapes;
  const Schedule& schedule_ = program_.schedule;
  const PlanIndex& index_ = schedule_.index;
  IdVector<ScopeId, ScopeSteps> scopes_ = IdVector<ScopeId, ScopeSteps>(model_.scopes().size());
  // A step of its own scope.
  IdVector<ValueId, int32_t> last_use_ =
      IdVector<ValueId, int32_t>(model_.values().size(), kUnused);
  IdVector<ValueId, char> repeats_ = IdVector<ValueId, char>(model_.values().size());
  std::set<NodeId> growing_;
};

}  // namespace

Program::Program(const Model& model, ShapedPlan shaped, MemoryLayout layout)
    : ShapedPlan(std::move(shaped)),
      model(model),
      layout(layout),
      schedule(LowerPlan(model, shapes, plan)) {
  for (const ValueId value : model.values().ids()) {
    if (schedule.index[value] != nullptr && BitsOf(shapes[value].type) == 0)
      Fail<CheckFailed>("{} is planned, but has no size", Quoted(model[value].name));
  }
  for (const PlannedState& pair : plan.state) {
    const ValueId current = model.Find(kMainScope, pair.input);
    const ValueId next = next_of[current] = model.Find(kMainScope, pair.output);
    if (schedule.index[current] == nullptr || schedule.index[next] == nullptr)
      Fail<CheckFailed>("the state {} is not planned", Quoted(pair.input));
    if (pair.grows && (!ShapeAhead(current) || !ShapeAhead(next) || !model[next].producer))
      Fail<CheckFailed>("the state {} grows, but its shape is not known", Quoted(pair.input));
  }
  scopes = ProgramMaker(*this).Make();
}

std::optional<std::vector<int64_t>> Program::ShapeAhead(ValueId value) const {
  if (schedule.index[value] == nullptr || !shapes.may_run[model[value].scope]) return std::nullopt;
  return ExactShape(shapes[value]);
}

}  // namespace onnx_memopt::runtime
