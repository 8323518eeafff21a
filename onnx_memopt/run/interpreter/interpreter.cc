#include "onnx_memopt/run/interpreter/interpreter.h"

#include <algorithm>
#include <cstring>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/tensor/array_file.h"
#include "onnx_memopt/run/interpreter/growth.h"

namespace onnx_memopt::runtime {
namespace {

void Move(std::span<const std::byte> from, Bytes to) {
  if (!from.empty()) std::memmove(to.data(), from.data(), from.size());
}

}  // namespace

Interpreter::Interpreter(std::shared_ptr<const Program> program, Kernels& kernels)
    : program_(std::move(program)),
      model_(program_->model),
      kernels_(kernels),
      memory_(program_->plan, program_->layout),
      slots_(*program_, memory_),
      sessions_(model_.nodes().size()),
      is_set_(model_.values().size()),
      is_result_(model_.values().size()) {
  for (const StatePair& update : model_.training_updates())
    SetInput(update.current, ArrayOfWeight(model_, update.current));
  Fold(kMainScope);
  const auto is_known = [&](ValueId input) { return TypeAhead(input).has_value(); };
  for (const ScopeId scope : program_->scopes.ids()) {
    for (const Step& step : program_->scopes[scope].steps) {
      if (program_->shapes.may_run[scope] && step.kind == Step::Kind::kKernel &&
          std::ranges::all_of(step.call.inputs, is_known))
        SessionOf(step);
    }
  }
}

Bytes Interpreter::ScratchOf(const Step& step) const {
  const PlannedScratch* scratch = program_->schedule.index.scratch[step.node];
  return scratch != nullptr ? memory_.Of(*scratch) : Bytes();
}

std::optional<std::vector<int64_t>> Interpreter::ShapeOfState(ValueId input) const {
  const ValueId next = program_->next_of.at(input);
  if (!is_result_[next] && !is_set_[input]) return std::nullopt;
  return slots_[is_result_[next] ? next : input].value.shape();
}

void Interpreter::ForgetResults() {
  for (const ValueId result : std::exchange(results_, {})) {
    is_result_[result] = false;
    if (model_[result].producer && observer_ != nullptr) observer_->Released(result);
  }
}

void Interpreter::MoveTo(std::shared_ptr<const Program> program) {
  std::optional<PlannedMemoryBlocks> larger;
  if (program->layout == MemoryLayout::kStorages || program->plan.arena_bytes > memory_.total())
    larger.emplace(program->plan, program->layout);
  Slots slots(*program, larger ? *larger : memory_);
  slots.TakeUnplanned(slots_);
  for (const ValueId input : model_[kMainScope].inputs) {
    if (slots_[input].planned != nullptr && !IsState(input)) is_set_[input] = false;
  }
  // All are copied out first, since one's new place may be another's old one.
  std::map<ValueId, std::vector<std::byte>> moved;
  for (const auto [current, next] : program_->next_of) {
    const Slot& old = slots_[is_result_[next] ? next : current];
    is_set_[current] =
        slots[current].exact && ShapeOfState(current) == slots[current].value.shape();
    const bool stays = slots[current].room.data() == old.room.data();
    if (is_set_[current] && !stays) moved[current].assign(old.used.begin(), old.used.end());
    if (observer_ != nullptr)
      stays ? observer_->Wrote(current, NodeId(), false) : observer_->Released(current);
  }
  ForgetResults();
  remembered_.clear();
  slots_ = std::move(slots);
  program_ = std::move(program);
  if (larger) memory_ = std::move(*larger);
  for (const auto& [input, bytes] : moved) {
    Move(bytes, slots_[input].used);
    if (observer_ != nullptr) observer_->Wrote(input, NodeId(), true);
  }
}

std::optional<InputType> Interpreter::TypeAhead(ValueId value) const {
  const ValueShape& shape = program_->shapes[value];
  if (shape.type == ElementType::kUndefined) return std::nullopt;
  return InputType{shape.type, shape.dims ? static_cast<int>(shape.dims->size()) : -1};
}

const Session& Interpreter::SessionOf(const Step& step) {
  std::shared_ptr<const Session>& session = sessions_[step.node];
  if (session) return *session;
  const std::vector<InputType> types = Collect(step.call.inputs, [&](ValueId input) {
    const std::optional<InputType> type = TypeAhead(input);
    return type ? *type : TypeOf(program_->shapes[input], slots_.Get(input));
  });
  try {
    return *(session = kernels_.For(step.call, types, program_->shapes));
  } catch (const Error& error) {
    Fail("{}: {} cannot run: {}", model_.name(), model_.Describe(step.node), error);
  }
}

void Interpreter::RequireFit(ValueId input, ElementType type,
                             std::span<const int64_t> shape) const {
  const std::string name(model_[input].name);
  if (std::ranges::count(program_->plan.assumed_defaults, name) > 0) {
    Fail("the plan holds only for the default value of {}, which decides a size", Quoted(name));
  }
  const ValueShape& planned = program_->shapes[input];
  if (planned.type == ElementType::kUndefined || !planned.dims) return;
  const auto fits = [](int64_t size, const Expr& dim) {
    return dim.Range().low <= size && size <= dim.Range().high;
  };
  if (type == planned.type && std::ranges::equal(shape, *planned.dims, fits)) return;
  const bool is_larger = planned.bytes && BytesOf(type, ElementCount(shape)) > *planned.bytes;
  Fail(
      "the input {} is {}, {} {}{}{}", Quoted(name), Describe(type, shape),
      type == planned.type && is_larger ? "larger than the plan allows:" : "but the plan is for",
      NameOf(planned.type), ToString(*planned.dims),
      type == planned.type && !program_->plan.dims.empty() ? "; plan again with that --shape" : "");
}

void Interpreter::MarkAsSet(ValueId input) {
  is_set_[input] = true;
  if (!model_[input].overridable || model_[input].updated) return;
  folded_.clear();
  remembered_.clear();
}

const ValueRef& Interpreter::PrepareInput(ValueId input, ElementType type,
                                          std::span<const int64_t> shape) {
  RequireFit(input, type, shape);
  if (slots_[input].with_gaps)
    Fail("the state {} lies with gaps between its heads; use SetInput", Quoted(model_[input].name));
  if (slots_[input].planned != nullptr) {
    slots_.Shape(input, type, shape);
  } else if (const ValueRef& old = slots_[input].value;
             !old || old.type() != type || !std::ranges::equal(old.shape(), shape)) {
    slots_.Put(input, ValueRef::Allocate(type, shape));
  }
  MarkAsSet(input);
  return slots_[input].value;
}

void Interpreter::SetInput(ValueId input, const Array& array) {
  if (slots_[input].planned != nullptr) {
    const auto bytes = std::as_bytes(std::span(array.bytes));
    if (slots_[input].with_gaps) {
      RequireFit(input, array.type, array.shape);
      WriteWithGaps(bytes, slots_[input]);
      MarkAsSet(input);
    } else {
      Move(bytes, PrepareInput(input, array.type, array.shape).bytes());
    }
    if (observer_ != nullptr) observer_->Wrote(input, NodeId(), true);
    return;
  }
  RequireFit(input, array.type, array.shape);
  slots_.Put(input, ValueRef::OfFeed(array, model_[input].declared));
  MarkAsSet(input);
}

void Interpreter::RequireInputs(bool with_training_step) {
  for (const ValueId input : model_[kMainScope].inputs) {
    const Value& value = model_[input];
    if (value.origin != Origin::kInput || is_set_[input] || (value.training && !with_training_step))
      continue;
    if (IsState(input) && is_result_[program_->next_of.at(input)]) {
      Fail("the state {} has changed from {} to {}, and the next step needs a plan for that shape",
           Quoted(value.name), ToString(*program_->shapes[input].dims),
           Describe(program_->shapes[input].type,
                    slots_[program_->next_of.at(input)].value.shape()));
    }
    Fail(
        "the input {} is not set{}", Quoted(value.name),
        results_.empty() ? "" : ": a run overwrites its inputs, unless planned with --keep-inputs");
  }
}

void Interpreter::Run(bool with_training_step) {
  RequireInputs(with_training_step);
  const Scope& main = model_[kMainScope];
  for (const auto& [current, next] : program_->next_of) {
    if (observer_ != nullptr) observer_->Wrote(current, NodeId(), false);
  }
  ForgetResults();
  const auto is_made = [&](ValueId value) {
    return value && (with_training_step || !model_[value].training || !model_[value].producer);
  };
  for (const ValueId input : main.inputs) {
    const bool survives =
        slots_[input].planned == nullptr || (program_->plan.keep_inputs && !IsState(input));
    if (!survives) is_set_[input] = false;
  }
  if (observer_ != nullptr) observer_->Began();
  RunScope(kMainScope, with_training_step ? SIZE_MAX : model_.inference_nodes());

  const auto add_result = [&](ValueId value) {
    if (!is_made(value) || std::exchange(is_result_[value], true)) return;
    results_.push_back(value);
    if (observer_ != nullptr) observer_->Reads(value, NodeId());
  };
  std::ranges::for_each(main.outputs, add_result);
  for (const std::string& name : program_->plan.kept) add_result(model_.Find(kMainScope, name));
  for (const ValueId input : main.inputs) {
    if (is_set_[input]) add_result(input);
  }
  for (const auto& [current, next] : program_->next_of) {
    add_result(next);
    // The next value lies on the current one's bytes, so the following run needs no copy.
    is_set_[current] =
        !is_made(next) || slots_[next].value.bytes().size() == slots_[current].value.bytes().size();
  }
  if (observer_ != nullptr) observer_->Ended();
}

ValueRef Interpreter::Result(ValueId value) {
  if (!is_result_[value] && !(IsState(value) && is_set_[value])) {
    Fail("{} is no output, state or kept tensor of a finished run", Quoted(model_[value].name));
  }
  return slots_[value].with_gaps ? WithoutGaps(slots_[value]) : slots_.Get(value);
}

void Interpreter::Fold(ScopeId scope) {
  if (folded_.contains(scope)) return;
  for (const Step& fold : program_->scopes[scope].folds) {
    RunKernel(fold);
    for (const ValueId value : fold.dying) slots_.Drop(value);
  }
  folded_.insert(scope);
}

void Interpreter::RunScope(ScopeId scope, size_t end_node) {
  Fold(scope);
  for (const ValueId input : program_->scopes[scope].unused_inputs) Release(input);
  for (const Step& step : program_->scopes[scope].steps) {
    if (static_cast<size_t>(model_[step.node].index) >= end_node) break;
    RunStep(step);
  }
}

void Interpreter::RunStep(const Step& step) {
  if (observer_ != nullptr) observer_->BeforeStep(step);
  if (step.kind == Step::Kind::kKernel) RunKernel(step);
  if (step.kind == Step::Kind::kControl) RunControlFlow(model_, step.node, *this);
  if (step.kind == Step::Kind::kSpread) SpreadAndAppend(model_[step.node], slots_);
  for (const Copy& copy : step.copies) {
    Move(slots_.Get(copy.from).bytes().subspan(copy.from_offset, copy.bytes),
         slots_[copy.to].used.subspan(copy.to_offset));
  }
  if (observer_ != nullptr) {
    const bool moved = step.kind == Step::Kind::kKernel || step.grows || !step.copies.empty();
    for (const ValueId output : step.call.outputs) {
      if (step.kind != Step::Kind::kControl) observer_->Wrote(output, step.node, moved);
    }
    observer_->AfterStep(step);
  }
  for (const ValueId value : step.dying) Release(value);
}

void Interpreter::RunKernel(const Step& step) {
  const std::vector<ValueId>& outputs = step.call.outputs;
  if (step.repeats && remembered_.contains(outputs[0])) {
    for (const ValueId output : outputs) Move(remembered_[output], slots_[output].used);
    return;
  }
  Call(step, true);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Slot& slot = slots_[outputs[i]];
    if (const ValueRef made = std::move(temporaries_[i])) {
      const bool is_term = slot.exact && slot.planned->reuse == Reuse::kAddto;
      is_term ? AddInto(outputs[i], made) : slots_.Put(outputs[i], made);
    }
    if (step.repeats) remembered_[outputs[i]].assign(slot.used.begin(), slot.used.end());
  }
}

