#pragma once

#include <set>
#include <vector>

#include "onnx_memopt/run/interpreter/control_flow.h"
#include "onnx_memopt/run/interpreter/slots.h"

namespace onnx_memopt::runtime {

// Told of each thing that happens to the planned bytes. A run without one does none of this.
class Observer {
 public:
  virtual ~Observer() = default;
  // The inputs are in place.
  virtual void Began() {}
  virtual void BeforeStep(const Step&) {}
  // `node` is the ID that names nothing for the caller. `moved` is false for a view.
  virtual void Reads(ValueId, NodeId /*node*/) {}
  virtual void Wrote(ValueId, NodeId /*node*/, bool /*moved*/) {}
  virtual void AfterStep(const Step&) {}
  virtual void Released(ValueId) {}
  virtual void Ended() {}
};

// The state of running a Program: its memory, its tensors and its kernels' random generators. It
// runs the nodes one at a time, each tensor at its planned address, and takes the plan on trust,
// but for the bounds of its blocks.
class Interpreter final : private Frame {
 public:
  // Makes the kernels, and folds the constants. `kernels` must outlive it.
  Interpreter(std::shared_ptr<const Program> program, Kernels& kernels);

  // Before any input is set.
  void Watch(Observer& observer) { observer_ = &observer; }

  // Goes on with a program for another binding of the same plan. A state stays set if it has the
  // shape that it needs there. Other inputs must be set again.
  void MoveTo(std::shared_ptr<const Program> program);

  // Throws Error if the plan does not allow the value.
  void SetInput(ValueId input, const Array& array);
  // The tensor that the caller is about to fill.
  const ValueRef& PrepareInput(ValueId input, ElementType type, std::span<const int64_t> shape);
  bool IsState(ValueId input) const { return program_->next_of.contains(input); }
  void Run(bool with_training_step);
  // Throws Error unless the value outlasts a run, and that run has been made.
  ValueRef Result(ValueId value);
  // The shape of what a state holds for the next run; nothing before it is set.
  std::optional<std::vector<int64_t>> ShapeOfState(ValueId input) const;

  const Program& program() const { return *program_; }
  const PlannedMemoryBlocks& memory() const { return memory_; }
  const Slots& slots() const { return slots_; }
  Bytes ScratchOf(const Step& step) const;
  // The step's outputs, made in fresh memory.
  std::vector<ValueRef> Rehearse(const Step& step);

 private:
  const ValueRef& Read(ValueId value, NodeId node) override;
  void Write(ValueId value, const ValueRef& from, NodeId node) override;
  Bytes Place(ValueId value, ElementType type, std::span<const int64_t> shape) override;
  void Filled(ValueId value, NodeId node) override;
  std::optional<Bytes> RoomOf(ValueId value) const override;
  ValueShape Expected(ValueId value) const override { return program_->shapes[value]; }
  void RunBody(ScopeId body) override { RunScope(body); }
  void ReleaseResult(ValueId value) override;

  void ForgetResults();
  std::optional<InputType> TypeAhead(ValueId value) const;
  const Session& SessionOf(const Step& step);
  void RequireInputs(bool with_training_step);
  void RequireFit(ValueId input, ElementType type, std::span<const int64_t> shape) const;
  void MarkAsSet(ValueId input);

  void Fold(ScopeId scope);
  void RunScope(ScopeId scope, size_t end_node = SIZE_MAX);
  void RunStep(const Step& step);
  void RunKernel(const Step& step);
  void Call(const Step& step, bool in_place);
  void AddInto(ValueId total, const ValueRef& term);
  void Release(ValueId value);

  std::shared_ptr<const Program> program_;
  const Model& model_;
  Kernels& kernels_;
  PlannedMemoryBlocks memory_;
  Slots slots_;
  Observer* observer_ = nullptr;
  IdVector<NodeId, std::shared_ptr<const Session>> sessions_;
  std::map<ValueId, std::vector<std::byte>> remembered_;  // The outputs of steps that repeat.
  std::set<ScopeId> folded_;

  IdVector<ValueId, char> is_set_;  // For inputs.
  IdVector<ValueId, char> is_result_;
  std::vector<ValueId> results_;  // What the last run left.

  // For the call in progress.
  std::vector<const OrtValue*> arguments_;
  std::vector<OrtValue*> destinations_;
  std::vector<ValueRef> temporaries_;  // For each output that is not written in place.
};

}  // namespace onnx_memopt::runtime
