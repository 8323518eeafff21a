#include "onnx_memopt/plan/planner.h"

#include <algorithm>
#include <bit>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/format/plan_json.h"
#include "onnx_memopt/plan/assemble.h"
#include "onnx_memopt/plan/named_values.h"
#include "onnx_memopt/verify/plan_index.h"
#include "onnx_memopt/verify/verify.h"

namespace onnx_memopt {
namespace {

void CheckOptions(const PlanOptions& options) {
  if (options.alignment < 1 || options.alignment > kMaxAlignment ||
      !std::has_single_bit(static_cast<uint64_t>(options.alignment))) {
    Fail("--alignment must be a power of two from 1 to {}, not {}", kMaxAlignment,
         options.alignment);
  }
  if (options.effort < 0 || options.effort > kMaxEffort) {
    Fail("--effort must be from 0 to {}, not {}", kMaxEffort, options.effort);
  }
  if (options.timeout_seconds && !(*options.timeout_seconds >= 0))
    Fail("--timeout must not be negative");
}

LayoutBasis MakeBasis(const Model& model, const Dataflow& dataflow,
                      std::span<const StatePair> state, bool may_reorder) {
  std::vector<std::pair<ValueId, ValueId>> pairs;
  for (const auto [current, next] : state) pairs.emplace_back(current, next);
  try {
    StateLayout layout = LayOutState(dataflow, pairs, may_reorder);
    return {dataflow, std::move(layout.slots), std::move(layout.precedences),
            std::make_shared<Liveness>(FindLiveness(dataflow, std::move(layout.order)))};
  } catch (const StateRefused& refusal) {
    Fail("{}: the state {} cannot share its bytes with {}: {}{}", Printable(model.path().string()),
         Quoted(model[state[refusal.index].current].name),
         Quoted(model[state[refusal.index].next].name), refusal.what(),
         refusal.node ? "; see " + model.Describe(refusal.node) : "");
  }
}

// A subgraph that cannot run keeps its place in the plan only where that costs nothing.
void DropCostlyDeadScopes(const Shapes& shapes, const LayoutBasis& basis, Dataflow& dataflow) {
  if (std::ranges::count(shapes.may_run, false) == 0) return;
  const Liveness& liveness = *basis.given_order;
  std::vector<int64_t> live =
      basis.Evaluate(basis.given_order, basis.Everywhere(Sharing::kInplace)).live;
  IdVector<ScopeId, int64_t> dead_peaks(liveness.scopes.size());
  for (const ScopeId scope : liveness.scopes.ids()) {
    if (shapes.may_run[scope]) continue;
    const auto [begin, end] = liveness.scopes[scope];
    dead_peaks[scope] = *std::max_element(live.begin() + begin, live.begin() + end);
  }
  for (const ScopeId scope : liveness.scopes.ids()) {
    const auto [begin, end] = liveness.scopes[scope];
    if (!shapes.may_run[scope]) std::fill(live.begin() + begin, live.begin() + end, 0);
  }
  const int64_t peak = std::ranges::max(live);
  for (Tensor& tensor : dataflow.tensors) {
    if (tensor.residence == Residence::kArena && dead_peaks[tensor.scope] > peak) {
      tensor.residence = Residence::kNeverRuns;
    }
  }
}

// The arena as one group, so that bytes which tensors share count once.
std::vector<int64_t> LiveBytesOfPlan(const PlanResult& result, const PlanIndex& index) {
  pack::Problem arena;
  for (const ValueId value : index.planned.ids()) {
    if (index[value] == nullptr) continue;
    const StepRange life = (*result.liveness)[value];
    arena.buffers.push_back({.lower = life.begin,
                             .upper = life.end,
                             .size = AlignUp(index[value]->bytes, result.plan.alignment),
                             .group = 0,
                             .offset_in_group = index[value]->offset});
  }
  return LiveBytes(arena, result.liveness->steps());
}

}  // namespace

PlanResult MakePlan(Model& model, const PlanOptions& options) {
  CheckOptions(options);
  const DataflowOptions dataflow_options{.alignment = options.alignment,
                                         .reuse = options.reuse,
                                         .keep_inputs = options.keep_inputs,
                                         .external_io = options.external_io,
                                         .constants_in_arena = options.constants_in_arena,
                                         .kept = ResolveKept(model, options.keep),
                                         .state = ResolveState(model, options.state)};
  PlanResult result{.shapes = InferShapes(model, options.assumptions),
                    .warnings = model.warnings()};
  result.warnings.insert(result.warnings.end(), result.shapes.warnings.begin(),
                         result.shapes.warnings.end());
  result.dataflow = BuildDataflow(model, result.shapes, dataflow_options);
  const LayoutBasis basis =
      MakeBasis(model, result.dataflow, dataflow_options.state, options.reorder);
  DropCostlyDeadScopes(result.shapes, basis, result.dataflow);

  ChosenLayout chosen = options.strategy == Strategy::kBest
                            ? LayOutBest(basis, options)
                            : ChosenLayout{LayOutBaseline(basis, options.strategy)};
  result.liveness = chosen.layout.liveness;
  for (const ScopeId scope : model.scopes().ids()) {
    if (model[scope].nodes == result.liveness->order[scope]) continue;
    model.Reorder(scope, result.liveness->order[scope]);
    result.reordered = true;
  }
  result.plan = AssemblePlan(model, result.shapes, result.dataflow, dataflow_options, chosen);
  result.plan.strategy = kStrategyNames[static_cast<size_t>(options.strategy)];
  result.least_packing = chosen.layout.least_packing || chosen.layout.arena == chosen.layout.peak;
  result.live_bytes = std::move(chosen.layout.live);
  return result;
}

void EmbedPlan(Model& model, const PlanResult& result) {
  try {
    VerifyPlan(model, result.shapes, result.plan);
  } catch (const CheckFailed& fault) {
    Fail<CheckFailed>("{}: the verifier refused the plan, which is a bug in onnx-memopt: {}",
                      Printable(model.path().string()), fault.what());
  }
  model.SetMetadata(kPlanKey, PlanToJson(result.plan));
}

PlanResult OpenPlan(const Model& model) {
  auto [plan, shapes] = ReadVerifiedPlan(model);
  PlanResult result{.plan = std::move(plan), .shapes = std::move(shapes)};
  DataflowOptions options{.alignment = std::min(result.plan.alignment, kMaxAlignment),
                          .reuse = {},
                          .keep_inputs = result.plan.keep_inputs,
                          .external_io = result.plan.external_io,
                          .constants_in_arena = result.plan.constants_in_arena,
                          .kept = ResolveKept(model, result.plan.kept)};
  for (const PlannedState& pair : result.plan.state) {
    options.state.push_back(
        {model.Find(kMainScope, pair.input), model.Find(kMainScope, pair.output)});
  }
  result.dataflow = BuildDataflow(model, result.shapes, options);
  const PlanIndex index = IndexPlan(model, result.plan);
  for (const ValueId value : model.values().ids()) {
    Residence& residence = result.dataflow.tensors[value].residence;
    if (residence == Residence::kArena && index[value] == nullptr) {
      residence =
          result.shapes.may_run[model[value].scope] ? Residence::kUnsized : Residence::kNeverRuns;
    }
  }
  result.liveness =
      std::make_shared<Liveness>(FindLiveness(result.dataflow, result.dataflow.file_order));
  result.live_bytes = LiveBytesOfPlan(result, index);
  result.least_packing = result.plan.arena_bytes == result.plan.lower_bound;
  return result;
}

}  // namespace onnx_memopt
