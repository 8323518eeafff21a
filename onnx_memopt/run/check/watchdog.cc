#include "onnx_memopt/run/check/watchdog.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/ops/operator.h"

namespace onnx_memopt::runtime {
namespace {

// A NaN in every floating-point type that ONNX Runtime computes in.
constexpr std::byte kPoison{0xff};

uint64_t Hash(std::span<const std::byte> bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

}  // namespace

Watchdog::Watchdog(Interpreter& interpreter)
    : interpreter_(interpreter),
      model_(interpreter.program().model),
      slots_(interpreter.slots()),
      writes_(model_.values().size()) {
  interpreter.Watch(*this);
}

bool Watchdog::IsTerm(ValueId value) const {
  return slots_[value].planned != nullptr && slots_[value].planned->reuse == Reuse::kAddto;
}

void Watchdog::Began() {
  for (const Bytes block : interpreter_.memory().blocks()) {
    for (const Bytes dead : live_.DeadParts(block)) std::ranges::fill(dead, kPoison);
  }
}

ValueId Watchdog::SharerOf(const Step& step, ValueId output) const {
  for (const auto* others : {&step.reads, &step.call.outputs}) {
    for (const ValueId other : *others) {
      if (other != output && Overlap(slots_[other].room, slots_[output].room)) return other;
    }
  }
  return {};
}

void Watchdog::UseScratch(const Step& step) {
  const Bytes scratch = interpreter_.ScratchOf(step);
  if (scratch.empty()) return;
  std::ranges::fill(scratch, kPoison);
  scratch_writes_[step.node] = {++time_, scratch, step.node};
}

void Watchdog::BeforeStep(const Step& step) {
  UseScratch(step);
  for (const ValueId input : step.reads) {
    if (step.kind != Step::Kind::kSummed || !IsTerm(input)) Reads(input, step.node);
  }
  for (const ValueId output : step.call.outputs) {
    if (IsTerm(output)) Reads(model_.Find(kMainScope, slots_[output].planned->of), step.node);
    live_.Add(output, slots_[output].room);
  }
  const auto shares = [&](ValueId output) { return !IsTerm(output) && SharerOf(step, output); };
  if ((step.kind == Step::Kind::kKernel || step.kind == Step::Kind::kCopies) && !step.grows &&
      std::ranges::any_of(step.call.outputs, shares) &&
      !IsStateful(model_, interpreter_.program().shapes, step.call.nodes)) {
    rehearsed_ = interpreter_.Rehearse(step);
    if (step.call.nodes.size() > 1) ProbeFusedKernel(step);
  }
}

// ONNX Runtime runs a fused group through temporaries, so writing over its input does no harm here,
// though it would in a real fused kernel. So put the first part of the result on the input, as that
// kernel would have done by then, and see whether the rest of the result changes.
void Watchdog::ProbeFusedKernel(const Step& step) {
  constexpr size_t kCuts = 7;
  const auto is_known_safe = [&](NodeId id) {
    const Aliasing aliasing = AliasingOf(model_[id]);
    return aliasing.inplace_inputs != 0 || aliasing.view != nullptr ||
           model_[id].Is("QuantizeLinear") || model_[id].Is("DequantizeLinear");
  };
  const ValueId output = step.call.outputs[0];
  const Slot& slot = slots_[output];
  if (slot.planned == nullptr || slot.planned->reuse != Reuse::kInplace || !slot.exact ||
      std::ranges::all_of(step.call.nodes, is_known_safe))
    return;
  const std::span<const std::byte> result = rehearsed_[0].bytes();
  const std::vector<std::byte> input(slot.used.begin(), slot.used.end());
  const size_t width = std::max(BitsOf(rehearsed_[0].type()) / 8, 1);
  for (size_t cut = 1; cut < kCuts; ++cut) {
    const size_t written = result.size() / width * cut / kCuts * width;
    std::ranges::copy(result.first(written), slot.used.begin());
    const std::vector<ValueRef> probed = interpreter_.Rehearse(step);
    if (!std::ranges::equal(probed[0].bytes().subspan(written), result.subspan(written))) {
      Fail<CheckFailed>(
          "the fused kernel that ends at {} cannot run in place: later elements of {} depend on "
          "elements of {} that earlier ones overwrite",
          model_.Describe(step.node), Quoted(model_[output].name), Quoted(slot.planned->of));
    }
  }
  std::ranges::copy(input, slot.used.begin());
}

void Watchdog::Reads(ValueId value, NodeId node) {
  if (!value || slots_[value].planned == nullptr) return;
  const Write& write = writes_[value];
  if (write.time == 0 || Hash(write.bytes) == write.hash) return;
  Fail<CheckFailed>("{} is the first tensor that differs: {} overwrote it before {} read it",
                    Quoted(model_[value].name), Culprit(write),
                    node ? model_.Describe(node) : "the caller");
}

std::string Watchdog::Culprit(const Write& victim) const {
  const Write* first = nullptr;
  const auto consider = [&](const Write& write) {
    if (write.moved && write.time > victim.time && Overlap(write.bytes, victim.bytes) &&
        (first == nullptr || write.time < first->time)) {
      first = &write;
    }
  };
  std::ranges::for_each(writes_, consider);
  for (const auto& [node, write] : scratch_writes_) consider(write);
  if (first == nullptr) return "a kernel that wrote outside its outputs";
  if (!first->value) return "the scratch of " + model_.Describe(first->node);
  if (!first->node) return "the input " + Quoted(model_[first->value].name);
  return Format("{}, writing {},", model_.Describe(first->node), Quoted(model_[first->value].name));
}

void Watchdog::Wrote(ValueId value, NodeId node, bool moved) {
  const Slot& slot = slots_[value];
  if (slot.planned == nullptr) return;
  const uint64_t hash = Hash(slot.used);
  writes_[value] = {++time_, slot.used, node, value, moved, hash, hash};
  live_.Add(value, slot.room);
  if (const ValueId total = IsTerm(value) ? model_.Find(kMainScope, slot.planned->of) : ValueId()) {
    writes_[total].hash = hash;
    writes_[total].time = time_;
  }
}

void Watchdog::AfterStep(const Step& step) {
  const std::vector<ValueRef> expected = std::exchange(rehearsed_, {});
  for (size_t i = 0; i < step.call.outputs.size(); ++i) {
    const ValueId output = step.call.outputs[i];
    const PlannedTensor* planned = slots_[output].planned;
    if (planned == nullptr) continue;
    if (!interpreter_.memory().GuardsAreIntact(interpreter_.memory().BlockOf(*planned))) {
      Fail<CheckFailed>("{} wrote outside the planned memory", model_.Describe(step.node));
    }
    if (expected.empty() || IsTerm(output) || Hash(expected[i].bytes()) == writes_[output].hash)
      continue;
    const ValueId sharer = SharerOf(step, output);
    Fail<CheckFailed>(
        "{} is the first tensor that differs: {} overwrote {} while it still needed those bytes, "
        "and cannot run in place",
        Quoted(model_[output].name), model_.Describe(step.node),
        sharer ? Quoted(model_[sharer].name) : "an operand");
  }
  UseScratch(step);
}

void Watchdog::Released(ValueId value) {
  live_.Remove(value);
  for (const Bytes dead : live_.DeadParts(slots_[value].room)) std::ranges::fill(dead, kPoison);
}

void Watchdog::Ended() {
  for (const Bytes block : interpreter_.memory().blocks()) {
    if (!interpreter_.memory().GuardsAreIntact(block)) {
      Fail<CheckFailed>("a kernel wrote outside the planned memory");
    }
  }
}

bool Watchdog::Differed(ValueId value, std::string_view bytes) const {
  return writes_[value].time > 0 && !IsTerm(value) &&
         writes_[value].hash_as_made != Hash(std::as_bytes(std::span(bytes)));
}

}  // namespace onnx_memopt::runtime
