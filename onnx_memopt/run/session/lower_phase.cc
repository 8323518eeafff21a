#include "onnx_memopt/run/session/lower_phase.h"

#include <ranges>
#include <set>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/run/session/kernel_use.h"
#include "onnx_memopt/shrink/parts/cost.h"

namespace onnx_memopt::session {
namespace {

using parts::Detail;
using parts::NetTensor;
using parts::OpId;
using parts::OpOrder;
using parts::Role;
using parts::TensorId;
using runtime::ValueRef;

// The calls to the system around each use of a streamed weight.
constexpr double kSecondsPerStretch = 10e-6;

NodeId NodeOf(const Model& model, const rewrite::Op& op) {
  return op.node != nullptr ? NodeId(op.node - model.nodes().data()) : NodeId();
}

class Lowerer {
 public:
  Lowerer(const Model& model, const Settings& settings, const Weights& weights,
          KernelCache& kernels, PhaseDraft& draft)
      : model_(model),
        settings_(settings),
        weights_(weights),
        kernels_(kernels),
        draft_(draft),
        work_(draft.work),
        net_(draft.work.net),
        phase_(std::make_unique<Phase>()),
        constants_(draft.constants.begin(), draft.constants.end()) {
    for (const auto& [tensor, number] : work_.numbers) {
      runtime::Array array{net_[tensor].type};
      runtime::AppendNumber(array.type, number, array.bytes);
      constants_[tensor] = ValueRef::Of(array);
    }
  }

  std::unique_ptr<Phase> Lower(const OpOrder& order, double streaming_seconds) && {
    std::vector<TensorId> loaded;
    for (const auto& [value, tensor] : draft_.loads) {
      phase_->loads.push_back({value, RegisterOf(tensor)});
      loaded.push_back(tensor);
    }
    phase_->steps = Steps(order, loaded, 1);
    for (const auto& [value, tensor] : draft_.stores)
      phase_->stores.push_back({value, RegisterOf(tensor)});
    ChooseResident(streaming_seconds);
    return std::move(phase_);
  }

 private:
  Register RegisterOf(TensorId id) {
    if (!id) return kNoRegister;
    if (registers_.size() < net_.tensors.size())
      registers_.resize(net_.tensors.size(), kNoRegister);
    if (registers_[id] != kNoRegister) return registers_[id];
    ValueRef& start = phase_->registers.emplace_back();
    if (const auto constant = constants_.find(id); constant != constants_.end()) {
      start = constant->second;
    } else if (const auto slopes = draft_.element_slopes.find(id);
               slopes != draft_.element_slopes.end()) {
      return registers_[id] = GrowingConstant(id, slopes->second);
    } else if (net_[id].role != Role::kActivation && net_[id].literal) {
      start = Filled(net_[id].type, net_[id].dims, *net_[id].literal);
      phase_->own_bytes += kBytesPerConstant + std::ssize(start.bytes());
    }
    return registers_[id] = static_cast<Register>(phase_->registers.size() - 1);
  }

  // Every layer of a decoder has the same few, and each is made anew in each run.
  Register GrowingConstant(TensorId id, const std::vector<int64_t>& slopes) {
    const Growing elements{net_[id].literal.value(), slopes};
    const auto [entry, is_new] = growing_constants_.try_emplace(
        {net_[id].type, net_[id].dims, elements}, phase_->registers.size() - 1);
    if (is_new)
      phase_->growing_constants.push_back({entry->second, net_[id].type, net_[id].dims, elements});
    return entry->second;
  }

  Growing DimsOf(TensorId id) const {
    const auto slopes = draft_.dim_slopes.find(id);
    return {net_[id].dims,
            slopes != draft_.dim_slopes.end() ? slopes->second : std::vector<int64_t>()};
  }

