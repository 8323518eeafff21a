#include "onnx_memopt/run/session/engine.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <ranges>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/platform/pages.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/shapes/binding.h"
#include "onnx_memopt/ort/interface/ort_library.h"
#include "onnx_memopt/ort/stock/kernel_table.h"
#include "onnx_memopt/run/session/session_run.h"

namespace onnx_memopt::session {
namespace {

using runtime::Account;
using runtime::ValueRef;

// What is on the heap beside tensors, weights and kernels, as measured on Linux: the stacks that
// kernels touch, and for each node its indexes and its share of planning.
constexpr int64_t kBytesPerSession = 768 << 10;
constexpr int64_t kBytesPerStack = 128 << 10;
constexpr int64_t kBytesPerNode = 3 << 10;
// Pages that are only partly used: at the ends of heaps, of stacks and of the weights in use.
constexpr int64_t kPartPages = 16;
// A model that runs as one kernel holds its weights twice while that is made.
constexpr int64_t kMostWeightsToRunWhole = 6 << 20;

bool MayRunWhole(const Model& model, const Settings& settings, const Weights& weights) {
  const auto needs_own_step = [](const Node& node) {
    return runtime::SeedKindOf(node) != runtime::SeedKind::kNone ||
           stock::FactsOf(node).reads_unwritten || (!node.bodies.empty() && !node.Is("If"));
  };
  return !settings.pool->limit() && !settings.least_memory && !settings.arena_budget &&
         weights.total_bytes() <= kMostWeightsToRunWhole &&
         std::ranges::none_of(model.nodes(), needs_own_step);
}

// Whatever ONNX Runtime would refuse.
void RequireAsDeclared(const Model& model, ValueId input, const ValueRef& value) {
  const DeclaredType declared = ReadDeclared(model[input].declared);
  if (declared.kind != ValueKind::kTensor) return;
  if (value.kind() != ValueKind::kTensor)
    runtime::FailAsBadArgument(Format("the input {} must be a tensor", Quoted(model[input].name)));
  const auto fits = [](int64_t size, const DeclaredDim& dim) {
    return dim.number < 0 || dim.number == size;
  };
  // It takes a shape without axes for one that says nothing.
  if (value.type() == declared.type && (!declared.dims || declared.dims->empty() ||
                                        std::ranges::equal(value.shape(), *declared.dims, fits)))
    return;
  std::string dims;
  for (const DeclaredDim& dim : declared.dims.value_or(std::vector<DeclaredDim>()))
    dims += (dims.empty() ? "" : ",") + (dim.number >= 0    ? std::to_string(dim.number)
                                         : dim.name.empty() ? "?"
                                                            : Printable(dim.name));
  runtime::FailAsBadArgument(Format("the input {} is {}, but the model takes {}{}",
                                    Quoted(model[input].name),
                                    runtime::Describe(value.type(), value.shape()),
                                    NameOf(declared.type), declared.dims ? "[" + dims + "]" : ""));
}

std::string NameOfAxis(const Value& input, size_t axis, const DeclaredDim& dim) {
  return dim.name.empty() ? AxisName(input.name, axis) : std::string(dim.name);
}

}  // namespace

std::shared_ptr<Engine> Engine::Open(Model model, WeightFile file, Settings settings) {
  runtime::ExpectThreads(settings.threads);
  runtime::Api();
  const std::shared_ptr<Engine> engine(
      new Engine(std::move(model), std::move(file), std::move(settings)));
  engine->settings_.pool->AddSpareHolder(engine);
  return engine;
}

Engine::Engine(Model model, WeightFile file, Settings settings)
    : model_(std::move(model)),
      settings_(std::move(settings)),
      kept_(settings_.pool, Account::Kind::kKept),
      program_(model_, settings_.block_channels),
      weights_(model_, std::move(file), settings_.pool, kept_),
      kernels_(model_, settings_, weights_, kept_),
      planner_(model_, program_, weights_, settings_, kernels_, kept_),
      may_run_whole_(MayRunWhole(model_, settings_, weights_)),
      state_account_(settings_.pool, Account::Kind::kKept) {
  kept_.Insist(kBytesPerSession + kPartPages * PageBytes() +
               kBytesPerStack * (settings_.threads - 1) +
               kBytesPerNode * std::ssize(model_.nodes()) +
               static_cast<int64_t>(model_.proto().SpaceUsedLong()));
  for (const auto& [input, output] : settings_.state) {
    const ValueId from = model_.Find(kMainScope, input);
    const ValueId to = model_.Find(kMainScope, output);
    if (!from || !to || !ReadDeclared(model_[from].declared).dims)
      Fail("{}: the state {} must be an input with a shape", Printable(model_.path().string()),
           Quoted(input));
    state_[from] = to;
  }
  last_run_.footprint = FootprintAt({}, 0, 0);
  if (!settings_.pool->limit()) return;
  RequireCountable();
  if (last_run_.footprint.total() > settings_.pool->limit())
    FailAsTooLarge("", last_run_.footprint, {});
}

// The caller's side of these is as large again, in a form that only the caller knows.
void Engine::RequireCountable() const {
  for (const auto* values : {&model_[kMainScope].inputs, &model_[kMainScope].outputs}) {
    for (const ValueId value : *values) {
      const ValueKind kind = ReadDeclared(model_[value].declared).kind;
      if (kind == ValueKind::kTensor || weights_[value]) continue;
      Fail<CheckFailed>(
          "{}: no limit can be kept, because {} is {}, whose memory cannot be counted",
          Printable(model_.path().string()), Quoted(model_[value].name), NameOf(kind));
    }
  }
}

Footprint Engine::FootprintAt(const Peak& peak, int64_t held, int64_t interface) const {
  const int64_t tensors = held + peak.bytes - peak.scratch - peak.window;
  return {.arena = std::max<int64_t>(tensors - interface, 0),
          .interface = std::min(interface, tensors),
          .scratch = peak.scratch,
          .window = peak.window,
          .session = settings_.pool->limit() ? settings_.pool->kept_bytes() : kept_.held()};
}

void Engine::FailAsTooLarge(const std::string& inputs, const Footprint& least, NodeId at) const {
  const std::optional<int64_t> limit = settings_.pool->limit();
  const bool by_arena = settings_.arena_budget && least.total() <= limit.value_or(INT64_MAX);
  Fail<CheckFailed>(
      "{}: {} does not fit in {}{}{}. The least that was reached is {} ({} bytes): {}{}{}",
      Printable(model_.path().string()), by_arena ? "its arena" : "it",
      HumanBytes(by_arena ? *settings_.arena_budget : limit.value_or(0)),
      !by_arena && settings_.pool->is_automatic() ? " (the limit that \"auto\" found)" : "",
      inputs.empty() ? "" : " with " + inputs, HumanBytes(least.total()), least.total(),
      least.Describe(), at ? ". That is needed at " + model_.Describe(at) : "",
      inputs.empty() ? "" : EndlessState());
}

std::string Engine::EndlessState() const {
  for (const ValueId input : state_ | std::views::keys) {
    const std::vector<DeclaredDim> dims = ReadDeclared(model_[input].declared).dims.value();
    for (size_t axis = 1; axis < dims.size(); ++axis) {
      const std::string name = NameOfAxis(model_[input], axis, dims[axis]);
      if (const auto range = settings_.sizes.find(name);
          range != settings_.sizes.end() && range->second.open)
        return Format(". The state {} grows along {}, which has no end; reset the state to free it",
                      Quoted(model_[input].name), Quoted(name));
    }
  }
  return "";
}

std::unique_lock<std::mutex> Engine::TakeTurn() {
  if (state_.empty()) return {};
  {
    const std::scoped_lock lock(runtime::SessionsLock());
    // The thread that had its turn is not in a forked child.
    if (std::exchange(turn_forks_, runtime::ForkCount()) != runtime::ForkCount())
      std::construct_at(&turn_);
  }
  return std::unique_lock(turn_);
}

// An axis that no other input decides is as short as its range allows. A batch has one sample.
std::vector<int64_t> Engine::FirstShapeOf(ValueId state, const Inputs& fed) const {
  std::map<std::string, int64_t> sizes;
  for (const auto& [name, range] : settings_.sizes) sizes[name] = range.low;
  for (const auto& [input, value] : fed) {
    const DeclaredType declared = ReadDeclared(model_[input].declared);
    for (size_t axis = 0; declared.dims && axis < declared.dims->size(); ++axis)
      sizes[NameOfAxis(model_[input], axis, (*declared.dims)[axis])] = value.shape()[axis];
  }
  std::vector<int64_t> shape;
  const DeclaredType declared = ReadDeclared(model_[state].declared);
  for (const DeclaredDim& dim : declared.dims.value()) {
    const auto size =
        sizes.try_emplace(NameOfAxis(model_[state], shape.size(), dim), shape.empty());
    shape.push_back(dim.number >= 0 ? dim.number : size.first->second);
  }
  return shape;
}

void Engine::RequireRoomInState(ValueId input) const {
  const std::vector<int64_t>& shape = state_values_.at(input).shape();
  const std::vector<DeclaredDim> dims = ReadDeclared(model_[input].declared).dims.value();
  for (size_t axis = 0; axis < std::min(dims.size(), shape.size()); ++axis) {
    const std::string name = NameOfAxis(model_[input], axis, dims[axis]);
    const auto range = settings_.sizes.find(name);
    if (range == settings_.sizes.end() || range->second.open || shape[axis] <= range->second.high)
      continue;
    Fail<CheckFailed>(
        "{}: the cache is full: {} holds {} rows, and a run can start from at most {}; reset the "
        "state, or prepare the model with a longer range of {}",
        Printable(model_.path().string()), Quoted(model_[input].name), shape[axis],
        range->second.high, Quoted(name));
  }
}

std::vector<ValueRef> Engine::Run(const Inputs& inputs, const OutputSink& sink) {
  for (const auto& [input, value] : inputs) RequireAsDeclared(model_, input, value);
  for (const ValueId input : model_[kMainScope].inputs) {
    if (model_[input].origin == Origin::kInput && !inputs.contains(input) &&
        !state_.contains(input))
      runtime::FailAsBadArgument(Format("the input {} is missing", Quoted(model_[input].name)));
  }
  const std::unique_lock turn = TakeTurn();
  if (state_is_damaged_)
    Fail("{}: the last run failed halfway, so its state must be reset",
         Printable(model_.path().string()));
  weights_.RequireUnchanged();
  weights_.StartReadingAhead();
  for (const ValueId input : state_values_ | std::views::keys) {
    if (!inputs.contains(input)) RequireRoomInState(input);
  }
  SessionRun run(*this, inputs, sink);
  std::vector<ValueId> carried;
  for (const ValueId input : state_ | std::views::keys) {
    if (inputs.contains(input)) continue;
    if (state_values_.contains(input)) {
      run.SetState(carried.emplace_back(input), std::move(state_values_.extract(input).mapped()));
    } else {
      run.SetStateToZeros(input, FirstShapeOf(input, inputs));
    }
  }
  const auto keep = [&](ValueId input, ValueRef value) {
    state_account_.Adopt(value.bytes().data());
    state_values_[input] = std::move(value);
  };
  std::vector<ValueRef> outputs;
  try {
    if (!state_.empty()) state_is_damaged_ = true;
    run.Execute();
    outputs = run.TakeOutputs();
  } catch (...) {
    if (run.has_begun() || state_.empty()) throw;
    for (const ValueId input : carried) keep(input, run.Peek(input));
    state_is_damaged_ = false;
    throw;
  }
  for (const auto& [input, output] : state_) keep(input, run.Peek(output));
  if (!state_.empty()) state_is_damaged_ = false;
  weights_.RequireUnchanged();
  Record(run.TakeReport());
  return outputs;
}

Engine::Forecast Engine::ForecastFor(const Inputs& inputs) {
  const OutputSink sink;
  return SessionRun(*this, inputs, sink).Forecast();
}

void Engine::Record(RunReport report) {
  const std::scoped_lock lock(runtime::SessionsLock());
  // Weights that stayed after the peak filled only what it had left.
  Footprint& footprint = report.footprint;
  const int64_t limit = settings_.pool->limit().value_or(INT64_MAX);
  footprint.packed = std::clamp<int64_t>(limit - footprint.total(), 0, kernels_.packed_bytes());
  footprint.resident = std::clamp<int64_t>(limit - footprint.total(), 0, weights_.resident_bytes());
  if (footprint.total() > largest_run_.footprint.total()) largest_run_ = report;
  last_run_ = std::move(report);
}

RunReport Engine::last_run() const {
  const std::scoped_lock lock(runtime::SessionsLock());
  return last_run_;
}

RunReport Engine::largest_run() const {
  const std::scoped_lock lock(runtime::SessionsLock());
  return largest_run_;
}

ValueRef Engine::ValueOfState(ValueId input) {
  const std::unique_lock turn = TakeTurn();
  return state_values_.contains(input) ? state_values_[input].Clone() : ValueRef();
}

void Engine::ResetState() {
  const std::unique_lock turn = TakeTurn();
  if (state_.empty()) return;
  state_values_.clear();
  state_is_damaged_ = false;
}

void Engine::ReleaseMemory() {
  weights_.GiveWay(INT64_MAX);
  settings_.pool->ReleaseFreePages();
}

// Mapping a weight again takes less time than packing one.
void Engine::GiveWay(int64_t bytes) { kernels_.GiveWay(bytes - weights_.GiveWay(bytes)); }

}  // namespace onnx_memopt::session
