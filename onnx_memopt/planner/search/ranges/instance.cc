#include <algorithm>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/plan/stored/plan_index.h"
#include "onnx_memopt/planner/search/assemble.h"
#include "onnx_memopt/planner/search/named_values.h"
#include "onnx_memopt/planner/search/ranges/range_planner.h"

namespace onnx_memopt {
namespace ranges {
namespace {

void DescribeShape(const ValueShape& shape, PlannedTensor& tensor) {
  tensor.bound = !shape.IsExact() || shape.bytes != tensor.bytes;
  tensor.shape = shape.bytes == tensor.bytes ? StoredShape(shape) : std::nullopt;
}

// A plain plan may not place what has no size at its own binding.
void LeaveOutUnsized(const Model& model, const Shapes& shapes, const PlanIndex& index, Plan& plan) {
  std::vector<char> left_out(plan.tensors.size());
  for (const ValueId value : model.values().ids()) {
    if (index[value] == nullptr || shapes[value].bytes) continue;
    left_out[index[value] - plan.tensors.data()] = 1;
    plan.unplanned.push_back({index[value]->name, index[value]->scope,
                              shapes.may_run[model[value].scope]
                                  ? shapes.WhyUnsized(model, value).text
                                  : "its subgraph never runs at these dimensions",
                              index[value]->training});
  }
  std::erase_if(plan.tensors, [&](const PlannedTensor& tensor) {
    return left_out[&tensor - plan.tensors.data()] != 0;
  });
}

Fusion FusionOf(const Schedule& schedule) {
  Fusion fusion;
  for (const ScheduledNode& node : schedule.nodes) {
    fusion.is_absorbed.push_back(node.IsAbsorbed());
    fusion.group_ended.push_back(node.group.empty() ? -1
                                                    : static_cast<int32_t>(fusion.groups.size()));
    if (!node.group.empty()) fusion.groups.push_back(node.group);
  }
  return fusion;
}

// At the plan's own `dims`, with only those tensors in the arena that the plan puts there.
Dataflow DataflowOf(const Model& model, const PlanResult& result) {
  const Plan& plan = result.plan;
  DataflowOptions options{.alignment = std::min(plan.alignment, kMaxAlignment),
                          .reuse = plan.required,
                          .keep_inputs = plan.keep_inputs,
                          .external_io = plan.external_io,
                          .constants_in_arena = plan.constants_in_arena,
                          .kept = ResolveKept(model, plan.kept),
                          .target = result.target.get(),
                          .fusion = FusionOf(result.schedule)};
  for (const PlannedState& pair : plan.state)
    options.state.push_back(
        {model.Find(kMainScope, pair.input), model.Find(kMainScope, pair.output)});
  Dataflow dataflow = BuildDataflow(model, result.shapes, options);
  for (const ValueId value : model.values().ids()) {
    Residence& residence = dataflow.tensors[value].residence;
    if (residence == Residence::kArena && result.schedule.index[value] == nullptr)
      residence = Residence::kUnsized;
  }
  return dataflow;
}

}  // namespace

PlannerResult Instantiate(const Model& model, ShapedPlan shaped, const Ranges& ranges,
                          const Resolution& resolution) {
  Plan& plan = shaped.plan;
  const Shapes& shapes = shaped.shapes;
  PlaceTensors(ranges, resolution, plan);
  const PlanIndex index = IndexPlan(model, plan);
  for (const ValueId value : model.values().ids()) {
    if (index[value] != nullptr)
      DescribeShape(shapes[value], plan.tensors[index[value] - plan.tensors.data()]);
  }
  plan.skipped_nodes = resolution.layout->skipped_nodes;
  std::erase_if(plan.skipped_nodes, [&](int32_t position) {
    return std::ranges::any_of(
        model[model[kMainScope].nodes[position]].outputs,
        [&](ValueId output) { return index[output] != nullptr && index[output]->bytes == 0; });
  });
  if (!plan.ranges) LeaveOutUnsized(model, shapes, index, plan);
  plan.any_order_bound.reset();
  PlannerResult result{ExplainPlan(model, std::move(shaped))};
  result.dataflow = DataflowOf(model, result);
  if (result.target && result.target->cache) {
    AssembleReadCounts(
        model, result.dataflow,
        CountReadsInArena(result.dataflow, result.schedule, result.target->cache->page),
        result.plan);
  }
  result.plan.lower_bound = std::ranges::max(result.live_bytes);
  result.least_packing = result.plan.arena_bytes == result.plan.lower_bound;
  return result;
}

}  // namespace ranges

PlannerResult ResolvePlan(const Model& model, const Plan& ranged,
                          std::map<std::string, int64_t> dims) {
  Resolution resolution;
  try {
    resolution = Resolve(ranged, dims);
  } catch (const Error& error) {
    Fail("{}: {}", model.name(), error);
  }
  Plan plan = ranged;
  plan.ranges.reset();
  plan.dims = std::move(dims);
  return ranges::Instantiate(model, WithShapes(model, std::move(plan)), *ranged.ranges, resolution);
}

}  // namespace onnx_memopt
