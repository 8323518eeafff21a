// The steps that call one kernel for a few rows of its input at a time.
#include <boost/scope/scope_exit.hpp>
#include <cmath>
#include <cstring>
#include <numeric>
#include <ranges>
#include <set>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/base/interrupt.h"
#include "onnx_memopt/run/session/step_runner.h"

namespace onnx_memopt::session {
namespace {

using runtime::ValueRef;

// Some positions of an axis that has only axes of size 1 before it.
ValueRef RowsOf(const ValueRef& all, size_t axis, parts::Range rows) {
  std::vector<int64_t> shape = all.shape();
  const int64_t row_bytes = std::ssize(all.bytes()) / std::exchange(shape[axis], rows.size());
  return all.View(all.type(), shape, rows.begin * row_bytes);
}

// -1 unless it is one number of 32 bits.
int64_t LengthIn(const ValueRef& value) {
  int32_t length = -1;
  if (value.type() == ElementType::kInt32 && value.bytes().size() == sizeof length)
    std::memcpy(&length, value.bytes().data(), sizeof length);
  return length;
}

// Both are [1, heads, length, size]. The rest of `present` becomes zeros.
void CopyCache(const ValueRef& past, int64_t length, const ValueRef& present) {
  std::ranges::fill(present.bytes(), std::byte{0});
  const int64_t heads = present.shape()[1];
  const int64_t bytes = BytesOf(present.type(), length * present.shape()[3]);
  for (int64_t head = 0; head < heads; ++head)
    std::ranges::copy(past.bytes().subspan(std::ssize(past.bytes()) / heads * head, bytes),
                      present.bytes().begin() + std::ssize(present.bytes()) / heads * head);
}

struct Routing {
  std::vector<int64_t> experts;
  // The kernel may settle a tie or a NaN in another way.
  bool is_certain = true;
};

Routing RoutingOf(const ValueRef& row_of_scores, int64_t count) {
  std::vector<double> scores = runtime::Numbers(row_of_scores.ToDatum()[0]);
  Routing routing{std::vector<int64_t>(scores.size())};
  for (double& score : scores) {
    routing.is_certain &= std::isfinite(score);
    if (std::isnan(score)) score = 0;
  }
  std::vector<int64_t>& experts = routing.experts;
  std::iota(experts.begin(), experts.end(), 0);
  std::ranges::sort(experts, std::greater(),
                    [&](int64_t one) { return std::pair(scores[one], one); });
  // Some kernels take a softmax first, which rounds.
  constexpr double kLeastLead = 1e-6;
  constexpr double kMostSpread = 80;
  if (count < std::ssize(experts))
    routing.is_certain &= scores[experts[count - 1]] - scores[experts[count]] > kLeastLead &&
                          scores[experts[0]] - scores[experts[count - 1]] < kMostSpread;
  experts.resize(count);
  return routing;
}

}  // namespace

void StepRunner::Recur(const Step& step) {
  const Step::Parted& parted = *step.parted;
  const size_t first_state = step.results.size() - parted.state_inputs.size();
  const ValueRef sequence = first_state > 0 ? Make(step.results[0]) : ValueRef();
  Few<ValueRef> inputs = InputsOf(step);
  const ValueRef whole = inputs[0];
  const int64_t length = whole.shape()[0];
  for (int64_t start = 0; start < length; start += parted.unit) {
    CheckForInterrupt();
    const parts::Range steps = {start, std::min(start + parted.unit, length)};
    inputs[0] = RowsOf(whole, 0, steps);
    Few<ValueRef> made;
    if (sequence) made.push_back(RowsOf(sequence, 0, steps));
    for (const Result& state : step.results | std::views::drop(first_state)) {
      made.push_back(start + parted.unit < length
                         ? ValueRef::Allocate(state.type, SpanOf(state.dims.longest))
                         : Make(state));
    }
    Few<OrtValue*> outputs;
    for (const ValueRef& output : made) outputs.push_back(output.get());
    Call(*step.kernel, inputs, {outputs.data(), outputs.size()});
    for (size_t i = 0; i < parted.state_inputs.size(); ++i)
      inputs[parted.state_inputs[i]] = made[first_state + i];
  }
}

// Each call is given the new cache as its old one too, and adds its own tokens in place.
void StepRunner::Attend(const Step& step) {
  const Few<size_t>& slots = step.parted->state_inputs;
  const Few<ValueRef> whole = InputsOf(step);
  const int64_t tokens = whole[0].shape()[1];
  const int64_t past = LengthIn(whole[slots[3]]) - tokens;
  if (LengthIn(whole[slots[2]]) + 1 != past + tokens || past < 0 ||
      past > whole[slots[0]].shape()[2]) {
    // A padded prompt is called whole. The kernel could not be refused its scores, so room for them
    // is tried here.
    const int64_t calls = (tokens + step.parted->unit - 1) / step.parted->unit;
    account_.Demand(CheckedMul(step.scratch, calls));
    account_.Remove(step.scratch * calls);
    return RunKernel(step);
  }
  const ValueRef output = Make(step.results[0]);
  std::ranges::fill(output.bytes(), std::byte{0});
  Few<ValueRef> inputs = whole;
  for (const size_t cache : {0, 1})
    CopyCache(whole[slots[cache]], past, inputs[slots[cache]] = Make(step.results[1 + cache]));
  for (int64_t start = 0; start < tokens; start += step.parted->unit) {
    CheckForInterrupt();
    const parts::Range rows = {start, std::min(start + step.parted->unit, tokens)};
    for (size_t slot = 0; slot < slots[0]; ++slot) inputs[slot] = RowsOf(whole[slot], 1, rows);
    for (const auto& [slot, length] :
         {std::pair(slots[2], past + rows.end - 1), {slots[3], past + rows.end}})
      inputs[slot] = Filled(ElementType::kInt32,
                            {whole[slot].shape().begin(), whole[slot].shape().end()}, {length});
    const ValueRef made = RowsOf(output, 1, rows);
    std::array outputs = {made.get(), inputs[slots[0]].get(), inputs[slots[1]].get()};
    Call(*step.kernel, inputs, outputs);
  }
}

// The kernel is given all the experts, and finds its own way among them. Working that out here too
// only tells which pages it will read. A call takes as many rows as there is room for their
// experts.
void StepRunner::Route(const Step& step) {
  const Step::Parted& parted = *step.parted;
  Few<ValueRef> inputs = InputsOf(step);
  const ValueRef scores = inputs[1];
  const int64_t rows = scores.shape()[0];
  const Extents flat = {rows, inputs[0].shape().back()};
  const ValueRef input = inputs[0].View(inputs[0].type(), SpanOf(flat));
  const ValueRef output = Make(step.results[0]).View(input.type(), SpanOf(flat));
  const int64_t each = model_[step.node].Int("k", 1);
  int64_t expert_bytes = 0;
  for (const auto& operand : parted.experts)
    expert_bytes += runtime::Pool::Footprint(std::ssize(operand[0]->bytes));
  const auto has_room_for = [&](int64_t experts) {
    const int64_t more = (experts - each) * expert_bytes - reserved_for_experts_;
    if (more > 0 && !account_.ReserveMore(more)) return false;
    reserved_for_experts_ += std::max<int64_t>(more, 0);
    return true;
  };
  for (parts::Range group; group.end < rows; group.begin = group.end) {
    CheckForInterrupt();
    std::set<int64_t> read;
    bool is_certain = true;
    for (; group.end < rows && group.size() < parted.unit; ++group.end) {
      const Routing routing = RoutingOf(RowsOf(scores, 0, {group.end, group.end + 1}), each);
      const int64_t more =
          std::ranges::count_if(routing.experts, [&](int64_t one) { return !read.contains(one); });
      if (!has_room_for(std::ssize(read) + more)) break;
      read.insert(routing.experts.begin(), routing.experts.end());
      is_certain &= routing.is_certain;
    }
    const runtime::Account::Charge charge(account_, std::ssize(read) * expert_bytes);
    for (const auto& operand : parted.experts) {
      for (const int64_t one : read)
        weights_.Begin(*operand[one], operand[one]->bytes, Weights::Ahead::kItself);
    }
    const boost::scope::scope_exit end([&] {
      for (const auto& operand : parted.experts) {
        for (int64_t one = 0; one < std::ssize(operand); ++one) {
          if (!is_certain || read.contains(one))
            weights_.End(*operand[one], operand[one]->bytes,
                         parted.keeps_experts && read.contains(one));
        }
      }
    });
    inputs[0] = RowsOf(input, 0, group);
    for (const size_t slot : parted.by_row)
      inputs[slot] = RowsOf(registers_[step.inputs[slot]], 0, group);
    CallInto(*step.kernel, inputs, RowsOf(output, 0, group));
  }
}

}  // namespace onnx_memopt::session
