#include "onnx_memopt/plan/stored/embedded_plan.h"

#include <algorithm>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/ops/infer_shapes.h"
#include "onnx_memopt/plan/format/plan_json.h"
#include "onnx_memopt/plan/stored/fingerprint.h"

namespace onnx_memopt {

Plan ReadEmbeddedPlan(const Model& model) {
  const std::string name = model.name();
  const std::optional<std::string_view> text = model.Metadata(kPlanKey);
  if (!text) Fail("{}: it holds no plan; make one with `plan MODEL.onnx -o PLANNED.onnx`", name);
  try {
    return PlanFromJson(*text);
  } catch (const Error& error) {
    Fail("{}: {}", name, error);
  }
}

ShapedPlan ReadFreshPlan(const Model& model) {
  Plan plan = ReadEmbeddedPlan(model);
  if (plan.fingerprint != Fingerprint(model, plan.shape_constants)) {
    Fail<CheckFailed>(
        "{}: the plan is stale: the model was edited after it was planned; plan it again",
        model.name());
  }
  return WithShapes(model, std::move(plan));
}

ShapedPlan WithShapes(const Model& model, Plan plan) {
  Shapes shapes =
      InferShapes(model, {.dims = plan.dims, .shapes = plan.shapes, .bounds = plan.bounds});
  std::shared_ptr<const Target> target = TargetOf(plan);
  return {std::move(plan), std::move(shapes), std::move(target)};
}

std::shared_ptr<const Target> TargetOf(const Plan& plan) {
  if (plan.target.empty()) return nullptr;
  return std::make_shared<Target>(ParseTarget(plan.target, "the plan's target"));
}

std::optional<std::vector<int64_t>> StoredShape(const ValueShape& shape) {
  if (!shape.dims) return std::nullopt;
  std::vector<int64_t> most(shape.dims->size());
  std::ranges::transform(*shape.dims, most.begin(),
                         [](const Expr& dim) { return dim.UpperBound().value_or(-1); });
  return most;
}

Assumptions RangedAssumptions(const Plan& plan) {
  Assumptions assumptions{.dims = plan.dims, .shapes = plan.shapes, .bounds = plan.bounds};
  for (const auto& [name, range] : plan.ranges->dims) {
    if (!plan.dims.contains(name) || !range.Contains(plan.dims.at(name)))
      Fail<CheckFailed>("`dims` is outside the plan's own ranges");
    assumptions.dims.erase(name);
    assumptions.ranges[name] = range;
  }
  for (const RelatedDim& dim : plan.ranges->related) {
    if (assumptions.dims.erase(dim.name) == 0)
      Fail<CheckFailed>("`dims` lacks a related dimension");
    assumptions.relations[dim.name] = dim.relation;
    if (dim.range) assumptions.ranges[dim.name] = *dim.range;
  }
  return assumptions;
}

}  // namespace onnx_memopt