void Interpreter::Call(const Step& step, bool in_place) {
  const Session& session = SessionOf(step);
  std::vector<ValueRef> aligned_copies;
  arguments_.clear();
  for (const ValueId input : step.call.inputs) {
    const bool has_gaps = step.grows && slots_[input].with_gaps;
    const ValueRef& value = has_gaps ? slots_[input].with_gaps : slots_.Get(input);
    arguments_.push_back(slots_[input].misaligned ? aligned_copies.emplace_back(value.Clone()).get()
                                                  : value.get());
  }
  // Only the target's own kernel can bear an output that partly overlaps its input.
  const Bytes first = slots_[step.call.outputs[0]].room;
  const bool overlaps =
      program_->plan.overlap && std::ranges::any_of(step.reads, [&](ValueId input) {
        return Overlap(slots_[input].room, first) && slots_[input].room.data() != first.data();
      });
  const auto address_for = [&](ValueId output) {
    const Slot& slot = slots_[output];
    const bool is_bound = in_place && !overlaps && slot.exact && !slot.misaligned &&
                          slot.planned->reuse != Reuse::kAddto;
    return is_bound ? (slot.with_gaps ? slot.with_gaps : slot.value).get() : nullptr;
  };
  destinations_.resize(step.call.outputs.size());
  std::ranges::transform(step.call.outputs, destinations_.begin(), address_for);
  try {
    session.Run(arguments_, destinations_);
  } catch (const Error& error) {
    Fail("{}: {} failed: {}", model_.name(), model_.Describe(step.node), error);
  }
  temporaries_.assign(destinations_.size(), {});
  for (size_t i = 0; i < destinations_.size(); ++i) {
    if (address_for(step.call.outputs[i]) == nullptr) temporaries_[i] = ValueRef(destinations_[i]);
  }
}

