#include "onnx_memopt/planner/search/ranges/range_planner.h"

#include <algorithm>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/ops/infer_shapes.h"
#include "onnx_memopt/model/shapes/ranged_sizes.h"
#include "onnx_memopt/planner/search/assemble.h"
#include "onnx_memopt/planner/search/ranges/layout_search.h"
#include "onnx_memopt/planner/search/ranges/space.h"

namespace onnx_memopt::ranges {
namespace {

std::map<std::string, int64_t> DimsAt(const Space& space, const Point& point) {
  std::map<std::string, int64_t> dims = space.shapes.assumptions.dims;
  for (size_t i = 0; i < point.size(); ++i) dims[space.shapes.ranged.free[i].name] = point[i];
  for (const auto& [name, value] : space.shapes.ranged.related) {
    dims[name] = value.Evaluate(space.SymbolsAt(point));
  }
  return dims;
}

void RequireBoundedTotal(const Model& model, const Space& space, const SizeBounds& bounds) {
  int64_t left = kMaxTotalBytes / 2;
  for (const ValueId value : space.sizes.ids()) {
    left -= bounds.Most(space.sizes[value].value_or(0));
    if (left >= 0) continue;
    Fail(
        "{}: the range is too wide: at its upper end the tensors up to {} exceed 2^59 bytes; end "
        "it sooner, or leave it open, as in {}",
        model.name(),
        value.index() < std::ssize(model.values()) ? Quoted(model[value].name) : "the scratch",
        Option("--dim", {RangeEntry("batch", 1, "")}));
  }
}

// A binding could give such scratch a size, and the plan would then have no room for it.
Sizes SizesWithScratch(const Model& model, const Shapes& shapes, const DataflowOptions& options) {
  SymbolicDataflow symbolic = BuildSymbolicDataflow(model, shapes, options);
  for (const NodeId node : model.nodes().ids()) {
    const ValueId scratch = symbolic.dataflow[node].scratch;
    if (!scratch || symbolic.dataflow[scratch].residence != Residence::kUnsized) continue;
    Fail(
        "{}: the scratch of {} has no known size over the range; bound the sizes of its inputs, or "
        "give each dimension a number",
        model.name(), model.Describe(node));
  }
  return std::move(symbolic.sizes);
}

// The first layout with each size at its bound. Its shifts are numbers, and the ends of its spans
// follow from their tensors.
PlannerResult WithFixedFields(const Model& model, const Space& space,
                              std::span<const ValueId> buffers, ShapedPlan shaped) {
  const Plan& plan = shaped.plan;
  const SizeBounds bounds(space.shapes, plan.dims);
  Ranges at_bounds{.sizes = plan.ranges->sizes, .layouts = {plan.ranges->layouts[0]}};
  RangedLayout& layout = at_bounds.layouts[0];
  Resolution resolution{.layout = &layout,
                        .values = EvaluateAll(plan.ranges->expressions, space.fixed_point),
                        .block_offsets = std::vector<int64_t>(BlockCount(layout))};
  std::vector<int64_t>& values = resolution.values;
  const auto add_value = [&](int64_t value) {
    values.push_back(value);
    return static_cast<Formula>(values.size() - 1);
  };
  for (BlockSpan& span : layout.spans) span.end = add_value(0);
  for (size_t position = 0; position < buffers.size(); ++position) {
    at_bounds.sizes[position] = add_value(bounds.Most(space.sizes[buffers[position]].value()));
    const RangedTensor& tensor = layout.tensors[position];
    int64_t& end = values[layout.spans[tensor.span].end];
    end = std::max(end, values[tensor.shift] + values.back());
  }
  resolution.arena_bytes = Stack(layout, values, plan.alignment, resolution.block_offsets);
  return Instantiate(model, std::move(shaped), at_bounds, resolution);
}

}  // namespace

PlannerResult MakeRangedPlan(Model& model, const PlannerOptions& options,
                             DataflowOptions dataflow_options) {
  if (options.target && options.target->memories.size() > 1)
    Fail("a {} with several memories needs one shape; give each dimension a number",
         Option("--target"));
  const Shapes shapes = InferOverValidRanges(model, options.assumptions);
  dataflow_options.fusion = FuseForTarget(model, shapes, dataflow_options);
  const Space space(model, shapes, SizesWithScratch(model, shapes, dataflow_options));
  const Assumptions fixed{DimsAt(space, space.fixed_point), shapes.assumptions.shapes,
                          shapes.assumptions.bounds};
  Shapes fixed_shapes = InferShapes(model, fixed);
  const SizeBounds typical_bounds(shapes, DimsAt(space, space.WithoutZeros(space.typical_point)));
  RequireBoundedTotal(model, space, typical_bounds);

  Drafter drafter(model, space, options, dataflow_options);
  const Order order = ChooseOrder(drafter);
  const Sample at_bounds{[&](const Expr& size) { return typical_bounds.Most(size); }, true};
  const std::vector<Candidate> layouts = SearchLayouts(drafter, order, at_bounds);

  const bool reordered = ApplyOrder(order, model);

  const Dataflow dataflow = drafter.variants()[0].At(at_bounds, {});
  const ChosenLayout first{layouts[0].draft.layout};
  Plan plan = AssemblePlan(model, shapes, dataflow, dataflow_options, first);
  if (options.target) AssembleTargetFields(model, dataflow, dataflow_options, first, {}, plan);
  plan.dims = fixed.dims;
  plan.strategy = kStrategyNames[static_cast<size_t>(options.strategy)];
  const std::vector<ValueId> buffers =
      StoreRanges(model, space, drafter.table(), layouts, dataflow_options.fusion,
                  ScratchInOrder(dataflow, *first.layout.liveness), plan);
  PlannerResult result = WithFixedFields(
      model, space, buffers, {std::move(plan), std::move(fixed_shapes), options.target});
  result.reordered = reordered;
  result.warnings = model.warnings();
  result.warnings.insert(result.warnings.end(), shapes.warnings.begin(), shapes.warnings.end());
  return result;
}

}  // namespace onnx_memopt::ranges
