#pragma once

#include "onnx_memopt/ort/interface/ort_value.h"
#include "onnx_memopt/run/interpreter/planned_memory.h"
#include "onnx_memopt/run/interpreter/program.h"

namespace onnx_memopt::runtime {

// Where one of the model's values is during a run.
struct Slot {
  ValueRef value;
  const PlannedTensor* planned = nullptr;
  Bytes room;  // What the plan gives it.
  Bytes used;  // What it fills of that now.
  // Its shape is known ahead, so `value` never changes.
  bool exact = false;
  // For a cache that attention keeps with room after each head: the tensor that the kernel is
  // given.
  ValueRef with_gaps;
  // Kernels would round differently, or fault, at its address: they work on a copy.
  bool misaligned = false;
};

class Slots {
 public:
  // Throws CheckFailed if a tensor does not fit where the plan puts it.
  Slots(const Program& program, const PlannedMemoryBlocks& memory);

  // Takes the values that are outside the plan from the slots of another program for this model.
  void TakeUnplanned(Slots& other);

  const Slot& operator[](ValueId id) const { return slots_[id]; }
  // Reads a weight at its first use.
  const ValueRef& Get(ValueId id);
  // Copies to a planned address, and otherwise keeps the reference. Throws CheckFailed if the value
  // is not what the plan expects.
  void Put(ValueId id, const ValueRef& value);
  // Gives a planned value its shape for this run, and returns its bytes.
  Bytes Shape(ValueId id, ElementType type, std::span<const int64_t> shape);
  // Frees a value that is outside the plan.
  void Drop(ValueId id);

 private:
  const Program* program_;
  IdVector<ValueId, Slot> slots_;
};

}  // namespace onnx_memopt::runtime