  Result ResultOf(TensorId id) {
    Result result{RegisterOf(id), net_[id].type, DimsOf(id)};
    if (const auto output = draft_.output_of.find(id); output != draft_.output_of.end()) {
      const std::vector<ValueId>& outputs = model_[kMainScope].outputs;
      result.output = std::ranges::find(outputs, output->second.value) - outputs.begin();
      result.output_dims = DimsOf(output->second.tensor);
    }
    return result;
  }

  TensorId NewTensor(Extents dims, ElementType type) {
    return net_.tensors.Add({.dims = std::move(dims), .type = type});
  }

  void AppendSwapped(rewrite::Op op, OpOrder& order) {
    const auto view = [&](TensorId from, TensorId to) {
      order.push_back(work_.Add({.inputs = {from}, .outputs = {to}, .is_view = true}));
      return to;
    };
    const TensorId result = op.outputs[0];
    const int64_t columns = net_[op.inputs[1]].dims[0];
    const int64_t rows = net_[result].Elements() / columns;
    const auto matrix = [&](int64_t a, int64_t b) {
      return NewTensor({a, b}, ElementType::kFloat);
    };
    const TensorId flat = view(op.inputs[0], matrix(rows, net_[op.inputs[1]].dims[1]));
    op.inputs[0] = std::exchange(op.inputs[1], flat);
    if (op.Input(2)) op.inputs[2] = view(op.inputs[2], matrix(net_[op.inputs[2]].Elements(), 1));
    const TensorId transposed = op.outputs[0] = matrix(columns, rows);
    order.push_back(work_.Add(std::move(op)));
    const TensorId upright = matrix(rows, columns);
    if (auto output = draft_.output_of.extract(result)) draft_.output_of[upright] = output.mapped();
    order.push_back(work_.Add({.type = "Transpose", .inputs = {transposed}, .outputs = {upright}}));
    view(upright, result);
  }

  // Only what is made or taken over here may be freed or overwritten.
  std::vector<Step> Steps(const OpOrder& planned, std::span<const TensorId> loaded, int64_t calls) {
    OpOrder order;
    for (const OpId id : planned) {
      if (work_[id].kind == Detail::Kind::kGiven) continue;
      GainsFromSwapping(net_, net_[id]) ? AppendSwapped(net_[id], order) : order.push_back(id);
    }
    std::vector<Step> steps;
    steps.reserve(order.size());
    for (const OpId id : order) steps.push_back(StepOf(id, calls));
    IdVector<TensorId, char> is_mortal(net_.tensors.size());
    for (const TensorId id : loaded) is_mortal[id] = true;
    for (const OpId id : order) {
      for (const TensorId output : net_[id].outputs) {
        if (output) is_mortal[output] = !net_[output].kept;
      }
    }
    for (size_t position = order.size(); position-- > 0;) {
      const rewrite::Op& op = net_[order[position]];
      Step& step = steps[position];
      for (const auto* operands : {&op.outputs, &op.inputs}) {
        for (const TensorId id : *operands) {
          if (id && std::exchange(is_mortal[id], false)) step.dying.push_back(RegisterOf(id));
        }
      }
      for (size_t slot = 0; slot < std::min<size_t>(op.inputs.size(), 8); ++slot) {
        if ((op.overwrites >> slot & 1) != 0 &&
            std::ranges::count(step.dying, RegisterOf(op.inputs[slot])) > 0)
          step.overwritable.push_back(RegisterOf(op.inputs[slot]));
      }
    }
    // A window must be open before the loop that writes through it.
    if (!work_.windows.empty())
      std::ranges::stable_partition(
          steps, [](const Step& step) { return step.kind == Step::Kind::kWindow; });
    phase_->own_bytes += std::ssize(steps) * static_cast<int64_t>(sizeof(Step));
    return steps;
  }

