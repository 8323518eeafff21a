#include "onnx_memopt/run/session/session_run.h"

#include <ranges>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/ort/interface/ort_library.h"

namespace onnx_memopt::session {
namespace {

using runtime::Account;
using runtime::ValueRef;

constexpr int64_t kMostWholeBytes = 4 << 20;
constexpr size_t kMostLoopsTold = 32;
constexpr size_t kMostInputsTold = 4;

}  // namespace

SessionRun::SessionRun(Engine& engine, const Inputs& inputs, const OutputSink& sink)
    : engine_(engine),
      model_(engine.model_),
      sink_(sink),
      account_(engine.settings_.pool, Account::Kind::kRun),
      values_(model_.values().size()) {
  for (size_t told = 0; const auto& [input, value] : inputs) {
    values_[input] = value;
    uncounted_ += std::ssize(value.bytes());
    if (++told > kMostInputsTold || value.kind() != ValueKind::kTensor) continue;
    report_.inputs += Format("{}{} {}", told > 1 ? ", " : "", Quoted(model_[input].name),
                             runtime::Describe(value.type(), value.shape()));
  }
  interface_bytes_ = uncounted_;
  if (!sink.make) return;
  make_output_ = [this](size_t position, ElementType type, std::span<const int64_t> shape) {
    if (made_outputs_.contains(position)) return made_outputs_[position];
    if (!sink_.is_in_pool && !account_.Add(BytesOf(type, runtime::ElementCount(shape))))
      throw std::bad_alloc();
    return made_outputs_[position] = sink_.make(position, type, shape);
  };
}

void SessionRun::SetState(ValueId input, ValueRef value) {
  account_.Adopt(value.bytes().data());
  values_[input] = std::move(value);
}

void SessionRun::SetStateToZeros(ValueId input, std::vector<int64_t> shape) {
  zeros_[input] = std::move(shape);
}

void SessionRun::WithinLimit(const std::function<void()>& work) {
  const Account::Use use(account_);
  const auto fail_if_refused = [&] {
    if (!account_.shortfall()) return;
    Footprint least = engine_.FootprintAt({}, *account_.shortfall(), interface_bytes_);
    // Those of the kernel that was running could not give way.
    least.packed = engine_.kernels_.packed_bytes();
    engine_.FailAsTooLarge(report_.inputs, least, failed_node_);
  };
  try {
    work();
  } catch (const std::bad_alloc&) {
    fail_if_refused();
    throw;
  } catch (const runtime::OrtError&) {
    fail_if_refused();
    throw;
  }
}

std::shared_ptr<const Phase> SessionRun::Plan(ScopeId scope, size_t position) {
  try {
    return engine_.planner_.Plan(scope, position, values_, Held());
  } catch (const PhasePlanner::TooLarge& need) {
    engine_.FailAsTooLarge(
        report_.inputs,
        engine_.FootprintAt(need.least, Held(), interface_bytes_ + need.output_bytes),
        need.least.node);
  }
}

void SessionRun::Reserve(int64_t bytes, bool alone) {
  if (!account_.Reserve(bytes, alone))
    engine_.FailAsTooLarge(report_.inputs, engine_.FootprintAt({}, bytes, interface_bytes_), {});
  account_.Insist(std::exchange(uncounted_, 0));
}

void SessionRun::Note(const Phase& phase, int64_t held) {
  interface_bytes_ += phase.output_bytes;
  const Footprint footprint =
      engine_.FootprintAt(phase.peak, held - phase.given_bytes, interface_bytes_);
  if (footprint.total() > report_.footprint.total()) report_.footprint = footprint;
  for (const std::string& loop : phase.loops) {
    if (report_.loops.size() < kMostLoopsTold) report_.loops.push_back(loop);
  }
}

void SessionRun::Execute() {
  WithinLimit([&] {
    for (const auto& [input, shape] : zeros_) {
      values_[input] = ValueRef::Allocate(ReadDeclared(model_[input].declared).type, shape);
      std::ranges::fill(values_[input].bytes(), std::byte{0});
    }
    if (!engine_.may_run_whole_ || !RunWhole()) RunBody(kMainScope);
  });
}

// A model of many tiny nodes would spend its time on the calls, and has little memory to save. If
// the data makes the run large after all, it is refused early, and starts again a node at a time.
bool SessionRun::RunWhole() {
  Few<const OrtValue*> inputs;
  for (const ValueId input : model_[kMainScope].inputs) {
    if (model_[input].origin == Origin::kInput && !values_[input]) return false;
    inputs.push_back((values_[input] ? values_[input] : engine_.weights_[input]).get());
  }
  const std::vector<NodeId>& order = engine_.program_.OrderOf(kMainScope);
  if (order.empty() || Held() > kMostWholeBytes / 8) return false;
  if (!engine_.program_.IsSteppedInto(order[0]) && !Plan(kMainScope, 0)->is_light) return false;
  Kernel& kernel = [&]() -> Kernel& {
    const std::scoped_lock lock(runtime::SessionsLock());
    return engine_.kernels_.WholeGraph();
  }();
  const std::vector<ValueId>& results = model_[kMainScope].outputs;
  Few<OrtValue*> outputs(results.size());
  Account trial(engine_.settings_.pool, Account::Kind::kRun);
  trial.set_cap(kMostWholeBytes);
  try {
    const Account::Use use(trial);
    engine_.kernels_.Run(kernel, trial, {inputs.data(), inputs.size()},
                         {outputs.data(), outputs.size()});
  } catch (const runtime::OrtError&) {
    // Any other failure comes again, and then names its node.
    if (trial.shortfall()) engine_.may_run_whole_ = false;
    return false;
  }
  has_begun_ = true;
  for (size_t i = 0; i < results.size(); ++i) {
    values_[results[i]] = ValueRef(outputs[i]);
    interface_bytes_ += std::ssize(values_[results[i]].bytes());
  }
  report_.footprint = engine_.FootprintAt({}, Held() + trial.TakePeak(), interface_bytes_);
  return true;
}

void SessionRun::RunBody(ScopeId body) {
  const std::vector<NodeId>& order = engine_.program_.OrderOf(body);
  for (size_t position = 0; position < order.size();) {
    if (const NodeId node = order[position]; engine_.program_.IsSteppedInto(node)) {
      Reserve(Held(), /*alone=*/true);
      has_begun_ = true;
      runtime::RunControlFlow(model_, node, *this);
      ReleaseSpent(OperandsOf(model_[node]), body, ++position);
      ReleaseSpent(model_[node].outputs, body, position);
      continue;
    }
    position = RunPhaseAt(body, position);
  }
}

// Returns where the phase ends. If a kernel takes more than we know, and more than there is room
// for, a phase that has consumed nothing starts again in smaller parts.
size_t SessionRun::RunPhaseAt(ScopeId scope, size_t position) {
  for (std::shared_ptr<const Phase> phase = Plan(scope, position);;) {
    try {
      RunPhase(*phase, scope, position);
      return phase->end;
    } catch (const std::exception&) {
      if (!account_.shortfall() || phase->given_bytes > 0 || phase->lone_string_bytes) throw;
      const std::exception_ptr failure = std::current_exception();
      try {
        phase = engine_.planner_.Plan(scope, position, values_, Held(), phase->peak.bytes / 4 * 3);
      } catch (const PhasePlanner::TooLarge&) {
        std::rethrow_exception(failure);
      }
      account_.ForgetShortfall();
    }
  }
}

void SessionRun::ReleaseSpent(std::span<const ValueId> values, ScopeId scope, size_t position) {
  for (const ValueId value : values) {
    if (value && model_[value].scope == scope && !engine_.program_.IsNeededFrom(value, position))
      values_[value] = {};
  }
}

void SessionRun::RunPhase(const Phase& phase, ScopeId scope, size_t position) {
  const int64_t held = Held();
  for (Weights::Stretch* stretch : phase.streamed) engine_.weights_.Evict(*stretch);
  // A run that does not yet know all that it needs could find no room later, if others had begun.
  const bool is_all = scope == kMainScope && position == 0 && !phase.lone_string_bytes &&
                      phase.end == engine_.program_.OrderOf(scope).size();
  Reserve(held - phase.given_bytes + phase.peak.bytes, /*alone=*/!is_all);
  has_begun_ = true;
  // A caller that feeds the cache back frees the old one between runs.
  engine_.settings_.pool->Expect(phase.most_slack > 0 ? phase.output_bytes : 0);
  const int64_t slack = phase.SlackFor(values_).value();
  std::vector<ValueRef> registers = phase.RegistersAt(slack);
  for (const auto& [value, to] : phase.loads) registers[to] = values_[value];
  const auto release_spent = [&] {
    for (const Premise& premise : phase.premises)
      ReleaseSpent({&premise.value, 1}, scope, phase.end);
  };
  if (phase.given_bytes > 0) release_spent();
  if (phase.lone_string_bytes) account_.TakePeak();
  StepRunner runner(model_, engine_.weights_, engine_.kernels_, account_, make_output_, registers,
                    slack);
  try {
    runner.Run(phase.steps);
  } catch (...) {
    failed_node_ = runner.node();
    throw;
  }
  release_spent();
  // No plan knows what a kernel takes that allocates its own outputs.
  const int64_t unplanned =
      phase.lone_string_bytes ? account_.TakePeak() - (held + phase.peak.bytes) : 0;
  Note(phase, held + std::max<int64_t>(unplanned, 0));
  if (phase.lone_string_bytes) account_.Insist(*phase.lone_string_bytes);
  for (const auto& [value, from] : phase.stores) {
    if (engine_.program_.IsNeededFrom(value, phase.end)) values_[value] = registers[from];
  }
  if (!is_all) account_.Reserve(0, /*alone=*/true);
}

std::vector<ValueRef> SessionRun::TakeOutputs() {
  std::vector<ValueRef> outputs;
  WithinLimit([&] {
    Reserve(Held(), /*alone=*/false);
    for (const ValueId output : model_[kMainScope].outputs) {
      const size_t position = outputs.size();
      ValueRef& taken = outputs.emplace_back();
      if (std::ranges::count(engine_.state_ | std::views::values, output) > 0) continue;
      const ValueRef& value = Read(output, {});
      if (made_outputs_.contains(position) &&
          made_outputs_[position].bytes().data() == value.bytes().data()) {
        taken = made_outputs_[position];
      } else if (value.kind() != ValueKind::kTensor || value.type() == ElementType::kString) {
        taken = value;
      } else if (make_output_) {
        taken = make_output_(position, value.type(), value.shape());
        std::ranges::copy(value.bytes(), taken.bytes().begin());
      } else {
        taken = value.IsOnlyOwner() ? value : value.Clone();
      }
    }
    // A state must not share its bytes with an input, a weight or an output.
    for (const ValueId output : engine_.state_ | std::views::values) {
      if (!values_[output].IsOnlyOwner()) values_[output] = Read(output, {}).Clone();
    }
  });
  return outputs;
}

Engine::Forecast SessionRun::Forecast() {
  const std::vector<NodeId>& order = engine_.program_.OrderOf(kMainScope);
  Engine::Forecast forecast;
  report_.footprint = engine_.FootprintAt({}, Held(), interface_bytes_);
  int64_t wanted = 0;
  if (!order.empty() && !engine_.program_.IsSteppedInto(order[0])) {
    const std::shared_ptr<const Phase> phase = Plan(kMainScope, 0);
    Note(*phase, Held());
    forecast.is_complete = phase->end == order.size() && !phase->lone_string_bytes;
    Footprint& footprint = report_.footprint;
    const int64_t limit = engine_.settings_.pool->limit().value_or(INT64_MAX);
    wanted = footprint.total() + phase->packed_bytes + phase->kept_weight_bytes;
    for (const Weights::Stretch* stretch : phase->streamed) wanted += std::ssize(stretch->bytes);
    footprint.packed = std::min(phase->packed_bytes, limit - footprint.total());
    footprint.resident = std::min(phase->kept_weight_bytes, limit - footprint.total());
  }
  forecast.wanted_bytes = std::max(wanted, report_.footprint.total());
  forecast.report = std::move(report_);
  return forecast;
}

const ValueRef& SessionRun::Read(ValueId value, NodeId /*node*/) {
  if (values_[value]) return values_[value];
  const ValueRef& weight = engine_.weights_[value];
  if (!weight) Fail("{} is needed, but nothing has made it", Quoted(model_[value].name));
  Weights::Stretch* const stretch = engine_.weights_.StretchOf(value);
  if (stretch == nullptr) return weight;
  // Whatever gets it from here would not release its pages.
  const Account::Charge window(account_, std::ssize(weight.bytes()));
  copied_weight_ = ValueRef::Allocate(weight.type(), weight.shape());
  engine_.weights_.Begin(*stretch, weight.bytes());
  std::ranges::copy(weight.bytes(), copied_weight_.bytes().begin());
  engine_.weights_.End(*stretch, weight.bytes(), false);
  return copied_weight_;
}

void SessionRun::Write(ValueId value, const ValueRef& from, NodeId /*node*/) {
  values_[value] = from;
}

runtime::Bytes SessionRun::Place(ValueId value, ElementType type, std::span<const int64_t> shape) {
  return (values_[value] = ValueRef::Allocate(type, shape)).bytes();
}

ValueShape SessionRun::Expected(ValueId value) const {
  const DeclaredType declared = ReadDeclared(model_[value].declared);
  ValueShape shape{declared.type};
  if (!declared.dims) return shape;
  shape.dims.emplace();
  for (const DeclaredDim& dim : *declared.dims)
    shape.dims->emplace_back(std::max<int64_t>(dim.number, 0));
  return shape;
}

}  // namespace onnx_memopt::session
