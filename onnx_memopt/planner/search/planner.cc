#include "onnx_memopt/planner/search/planner.h"

#include <algorithm>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/patch.h"
#include "onnx_memopt/model/ops/infer_shapes.h"
#include "onnx_memopt/planner/graph/target_rules.h"
#include "onnx_memopt/planner/search/assemble.h"
#include "onnx_memopt/planner/search/layout.h"
#include "onnx_memopt/planner/search/named_values.h"
#include "onnx_memopt/planner/search/ranges/range_planner.h"

namespace onnx_memopt {
namespace {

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

// State keeps its aliases, which it cannot do without.
void IsolatePinned(const Model& model, std::span<const Pin> pins, std::span<const StatePair> state,
                   Dataflow& dataflow) {
  std::vector<ValueId> values;
  for (const Pin& pin : pins) {
    if (dataflow[pin.value].residence != Residence::kArena)
      Fail("{}: {} is a constant, or is not planned", Option("--pin"),
           Quoted(model[pin.value].name));
    if (std::ranges::none_of(state, [&](StatePair pair) {
          return pair.current == pin.value || pair.next == pin.value;
        }))
      values.push_back(pin.value);
  }
  if (!values.empty()) Isolate(values, dataflow);
}

void WarnOfUnsizedScratch(const Model& model, PlannerResult& result) {
  for (const NodeId node : model.nodes().ids()) {
    const ValueId scratch = result.dataflow[node].scratch;
    if (scratch && result.dataflow[scratch].residence == Residence::kUnsized) {
      result.warnings.push_back(
          Compose("the scratch of {} has no known size: the runtime must allocate it",
                  model.Describe(node)));
    }
  }
}

// A schedule does not have the second step of a node whose output may overlap its input.
std::vector<int64_t> WithOneStepForEachNode(const Dataflow& dataflow, const Layout& layout) {
  std::vector<int64_t> live;
  live.reserve(layout.live.size());
  for (size_t step = 0; step < layout.live.size(); ++step) {
    const NodeId node = layout.liveness->node_at[step];
    live.push_back(layout.live[step]);
    if (node && dataflow.OverlappedBy(node))
      live.back() = std::max(live.back(), layout.live[++step]);
  }
  return live;
}

PlannerResult PlanAsItIs(Model& model, const PlannerOptions& options) {
  DataflowOptions dataflow_options{.alignment = options.alignment,
                                   .reuse = options.reuse,
                                   .keep_inputs = options.keep_inputs,
                                   .external_io = options.external_io,
                                   .constants_in_arena = options.constants_in_arena,
                                   .kept = ResolveKept(model, options.keep),
                                   .state = ResolveState(model, options.state),
                                   .target = options.target.get(),
                                   .external = ResolveKept(model, options.external)};
  const std::vector<Pin> pins =
      options.target ? ResolvePins(model, *options.target, options.pins) : std::vector<Pin>();
  if (!options.assumptions.ranges.empty())
    return ranges::MakeRangedPlan(model, options, dataflow_options);
  PlannerResult result;
  result.shapes = InferShapes(model, options.assumptions);
  result.target = options.target;
  result.warnings = model.warnings();
  result.warnings.insert(result.warnings.end(), result.shapes.warnings.begin(),
                         result.shapes.warnings.end());
  dataflow_options.fusion =
      FuseForTarget(model, result.shapes, dataflow_options, Collect(pins, &Pin::value));
  result.dataflow = BuildDataflow(model, result.shapes, dataflow_options);
  IsolatePinned(model, pins, dataflow_options.state, result.dataflow);
  const LayoutBasis basis =
      MakeBasis(model, result.dataflow, dataflow_options.state, options.reorder);
  DropCostlyDeadScopes(result.shapes, basis, result.dataflow);

  ChosenLayout chosen = options.strategy == Strategy::kBest
                            ? LayOutBest(basis, options)
                            : ChosenLayout{LayOutBaseline(basis, options.strategy)};
  const Placement placement = PlaceOnTarget(result.dataflow, options, pins, chosen);
  result.traffic = placement.traffic;
  result.reordered = ApplyOrder(chosen.layout.liveness->order, model);
  result.plan = AssemblePlan(model, result.shapes, result.dataflow, dataflow_options, chosen);
  if (options.target) {
    AssembleTargetFields(model, result.dataflow, dataflow_options, chosen, placement, result.plan);
    WarnOfUnsizedScratch(model, result);
  }
  result.plan.strategy = kStrategyNames[static_cast<size_t>(options.strategy)];
  result.least_packing = chosen.layout.least_packing || chosen.layout.arena == chosen.layout.peak;
  result.live_bytes = WithOneStepForEachNode(result.dataflow, chosen.layout);
  result.schedule = LowerPlan(model, result.shapes, result.plan);
  return result;
}

}  // namespace

PlannerResult MakePlan(Model& model, const PlannerOptions& options) {
  CheckOptions(options);
  std::vector<std::string> copied;
  try {
    return PlanAsItIs(model, options);
  } catch (const StateNeedsCopies& need) {
    copied = model.NamesOf(need.next_values);
    model = WithCopiedOutputs(model, need.next_values);
  }
  PlannerResult result = PlanAsItIs(model, options);
  result.warnings.push_back(Compose(
      "added an Identity node to copy {} into place: the node that computes such a state reads its "
      "old value, and may not overwrite that",
      SomeNames(copied)));
  return result;
}

}  // namespace onnx_memopt