  void NoteWeight(Step& step, TensorId id, int64_t calls) {
    Weights::Stretch* stretch =
        net_[id].role == Role::kWeight ? weights_.StretchOf(net_[id].source) : nullptr;
    if (stretch == nullptr) return;
    step.weights.push_back({stretch, RegisterOf(id)});
    const auto bytes = static_cast<double>(BytesOf(net_[id].type, net_[id].Elements()));
    streaming_seconds_[stretch] +=
        static_cast<double>(calls) * (kSecondsPerStretch + bytes * parts::kSecondsToStream);
    // A weight is cut because there is no room for all of it.
    if (bytes < static_cast<double>(stretch->bytes.size())) is_cut_.insert(stretch);
  }

  Step StepOf(OpId id, int64_t calls) {
    rewrite::Op op = net_[id];
    const Detail detail = work_[id];
    Step step{.keeps_type =
                  op.is_view && op.Input(0) && net_[op.inputs[0]].type == net_[op.outputs[0]].type,
              .node = NodeOf(model_, op),
              .scratch = op.scratch,
              .packing_bytes = detail.packing_bytes};
    const std::optional<int64_t> steps_per_call =
        draft_.is_lone ? std::nullopt : StepsPerCall(net_, op);
    if (steps_per_call) {
      step.kind = IsRecurrent(*op.node) ? Step::Kind::kRecur : Step::Kind::kAttend;
      step.parted = std::make_unique<Step::Parted>(Step::Parted{.unit = *steps_per_call});
      if (step.kind == Step::Kind::kRecur) CarryState(op);
    } else if (!draft_.is_lone && IsRouted(net_, op, settings_)) {
      step.kind = Step::Kind::kRoute;
      step.parted = std::make_unique<Step::Parted>(
          Step::Parted{.unit = kMostRoutedRows, .keeps_experts = !settings_.least_memory});
    }
    for (const TensorId output : op.outputs) {
      if (output && !work_.windows.contains(output)) step.results.push_back(ResultOf(output));
    }
    if (detail.kind == Detail::Kind::kLoop) {
      step.kind = Step::Kind::kLoop;
      step.parted = std::make_unique<Step::Parted>(Step::Parted{.parts = detail.parts});
      Describe(detail, calls);
      step.parted->body = Steps(detail.body, {}, calls * detail.parts.count());
    } else if (detail.kind != Detail::Kind::kOperator) {
      LowerEdge(op, detail, step, calls);
    } else if (op.is_view || (op.type == "Reshape" && op.node == nullptr) || detail.reads_rows) {
      step.kind = op.is_view          ? Step::Kind::kView
                  : detail.reads_rows ? Step::Kind::kRows
                                      : Step::Kind::kCopy;
      for (const TensorId input : op.inputs) step.inputs.push_back(RegisterOf(input));
      if (step.kind == Step::Kind::kCopy) NoteWeight(step, op.inputs[0], calls);
    } else {
      if (draft_.is_lone) step.kind = Step::Kind::kLone;
      LowerKernel(op, step, calls);
    }
    return step;
  }

  // The last inputs and results of a recurrent layer become its state, whether or not it had them.
  void CarryState(rewrite::Op& op) {
    constexpr size_t kFirstStateSlot = 5;
    const size_t states = op.type == "LSTM" ? 2 : 1;
    const ElementType type = net_[op.inputs[0]].type;
    const Extents dims = {1, net_[op.inputs[0]].dims[1], net_[op.inputs[2]].dims[2]};
    op.inputs.resize(std::max(op.inputs.size(), kFirstStateSlot + states));
    op.outputs.resize(1 + states);
    for (size_t i = 0; i < states; ++i) {
      if (!op.outputs[1 + i]) op.outputs[1 + i] = NewTensor(dims, type);
      TensorId& start = op.inputs[kFirstStateSlot + i];
      if (start) continue;
      start = NewTensor(dims, type);
      constants_[start] = Filled(type, dims, Extents(net_[start].Elements()));
    }
  }

