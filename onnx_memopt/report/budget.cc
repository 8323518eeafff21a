#include "onnx_memopt/report/budget.h"

#include <algorithm>
#include <set>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/report/summary.h"

namespace onnx_memopt {
namespace {

// Why some tensor or scratch is left to the runtime; empty if none is. Strings and sequences do not
// count, since no flag could bring them into the arena.
Message WhyIncomplete(const Model& model, const PlanResult& result) {
  using Kind = UnsizedCause::Kind;
  const PlanIndex& index = result.schedule.index;
  std::set<ValueId> external;
  if (result.plan.external_io) {
    for (const auto* values : {&model[kMainScope].inputs, &model[kMainScope].outputs})
      external.insert(values->begin(), values->end());
  }
  for (const ValueId value : model.values().ids()) {
    if (index.unplanned[value] == nullptr || external.contains(value) ||
        !result.shapes.may_run[model[value].scope])
      continue;
    const int32_t cause = result.shapes.cause_of[value];
    const Kind kind = cause >= 0 ? result.shapes.causes[cause].kind : Kind::kUnbounded;
    if (kind != Kind::kNoLayout && kind != Kind::kInvalid)
      return cause >= 0 ? result.shapes.WhyUnsized(model, value)
                        : Message{index.unplanned[value]->reason};
  }
  for (const NodeId node : model.nodes().ids()) {
    const ScheduledNode& scheduled = result.schedule[node];
    const bool runs = scheduled.action == Action::kRun && result.shapes.may_run[model[node].scope];
    const auto is_unsized = [&](NodeId member) {
      return !result.target->ScratchOf(model, member, result.shapes);
    };
    if (result.target && runs &&
        (is_unsized(node) || std::ranges::any_of(scheduled.group, is_unsized)))
      return Compose("the scratch of {} has no known size", model.Describe(node));
  }
  return {};
}

}  // namespace

bool FitsBudget(const Model& model, const PlanResult& result, int64_t budget) {
  return result.plan.arena_bytes <= budget && WhyIncomplete(model, result).text.empty();
}

void RequireWithinBudget(const Model& model, const PlanResult& result, int64_t budget) {
  const std::string name = model.name();
  const int64_t arena = result.plan.arena_bytes;
  const Message missing = WhyIncomplete(model, result);
  const Message unproven = Compose(
      "the budget cannot be proven while tensors without a size are unplanned: {}", missing);
  if (arena <= budget && missing.text.empty()) return;
  if (arena <= budget) Fail<CheckFailed>("{}: {}", name, unproven);
  std::string peak = PeakText(model, result, Summarize(model, result));
  if (!peak.empty()) peak.pop_back();
  Fail<CheckFailed>("{}: the arena needs {} bytes, {} over the budget of {}. {}{}", name, arena,
                    HumanBytes(arena - budget), budget, peak,
                    missing.text.empty() ? Message() : Compose("\nAlso, {}", unproven));
}

}  // namespace onnx_memopt
