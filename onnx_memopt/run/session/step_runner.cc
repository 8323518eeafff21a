#include "onnx_memopt/run/session/step_runner.h"

#include <boost/scope/scope_exit.hpp>
#include <ranges>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/interrupt.h"
#include "onnx_memopt/base/platform/system.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/ort/interface/ort_library.h"

namespace onnx_memopt::session {
namespace {

using runtime::ValueRef;

// malloc would keep a kernel's freed heap, and the plan gives that room to the next step.
constexpr int64_t kLeastTrimmedBytes = 1 << 20;

int64_t BytesOutsidePool(const Step& step, const std::vector<ValueRef>& registers) {
  if (step.kind == Step::Kind::kChain) return 0;
  int64_t bytes = step.heap + step.packing_bytes;
  for (const WeightUse& use : step.weights)
    bytes += use.stretch->is_resident ? 0 : std::ssize(registers[use.from].bytes());
  return bytes;
}

// Releases a step's streamed weights however it ends.
class WeightsInUse {
 public:
  WeightsInUse(Weights& weights, const Step& step, const std::vector<ValueRef>& registers)
      : weights_(weights), step_(step), registers_(registers) {
    for (const WeightUse& use : step.weights)
      weights.Begin(*use.stretch, registers[use.from].bytes());
  }
  WeightsInUse(const WeightsInUse&) = delete;
  WeightsInUse& operator=(const WeightsInUse&) = delete;
  ~WeightsInUse() {
    for (const WeightUse& use : step_.weights)
      weights_.End(*use.stretch, registers_[use.from].bytes(), use.keeps);
  }

