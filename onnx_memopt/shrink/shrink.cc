#include "onnx_memopt/shrink/shrink.h"

#include <cmath>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/model/ops/infer_shapes.h"
#include "onnx_memopt/shrink/bodies.h"
#include "onnx_memopt/shrink/build_net.h"
#include "onnx_memopt/shrink/model_writer.h"
#include "onnx_memopt/shrink/search.h"

namespace onnx_memopt {
namespace {

// A smaller difference may only come from how the allocator happens to fragment.
constexpr int64_t kTrivialBytes = 1 << 20;
// A prediction can be off by this much.
constexpr int64_t kLeastStockSaving = 2 << 20;
// What a session keeps for each node: its kernel, its names and its attributes.
constexpr int64_t kBytesPerNode = 4 << 10;

bool NeedsMore(const stock::Prediction& shrunk, const stock::Prediction& original) {
  return shrunk.run_bytes > original.run_bytes + original.run_bytes / 20 + kTrivialBytes;
}

// The part of a process's memory that rewrites change.
int64_t StockBytes(const Model& model, const stock::Prediction& prediction,
                   const stock::Prediction& original) {
  return prediction.run_bytes + prediction.copied_weight_bytes - original.copied_weight_bytes +
         kBytesPerNode * std::ssize(model.nodes());
}

int64_t InterfaceBytes(const Model& model, const PlannerResult& planned) {
  int64_t most = 0;
  for (const auto* values : {&model[kMainScope].inputs, &model[kMainScope].outputs}) {
    int64_t bytes = 0;
    for (const ValueId value : *values) {
      if (planned.dataflow[value].TakesBytes()) bytes += planned.dataflow[value].padded;
    }
    most = std::max(most, bytes);
  }
  // Outputs may be views of one another.
  return std::min(most, planned.plan.arena_bytes);
}

// The user's options, less the dimensions that the model no longer has.
PlannerOptions OptionsFor(const rewrite::Net& net, rewrite::DimSet fixed,
                          const PlannerOptions& given) {
  PlannerOptions options = given;
  if (fixed != 0) options.assumptions = net.open_dims.AssumptionsWithout(fixed);
  return options;
}

// What loops and further nodes add weighs most on the smallest input, where they save nothing.
bool NeedsMoreAtLowEnd(const Model& original, const Model& shrunk, const Assumptions& of_original,
                       const Assumptions& of_shrunk) {
  if (of_shrunk.ranges.empty()) return false;
  const auto predict = [](const Model& model, const Assumptions& assumptions) {
    return stock::Predict(model, InferShapes(model, rewrite::NearLowEnd(assumptions, 0)));
  };
  try {
    stock::Prediction after = predict(shrunk, of_shrunk);
    after.run_bytes += kBytesPerNode * (std::ssize(shrunk.nodes()) - std::ssize(original.nodes()));
    return NeedsMore(after, predict(original, of_original));
  } catch (const Error&) {
    return false;  // A range may start below the least size at which the model is valid.
  }
}

void RewriteModel(const RewriteOptions& options, ShrinkResult& result) {
  const Model& model = result.model;
  rewrite::Net net;
  const std::vector<rewrite::OpOrder> orders = BuildNet(model, result.planned, options.plan, net);
  std::vector<rewrite::Draft> starts = Collect(orders, [&](const rewrite::OpOrder& order) {
    return rewrite::Draft{.schedule = order,
                          .peak = rewrite::Estimator(net).Estimate(order).Peak()};
  });
  if (auto draft = WithShrunkBodies(model, result.planned, options, net, orders[0]))
    starts.push_back(std::move(*draft));
  const rewrite::Cost before = CostOf(net, orders[0]);
  result.arithmetic_before = before.arithmetic;
  result.time_before = before.time;
  // With a budget, it is the arena that must fit.
  const bool by_stock_memory = net.for_stock_runtime && !options.budget;
  const int64_t start = by_stock_memory ? starts[0].peak : result.arena_before;
  const std::map<std::string, int64_t> dims = result.planned.shapes.assumptions.dims;
  const rewrite::ModelWriter writer(model, net, options.enclosing);
  const auto judge = [&](const rewrite::Draft& draft) -> std::optional<int64_t> {
    rewrite::WrittenModel trial = writer.Write(draft, /*with_weights=*/false);
    if ((trial.enforced.dims & net.open_dims.ranged()) != 0) return std::nullopt;
    try {
      const PlannerOptions planning = OptionsFor(net, trial.enforced.dims, options.plan);
      const PlannerResult planned = MakePlan(trial.model, planning);
      const stock::Prediction after = stock::Predict(trial.model, planned.shapes);
      if (net.stock_peak &&
          (NeedsMore(after, result.stock_before) ||
           NeedsMoreAtLowEnd(model, trial.model, options.plan.assumptions, planning.assumptions)))
        return std::nullopt;
      if (!by_stock_memory) return planned.plan.arena_bytes;
      const int64_t was = StockBytes(model, result.stock_before, result.stock_before);
      const int64_t now = StockBytes(trial.model, after, result.stock_before);
      if (now > was - std::max(was / 7, kLeastStockSaving)) return std::nullopt;
      // In the units of the search's estimates.
      return static_cast<int64_t>(static_cast<double>(start) * static_cast<double>(now) /
                                  static_cast<double>(was));
    } catch (const Error& refusal) {  // A state that can no longer share its bytes, say.
      result.warnings.push_back(Compose("a rewrite was given up: {}", refusal));
      return std::nullopt;
    }
  };
  std::optional<rewrite::Draft> best = FindBestDraft(model, net, starts, start, options, judge);
  if (std::ranges::any_of(net.tensors, &rewrite::NetTensor::absent)) {
    result.warnings.push_back(
        {"the weights are absent, so only splits that leave their file as it is were tried; with "
         "the file beside the model, the arena may get smaller"});
  }
  if (!best) return;

  rewrite::WrittenModel written = writer.Write(*best, /*with_weights=*/true);
  written.model.SetMetadata(kShrunkKey, "1");
  Shapes original_shapes = std::move(result.planned.shapes);
  result.planned = MakePlan(written.model, OptionsFor(net, written.enforced.dims, options.plan));
  if (NeedsMore(stock::Predict(written.model, result.planned.shapes), result.stock_before)) {
    result.warnings.push_back(
        {"for the budget's sake, the model has rewrites that need more memory than the original in "
         "a runtime that ignores the plan, such as ONNX Runtime"});
  }
  for (const std::string& name : net.open_dims.Names(written.enforced.dims))
    result.fixed_dims[name] = dims.at(name);
  result.fixed_shapes = std::move(written.enforced.shapes);
  result.fixed_defaults = std::move(written.enforced.defaults);
  result.extra_time_percent = 100 * std::max(best->added.time, 0.0) / std::max(before.time, 1.0);
  result.rewrites = std::move(best->rewrites);
  result.detached_weights = std::move(written.detached_weights);
  result.original = {std::exchange(result.model, std::move(written.model)),
                     std::move(original_shapes)};
}

}  // namespace

double ShrinkResult::ExtraComputePercent() const {
  double added = 0;
  for (const Rewrite& rewrite : rewrites) added += rewrite.added_arithmetic;
  return arithmetic_before > 0 ? 100 * std::max(added, 0.0) / arithmetic_before : 0;
}

ShrinkResult Shrink(Model model, const RewriteOptions& options) {
  if (!std::isfinite(options.max_extra_compute) || options.max_extra_compute < 0) {
    Fail("{} must be a percentage from 0 up, not {}", Option("--max-extra-compute"),
         options.max_extra_compute);
  }
  PlannerResult planned = MakePlan(model, options.plan);
  ShrinkResult result{.model = std::move(model), .planned = std::move(planned)};
  result.arena_before = result.planned.plan.arena_bytes;
  result.warnings = result.planned.warnings;
  result.nodes_before = result.model.nodes().size();
  result.stock_before = stock::Predict(result.model, result.planned.shapes);
  result.max_extra_compute = options.max_extra_compute;
  result.budget = options.budget;
  if (result.model.has_training_step()) {
    result.warnings.push_back({"a model with training_info is planned, and not rewritten"});
  } else {
    RewriteModel(options, result);
  }
  result.interface_bytes = InterfaceBytes(result.model, result.planned);
  return result;
}

}  // namespace onnx_memopt
