#include <set>

#include "onnx_memopt/api/jobs.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/file.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/load.h"
#include "onnx_memopt/model/io/save.h"
#include "onnx_memopt/planner/search/shared_arena.h"
#include "onnx_memopt/verify/verify.h"

namespace onnx_memopt {
namespace {

// Those that its plan was made with, or the defaults if it has none.
PlannerOptions OptionsOf(const Model& model) {
  PlannerOptions options;
  if (!model.Metadata(kPlanKey)) return options;
  const ShapedPlan shaped = ReadVerifiedPlan(model);
  const Plan& plan = shaped.plan;
  if (shaped.target) UseTarget(options, shaped.target);
  options.assumptions = plan.ranges ? RangedAssumptions(plan) : shaped.shapes.assumptions;
  // The nodes are in the order that the first plan chose, or was told to keep.
  options.reorder = false;
  const auto* strategy = std::ranges::find(kStrategyNames, plan.strategy);
  if (strategy != kStrategyNames.end())
    options.strategy = static_cast<Strategy>(strategy - kStrategyNames.begin());
  options.reuse = plan.required;
  options.alignment = plan.alignment;
  options.keep_inputs = plan.keep_inputs;
  options.external_io = plan.external_io;
  options.constants_in_arena = plan.constants_in_arena;
  options.keep = plan.kept;
  for (const PlannedState& pair : plan.state) options.state.emplace_back(pair.input, pair.output);
  return options;
}

}  // namespace

void ShareJob(const ShareOptions& options, const Console& console) {
  if (options.models.size() < 2) Fail("give two or more models, in the order in which they run");
  std::vector<Model> models;
  std::vector<PlannerOptions> planning;
  std::set<std::filesystem::path> names;
  for (const std::string& path : options.models) {
    planning.push_back(OptionsOf(models.emplace_back(LoadModel(path))));
    if (!names.insert(models.back().path().filename()).second)
      Fail("{}: another of the models has this file name, and both would be written to one folder",
           Printable(path));
  }
  const std::vector<PlanResult> results =
      PlanInOneArena(models, std::move(planning), options.passed);
  for (size_t at = 0; at < models.size(); ++at) EmbedPlan(models[at], results[at]);
  if (!options.folder.empty()) {
    const std::filesystem::path folder = options.folder;
    std::filesystem::create_directories(folder);
    for (const std::filesystem::path& name : names) {
      RequireWritable(folder / name);
      for (const Model& model : models) {
        if (model.path().filename() != name) RefuseToOverwriteModel(model, folder / name);
        RefuseToOverwriteWeights(WeightPaths(model), folder / name);
      }
    }
    for (Model& model : models) console.warn(SaveModel(model, folder / model.path().filename()));
  }
  for (size_t at = 0; at < models.size(); ++at) {
    console.print(Format("{}: at most {} live\n", Printable(models[at].path().filename().string()),
                         HumanBytes(std::ranges::max(results[at].live_bytes))));
    for (const std::string& name : results[at].plan.kept) {
      const PlannedTensor* tensor = results[at].schedule.index[models[at].Find(kMainScope, name)];
      if (tensor != nullptr)
        console.print(Format("  {} is kept at offset {}\n", Quoted(name), tensor->offset));
    }
  }
  const int64_t arena = results[0].plan.arena_bytes;
  console.print(Format("They share an arena of {} ({} bytes).\n", HumanBytes(arena), arena));
}

}  // namespace onnx_memopt
