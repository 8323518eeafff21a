#include "onnx_memopt/run/interpreter/slots.h"

#include <algorithm>
#include <cstring>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/constants.h"
#include "onnx_memopt/model/tensor/array_file.h"
#include "onnx_memopt/run/interpreter/growth.h"

namespace onnx_memopt::runtime {
namespace {

// Eigen takes the elements before the first such boundary one at a time, with other rounding.
constexpr int kVectorBytes = 16;

}  // namespace

Slots::Slots(const Program& program, const PlannedMemoryBlocks& memory)
    : program_(&program), slots_(program.model.values().size()) {
  for (const ValueId id : slots_.ids()) {
    Slot& slot = slots_[id];
    slot.planned = program.schedule.index[id];
    if (slot.planned == nullptr) continue;
    slot.room = memory.Of(*slot.planned);
    const ElementType type = program.shapes[id].type;
    const int boundary = IsFloatingPoint(type) ? kVectorBytes : std::max(BitsOf(type) / 8, 1);
    slot.misaligned = reinterpret_cast<uintptr_t>(slot.room.data()) % boundary != 0;
    if (const auto shape = program.ShapeAhead(id)) {
      Shape(id, type, *shape);
      slot.exact = true;
    }
  }
  const Model& model = program.model;
  for (const PlannedState& pair : program.plan.state) {
    const ValueId next = model.Find(kMainScope, pair.output);
    if (!pair.grows || model[model[next].producer].Is("Concat")) continue;
    for (Slot* cache : {&slots_[model.Find(kMainScope, pair.input)], &slots_[next]}) {
      if (cache->misaligned)
        Fail("the state {} is aligned less than attention needs; plan with {} 16",
             Quoted(pair.input), Option("--alignment"));
      cache->with_gaps =
          ValueRef::At(cache->room.data(), cache->value.type(), ShapeAtCapacity(*cache));
      cache->used = cache->room;
    }
  }
}

void Slots::TakeUnplanned(Slots& other) {
  for (const ValueId id : slots_.ids()) {
    if (slots_[id].planned == nullptr && other[id].planned == nullptr)
      slots_[id].value = std::move(other.slots_[id].value);
  }
}

const ValueRef& Slots::Get(ValueId id) {
  ValueRef& value = slots_[id].value;
  if (value) return value;
  const Model& model = program_->model;
  if (!IsWeight(model, id))
    Fail<CheckFailed>("{} is needed, but no node has made it", Quoted(model[id].name));
  return value = ValueRef::Of(ArrayOfWeight(model, id));
}

Bytes Slots::Shape(ValueId id, ElementType type, std::span<const int64_t> shape) {
  Slot& slot = slots_[id];
  const std::string_view name = program_->model[id].name;
  const ValueShape& wanted = program_->shapes[id];
  if (type != wanted.type || (slot.exact && !std::ranges::equal(shape, slot.value.shape()))) {
    Fail<CheckFailed>("{} is {}, and the plan expects {}{}", Quoted(name), Describe(type, shape),
                      NameOf(wanted.type), wanted.dims ? ToString(*wanted.dims) : "");
  }
  if (slot.exact) return slot.used;
  const int64_t bytes = BytesOf(type, ElementCount(shape));
  if (bytes > std::ssize(slot.room)) {
    Fail<CheckFailed>("{} is {} and needs {} bytes, but the plan gives it {}{}", Quoted(name),
                      Describe(type, shape), bytes, slot.room.size(),
                      program_->plan.bounds.empty() ? "" : "; plan with a larger --bound");
  }
  slot.value = ValueRef::At(slot.room.data(), type, shape);
  return slot.used = slot.room.first(bytes);
}

void Slots::Put(ValueId id, const ValueRef& value) {
  if (slots_[id].planned == nullptr) {
    slots_[id].value = value;
    return;
  }
  const Bytes from = value.bytes();
  const Bytes to = Shape(id, value.type(), value.shape());
  if (!from.empty()) std::memmove(to.data(), from.data(), from.size());
}

void Slots::Drop(ValueId id) {
  if (slots_[id].planned == nullptr) slots_[id].value = {};
}

}  // namespace onnx_memopt::runtime