std::vector<ValueRef> Interpreter::Rehearse(const Step& step) {
  Call(step, false);
  return std::exchange(temporaries_, {});
}

// None of ONNX Runtime's kernels can add into its output, so the term has been made elsewhere.
void Interpreter::AddInto(ValueId total, const ValueRef& term) {
  slots_.Shape(total, term.type(), term.shape());
  const Slot& slot = slots_[total];
  const ValueRef sum = slot.misaligned ? slot.value.Clone() : slot.value;
  const OrtValue* const operands[] = {sum.get(), term.get()};
  OrtValue* destination = sum.get();
  kernels_.Adder(term.type())->Run(operands, {&destination, 1});
  if (slot.misaligned) slots_.Put(total, sum);
}

const ValueRef& Interpreter::Read(ValueId value, NodeId node) {
  if (observer_ != nullptr) observer_->Reads(value, node);
  return slots_.Get(value);
}

void Interpreter::Write(ValueId value, const ValueRef& from, NodeId node) {
  slots_.Put(value, from);
  Filled(value, node);
}

Bytes Interpreter::Place(ValueId value, ElementType type, std::span<const int64_t> shape) {
  if (slots_[value].planned != nullptr) return slots_.Shape(value, type, shape);
  slots_.Put(value, ValueRef::Allocate(type, shape));
  return slots_[value].value.bytes();
}

void Interpreter::Filled(ValueId value, NodeId node) {
  if (observer_ != nullptr) observer_->Wrote(value, node, true);
}

std::optional<Bytes> Interpreter::RoomOf(ValueId value) const {
  return slots_[value].planned != nullptr ? std::optional(slots_[value].room) : std::nullopt;
}

void Interpreter::ReleaseResult(ValueId value) {
  const PlanIndex& index = program_->schedule.index;
  if (index[value] != nullptr || index.unplanned[value] != nullptr) Release(value);
}

void Interpreter::Release(ValueId value) {
  slots_.Drop(value);
  if (observer_ != nullptr) observer_->Released(value);
}

}  // namespace onnx_memopt::runtime