  void LowerKernel(const rewrite::Op& op, Step& step, int64_t calls) {
    KernelRequest request{.op = op, .packing_bytes = step.packing_bytes};
    const Scratch scratch =
        draft_.is_lone ? Scratch{op.scratch, false, op.scratch} : ScratchOf(net_, op, settings_);
    request.is_bounded = scratch.is_bound;
    step.heap = scratch.heap;
    for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
      const TensorId id = op.inputs[slot];
      KernelOperand& operand = request.inputs.emplace_back(KernelOperand{.is_present = bool{id}});
      if (!id) continue;
      operand.type = draft_.is_lone ? draft_.lone_types[slot]
                                    : runtime::InputType{net_[id].type, net_[id].rank()};
      const bool is_state = slot <= 6 && ((step.kind == Step::Kind::kRecur && slot >= 5) ||
                                          (step.kind == Step::Kind::kAttend && slot >= 3));
      const bool is_routed = step.kind == Step::Kind::kRoute;
      if (is_state) step.parted->state_inputs.push_back(step.inputs.size());
      if (op.node != nullptr && slot > 0 && !is_state && !is_routed && HoldsWeights(*op.node) &&
          constants_.contains(id) && net_[id].source) {
        operand.held = net_[id].source;
        continue;
      }
      step.inputs.push_back(RegisterOf(id));
      if (is_routed && (slot == 1 || slot == kRouterWeightsSlot))
        step.parted->by_row.push_back(step.inputs.size() - 1);
      if (is_routed && slot >= 2 && slot != kRouterWeightsSlot &&
          !weights_.ExpertsOf(net_[id].source).empty()) {
        step.parted->experts.push_back(weights_.ExpertsOf(net_[id].source));
      } else {
        NoteWeight(step, id, calls);
      }
    }
    step.kernel = &kernels_.For(request);
    if (step.kernel->reads_unwritten()) step.results[0].starts_as_zeros = true;
  }

  Kernel* MadeUp(std::string_view type, ElementType element) {
    const rewrite::Op op{.type = type, .outputs = {TensorId(0)}};
    const KernelOperand operand{{element}, true};
    return &kernels_.For({op, {operand, operand}});
  }

  void LowerEdge(const rewrite::Op& op, const Detail& detail, Step& step, int64_t calls) {
    const bool takes = detail.kind == Detail::Kind::kTake;
    const TensorId part = takes ? op.outputs[0] : op.inputs[0];
    const TensorId cut = detail.reducer ? net_[detail.reducer].inputs[0] : detail.whole;
    step.kind = takes ? Step::Kind::kTake : detail.reducer ? Step::Kind::kTotal : Step::Kind::kPut;
    step.parted = std::make_unique<Step::Parted>(
        Step::Parted{.cut = detail.cut,
                     .strides = parts::StridesOf(net_[cut], detail.cut),
                     .unit = detail.unit,
                     .length = net_[part].Extent(detail.cut),
                     .is_view = op.is_view});
    step.inputs = {RegisterOf(detail.whole)};
    if (work_.windows.contains(part)) {
      step.kind = Step::Kind::kWindow;
      step.parted->is_written = !takes;
      step.results = {{RegisterOf(part)}};
      return;
    }
    if (takes && !op.is_view) NoteWeight(step, detail.whole, calls);
    if (!takes && !detail.reducer) step.inputs.push_back(RegisterOf(part));
    if (!detail.reducer) return;
    rewrite::Op reducer = net_[detail.reducer];
    reducer.inputs[0] = part;
    LowerKernel(reducer, step, calls);
    using enum parts::Combination;
    const parts::Combination how = parts::CombinationOf(reducer.type).value();
    step.parted->combine = MadeUp(how == kMax   ? "Max"
                                  : how == kMin ? "Min"
                                                : "Add",
                                  net_[part].type);
    if (how == kMean) step.parted->weigh = MadeUp("Mul", net_[part].type);
  }

  void Describe(const Detail& loop, int64_t calls) {
    const Detail& last = work_[loop.body.back()];
    if (!last.whole || !net_[last.whole].source) return;
    phase_->loops.push_back(Format("{}{} along axis {} up to {}", calls > 1 ? "within that, " : "",
                                   Counted(loop.parts.count(), "part"), last.cut.axis,
                                   Quoted(model_[net_[last.whole].source].name)));
  }