 private:
  Weights& weights_;
  const Step& step_;
  const std::vector<ValueRef>& registers_;
};

}  // namespace

void StepRunner::RunSteps(const std::vector<Step>& steps, Place place) {
  for (const Step& step : steps) {
    CheckForInterrupt();
    if (step.node) node_ = step.node;
    try {
      const runtime::Account::Charge charge(account_, BytesOutsidePool(step, registers_));
      const WeightsInUse in_use(weights_, step, registers_);
      RunStep(step, place);
      if (step.heap >= kLeastTrimmedBytes && account_.has_limit()) TrimHeap();
    } catch (const runtime::OrtError& error) {
      if (!step.node) throw;
      throw runtime::OrtError(Format("{}: {} failed: {}", Printable(model_.path().string()),
                                     model_.Describe(step.node), error.what()),
                              error.status());
    }
    for (const Register dying : step.dying) registers_[dying] = {};
  }
}

void StepRunner::RunStep(const Step& step, Place place) {
  using enum Step::Kind;
  switch (step.kind) {
    case kKernel:
      return RunKernel(step);
    case kLone:
      return RunLone(step);
    case kView:
      MakeOn(registers_[step.inputs[0]], step.results[0]);
      return;
    case kCopy:
      std::ranges::copy(registers_[step.inputs[0]].bytes(), Make(step.results[0]).bytes().begin());
      return;
    case kRows:
      return weights_.ReadRows(registers_[step.inputs[0]], registers_[step.inputs[1]],
                               Make(step.results[0]).bytes());
    case kRecur:
      return Recur(step);
    case kAttend:
      return Attend(step);
    case kRoute:
      return Route(step);
    case kLoop:
      for (const Result& result : step.results) Make(result);
      for (int64_t part = 0; part < step.parted->parts.count(); ++part)
        RunSteps(step.parted->body, {&step.parted->parts, part});
      return;
    case kChain:
      return RunChain(step);
    case kTake:
      return Take(step, place);
    case kPut:
      return Put(step, place);
    case kTotal:
      return Total(step, place);
    case kWindow:
      return Open(step, place);
  }
}

ValueRef& StepRunner::Make(const Result& result) {
  if (result.output && make_output_)
    return MakeOn(make_output_(*result.output, result.type, SpanOf(result.output_dims.At(slack_))),
                  result);
  return registers_[result.to] = ValueRef::Allocate(result.type, SpanOf(result.dims.At(slack_)));
}

ValueRef& StepRunner::MakeOn(const ValueRef& bytes, const Result& result, int64_t offset) {
  return registers_[result.to] = bytes.View(result.type, SpanOf(result.dims.At(slack_)), offset);
}

Few<ValueRef> StepRunner::InputsOf(const Step& step, size_t first) const {
  Few<ValueRef> inputs;
  for (const Register input : step.inputs | std::views::drop(first))
    inputs.push_back(registers_[input]);
  return inputs;
}

void StepRunner::Call(Kernel& kernel, const Few<ValueRef>& inputs, std::span<OrtValue*> outputs) {
  Few<const OrtValue*> arguments;
  for (const ValueRef& input : inputs) arguments.push_back(input.get());
  account_.set_may_refuse(kernel.may_be_refused());
  account_.set_clears_blocks(kernel.reads_unwritten());
  const boost::scope::scope_exit restore([&] {
    account_.set_may_refuse(true);
    account_.set_clears_blocks(false);
  });
  kernels_.Run(kernel, account_, {arguments.data(), arguments.size()}, outputs);
  if (account_.shortfall()) throw std::bad_alloc();
}

ValueRef StepRunner::CallInto(Kernel& kernel, const Few<ValueRef>& inputs, ValueRef output) {
  OrtValue* destination = output.get();
  Call(kernel, inputs, {&destination, 1});
  return output;
}

void StepRunner::RunKernel(const Step& step) {
  // The plan says which inputs the kernel may write over. Only the run knows who else has them.
  const auto spare = std::ranges::find_if(
      step.overwritable, [&](Register input) { return registers_[input].IsOnlyOwner(); });
  Few<OrtValue*> outputs;
  for (const Result& result : step.results) {
    if (outputs.empty() && spare != step.overwritable.end()) {
      MakeOn(registers_[*spare], result);
    } else {
      Make(result);
    }
    if (result.starts_as_zeros) std::ranges::fill(registers_[result.to].bytes(), std::byte{0});
    outputs.push_back(registers_[result.to].get());
  }
  Call(*step.kernel, InputsOf(step), {outputs.data(), outputs.size()});
}

// The plan is for the body. The chain needs room besides, and all its weights at once.
void StepRunner::RunChain(const Step& step) {
  const std::vector<Step>& body = step.parted->body;
  const auto has_its_weights = [](const Step& link) {
    return std::ranges::all_of(
        link.weights, [](const WeightUse& use) { return use.stretch->is_resident.load(); });
  };
  const int64_t more = std::max<int64_t>(
      step.scratch + step.kernel->spare_bytes() + 2 * step.packing_bytes - reserved_for_chains_, 0);
  bool has_failed = false;
  if (const Weights::Pin pin(weights_); step.kernel->may_be_chained() &&
                                        std::ranges::all_of(body, has_its_weights) &&
                                        account_.ReserveMoreIfFree(more)) {
    reserved_for_chains_ += more;
    try {
      const runtime::Account::Charge charge(account_, step.packing_bytes);
      return RunKernel(step);
    } catch (const runtime::OrtError&) {
      has_failed = true;
    }
  }
  // If the input is to blame, it fails again here, and names its node.
  RunSteps(body, {});
  if (has_failed) step.kernel->NeverChain();
}

void StepRunner::RunLone(const Step& step) {
  const Node& node = model_[step.node];
  Few<ValueRef> inputs = InputsOf(step);
  if (AliasingOf(node).holds_inputs || !node.bodies.empty()) {
    for (ValueRef& input : inputs) {
      if (input.kind() == ValueKind::kTensor) input = input.CloneToBeHeld();
    }
  }
  Few<OrtValue*> outputs(step.results.size());
  const auto take_outputs = [&] {
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] != nullptr) registers_[step.results[i].to] = ValueRef(outputs[i]);
    }
  };
  try {
    Call(*step.kernel, inputs, {outputs.data(), outputs.size()});
  } catch (const std::bad_alloc&) {
    take_outputs();
    throw;
  }
  take_outputs();
}

}  // namespace onnx_memopt::session
