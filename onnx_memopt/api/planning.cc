#include "onnx_memopt/api/planning.h"

#include "onnx_memopt/api/planner_options.h"
#include "onnx_memopt/api/shrink_check.h"
#include "onnx_memopt/api/shrink_summary.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/load.h"
#include "onnx_memopt/model/io/save.h"
#include "onnx_memopt/planner/graph/growing_state.h"
#include "onnx_memopt/planner/search/longest_context.h"
#include "onnx_memopt/planner/search/planner.h"
#include "onnx_memopt/report/budget.h"
#include "onnx_memopt/report/summary.h"
#include "onnx_memopt/shrink/last_token.h"
#include "onnx_memopt/verify/verify.h"

namespace onnx_memopt {

Planning::Planning(Model loaded) : model(std::move(loaded)) {}

bool Planning::Fits() const { return !budget || FitsBudget(model, result, *budget); }

void Planning::RequireFit() const {
  if (budget) RequireWithinBudget(model, result, *budget);
}

std::string Planning::Summary(bool as_json) const {
  if (shrink_text && shrink_json) return as_json ? *shrink_json : *shrink_text;
  return as_json ? SummaryJson(model, result, budget) : SummaryText(model, result, budget);
}

std::vector<std::string> Planning::Save(const std::filesystem::path& path) {
  RefuseToOverwriteWeights(original_weights, path);
  RefuseToOverwriteTarget(target, path);
  return SaveShrunk(model, detached_weights, path);
}

Model LoadSource(const ModelSource& source) {
  return source.bytes ? ParseModel(*source.bytes, source.path) : LoadModel(source.path);
}

Planning PlanJob(const ModelSource& source, const PlanOptions& options) {
  PlannerOptions planner = ForPlanner(options, LoadTargetOf(options));
  Planning planning(LoadSource(source));
  planning.target = options.target;
  planning.budget = BudgetOf(options, planner.target.get());
  try {
    planning.result = MakePlan(planning.model, planner);
  } catch (const StateNeedsEnd& need) {
    if (!planning.budget) throw;
    const int64_t end = EndRangeWithin(*planning.budget, need.dim, planner.assumptions, [&] {
      return MakePlan(planning.model, planner).plan.arena_bytes;
    });
    planning.result = MakePlan(planning.model, planner);
    if (planning.Fits())
      planning.result.warnings.push_back(Compose(
          "the range of {} now ends at {}, the most that fits the budget", Quoted(need.dim), end));
  }
  if (planning.Fits()) EmbedPlan(planning.model, planning.result);
  return planning;
}

Planning ShrinkJob(const ModelSource& source, const ShrinkOptions& options) {
  RewriteOptions rewriting{.plan = ForPlanner(options.plan, LoadTargetOf(options.plan)),
                           .max_extra_compute = options.max_extra_compute,
                           .progress = options.progress};
  rewriting.budget = BudgetOf(options.plan, rewriting.plan.target.get());
  Model original = LoadSource(source);
  std::vector<std::filesystem::path> original_weights = WeightPaths(original);
  std::optional<std::string> cut_output;
  std::optional<Uncut> uncut;
  if (options.last_token) {
    rewrite::LastTokenCut cut = rewrite::CutToLastToken(original, rewriting.plan.assumptions);
    cut_output = cut.output;
    if (options.check) uncut.emplace(std::move(original), cut.output);
    original = std::move(cut.model);
  }
  ShrinkResult shrunk = Shrink(std::move(original), rewriting);
  std::optional<StockRuns> measured;
  if (!rewriting.budget || FitsBudget(shrunk.model, shrunk.planned, *rewriting.budget)) {
    EmbedPlan(shrunk.model, shrunk.planned);
    const std::string verdict = options.check ? CheckShrunk(shrunk, uncut ? &*uncut : nullptr) : "";
    if (options.check && options.progress) options.progress(verdict);
    if (options.check) measured = MeasureShrunk(shrunk);
  }
  std::string text = ShrinkText(shrunk, measured);
  if (cut_output)
    text.insert(0, Format("The output {} now holds only the last position of its axis 1.\n",
                          Quoted(*cut_output)));
  std::string json = ShrinkJson(shrunk, measured, cut_output);
  Planning planning(std::move(shrunk.model));
  planning.result = std::move(shrunk.planned);
  planning.result.warnings = std::move(shrunk.warnings);
  planning.budget = rewriting.budget;
  planning.target = options.plan.target;
  planning.original_weights = std::move(original_weights);
  planning.shrink_text = std::move(text);
  planning.shrink_json = std::move(json);
  planning.detached_weights = std::move(shrunk.detached_weights);
  return planning;
}

Planning ResolveJob(const ModelSource& source, const std::map<std::string, int64_t>& dims) {
  Planning planning(LoadSource(source));
  planning.result = ResolvePlan(planning.model, ReadVerifiedPlan(planning.model).plan, dims);
  EmbedPlan(planning.model, planning.result);
  return planning;
}

Planning OpenJob(const ModelSource& source) {
  Planning planning(LoadSource(source));
  planning.result = ExplainPlan(planning.model, ReadVerifiedPlan(planning.model));
  return planning;
}

}  // namespace onnx_memopt