  // Those that free the most for their time are streamed first.
  void ChooseResident(double seconds) {
    std::vector<std::pair<Weights::Stretch*, double>> by_cost(streaming_seconds_.begin(),
                                                              streaming_seconds_.end());
    std::ranges::sort(by_cost, {}, [](const auto& entry) {
      const std::span<const std::byte> bytes = entry.first->bytes;
      return std::pair(entry.second / static_cast<double>(bytes.size()), bytes.data());
    });
    // A short run could afford to stream only a few, which would not be worth its time.
    double left = seconds;
    int64_t surplus = 0;
    for (const auto& [stretch, cost] : by_cost)
      surplus += std::ssize(stretch->bytes) * ((left -= cost) >= 0 ? 1 : -1);
    if (surplus < 0) seconds = 0;
    std::set<const Weights::Stretch*> kept;
    for (const auto& [stretch, cost] : by_cost) {
      if (!is_cut_.contains(stretch)) seconds -= cost;
      if (is_cut_.contains(stretch) || seconds >= 0) {
        phase_->streamed.push_back(stretch);
      } else {
        kept.insert(stretch);
        phase_->kept_weight_bytes += std::ssize(stretch->bytes);
      }
    }
    MarkKept(phase_->steps, kept);
  }

  static void MarkKept(std::vector<Step>& steps, const std::set<const Weights::Stretch*>& kept) {
    for (Step& step : steps) {
      for (WeightUse& use : step.weights) use.keeps = kept.contains(use.stretch);
      if (step.parted) MarkKept(step.parted->body, kept);
    }
  }

  const Model& model_;
  const Settings& settings_;
  const Weights& weights_;
  KernelCache& kernels_;
  PhaseDraft& draft_;
  parts::Work& work_;
  parts::Net& net_;
  std::unique_ptr<Phase> phase_;
  std::map<TensorId, ValueRef> constants_;
  std::map<std::tuple<ElementType, Extents, Growing>, Register> growing_constants_;
  IdVector<TensorId, Register> registers_;
  std::map<Weights::Stretch*, double> streaming_seconds_;
  std::set<const Weights::Stretch*> is_cut_;
};

}  // namespace

Peak PeakOf(const Model& model, const parts::Work& work, const OpOrder& order) {
  const parts::Profile profile = ProfileOf(work, order);
  const auto highest = std::ranges::max_element(profile.during);
  const OpId id = order[highest - profile.during.begin()];
  Peak peak =
      work[id].kind == Detail::Kind::kLoop
          ? PeakOf(model, work, work[id].body)
          : Peak{0, work.net[id].scratch, work.WeightBytes(id), NodeOf(model, work.net[id])};
  peak.bytes = *highest;
  return peak;
}

std::unique_ptr<Phase> LowerPhase(const Model& model, const Settings& settings,
                                  const Weights& weights, KernelCache& kernels, PhaseDraft& draft,
                                  const parts::Split& split, double streaming_seconds) {
  const Peak peak = PeakOf(model, draft.work, split.order);
  const auto outputs = draft.output_of;
  std::unique_ptr<Phase> phase =
      Lowerer(model, settings, weights, kernels, draft).Lower(split.order, streaming_seconds);
  draft.output_of = outputs;
  phase->premises = draft.premises;
  phase->end = draft.end;
  phase->most_slack = draft.most_slack;
  phase->peak = peak;
  phase->given_bytes = draft.given_bytes;
  phase->output_bytes = draft.output_bytes;
  if (draft.is_lone) phase->lone_string_bytes = draft.string_bytes;
  phase->own_bytes +=
      static_cast<int64_t>(sizeof(Phase) + phase->premises.size() * sizeof(Premise));
  return phase;
}

}  // namespace onnx_memopt::session
