#pragma once

#include <functional>

#include "onnx_memopt/run/session/phase.h"

namespace onnx_memopt::session {

// Gives the memory for the model's output at this position.
using OutputMaker =
    std::function<runtime::ValueRef(size_t position, ElementType, std::span<const int64_t> shape)>;

// Runs the steps of one phase, on the registers of one run.
class StepRunner {
 public:
  // Without `make_output`, outputs come from the account as any tensor does.
  StepRunner(const Model& model, Weights& weights, KernelCache& kernels, runtime::Account& account,
             const OutputMaker& make_output, std::vector<runtime::ValueRef>& registers,
             int64_t slack)
      : model_(model),
        weights_(weights),
        kernels_(kernels),
        account_(account),
        make_output_(make_output),
        registers_(registers),
        slack_(slack) {}

  // Throws std::bad_alloc if the account refuses, and OrtError if a kernel fails.
  void Run(const std::vector<Step>& steps) { RunSteps(steps, {}); }
  // The last that has begun to run.
  NodeId node() const { return node_; }

 private:
  using ValueRef = runtime::ValueRef;

  struct Place {
    const parts::Parts* parts = nullptr;
    int64_t part = 0;
  };

  // A part that is not made: rows of `length` bytes that lie `pitch` apart in the whole.
  struct Window {
    std::byte* start = nullptr;
    int64_t length = 0;
    int64_t pitch = 0;
    parts::Range open;  // The bytes of each row that may be copied.
  };

  void RunSteps(const std::vector<Step>& steps, Place place);
  void RunStep(const Step& step, Place place);
  ValueRef& Make(const Result& result);
  ValueRef& MakeOn(const ValueRef& bytes, const Result& result, int64_t offset = 0);
  Few<ValueRef> InputsOf(const Step& step, size_t first = 0) const;
  void Call(Kernel& kernel, const Few<ValueRef>& inputs, std::span<OrtValue*> outputs);
  ValueRef CallInto(Kernel& kernel, const Few<ValueRef>& inputs, ValueRef output);

  void RunKernel(const Step& step);
  void RunChain(const Step& step);
  void RunLone(const Step& step);

  // These call a kernel for a few rows at a time, and are in row_steps.cc.
  void Recur(const Step& step);
  void Attend(const Step& step);
  void Route(const Step& step);

  // These are the edges of a loop's body, and are in loop_steps.cc.
  void Open(const Step& step, Place place);
  // Between `count` positions of the step's whole from `start` on, and those of `part` from `first`
  // on.
  void Copy(const Step& step, int64_t start, const ValueRef& part, int64_t first, int64_t count);
  void Take(const Step& step, Place place);
  void Put(const Step& step, Place place);
  void Total(const Step& step, Place place);

  const Model& model_;
  Weights& weights_;
  KernelCache& kernels_;
  runtime::Account& account_;
  const OutputMaker& make_output_;
  std::vector<ValueRef>& registers_;
  int64_t slack_;
  std::map<Register, Window> windows_;
  int64_t reserved_for_chains_ = 0;
  int64_t reserved_for_experts_ = 0;
  NodeId node_;
};

}  // namespace onnx_memopt::session
