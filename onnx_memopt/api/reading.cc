#include "onnx_memopt/api/jobs.h"
#include "onnx_memopt/api/planning.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/file.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/load.h"
#include "onnx_memopt/model/io/model_forms.h"
#include "onnx_memopt/model/io/save.h"
#include "onnx_memopt/report/exports/exports.h"
#include "onnx_memopt/report/html.h"
#include "onnx_memopt/report/listings.h"
#include "onnx_memopt/report/range_summary.h"
#include "onnx_memopt/verify/verify.h"

namespace onnx_memopt {
namespace {

std::string Exported(const Model& model, const ExportOptions& options) {
  const PlanResult result = ExplainPlan(model, ReadVerifiedPlan(model));
  if (options.format == "json") return Format("{}\n", *model.Metadata(kPlanKey));
  if (options.format == "csv") return ExportCsv(result);
  if (options.format == "dot") return ExportDot(model, result);
  if (options.format == "html") return HtmlReport(model, result);
  HeaderOptions header{
      .weights = options.weights, .names = options.names, .tables = options.tables};
  if (options.prefix) header.prefix = *options.prefix;
  return ExportCHeader(model, result, header);
}

}  // namespace

std::string VerifyJob(const std::filesystem::path& planned, const VerifyOptions& options) {
  const Model model = LoadModel(planned);
  ShapedPlan shaped = ReadVerifiedPlan(model);
  Plan& plan = shaped.plan;
  if (options.target) {
    plan.target = LoadTarget(*options.target).json;
    try {
      VerifyPlan(model, shaped.shapes, plan);
    } catch (const CheckFailed& fault) {
      Fail<CheckFailed>("{}: the plan is unsafe on {}: {}", Printable(planned.string()),
                        Quoted(*options.target), fault.what());
    }
  }
  return Format("ok: the plan of {} is safe in an arena of {} bytes and in {}; {} unplanned\n{}",
                Counted(plan.tensors.size(), "tensor"), plan.arena_bytes,
                Counted(plan.storages.size(), "storage"), plan.unplanned.size(),
                plan.ranges ? CoverageText(*plan.ranges) + "\n" : "");
}

std::string ShowJob(const std::filesystem::path& planned, const ShowOptions& options) {
  if (options.json && (options.steps || options.reuse))
    Fail("--json gives the summary alone, without --steps or --reuse");
  const Planning opened = OpenJob({planned});
  const Plan& plan = opened.result.plan;
  std::string text = opened.Summary(options.json);
  if (!options.json && !plan.read_counts.empty()) text += "\n" + ReadCountsText(plan);
  if (options.steps) text += "\n" + StepsText(opened.model, opened.result);
  if (options.reuse)
    text += "\n" + ReuseText(opened.model, opened.result) + KernelsText(opened.model, plan);
  return text;
}

std::string ExportJob(const std::filesystem::path& planned, const ExportOptions& options) {
  if (options.format != "c" && (options.weights || options.prefix))
    Fail("--weights and --prefix are for --format c");
  if (options.format != "c" && (!options.names || !options.tables))
    Fail("--no-names and --no-tables are for --format c");
  Model model = LoadModel(planned);
  // A .tflite file cannot hold a plan, so its report shows the default one.
  if (options.format == "html" && !model.Metadata(kPlanKey) && IsTranslatedFile(planned))
    model = PlanJob({planned}, {}).model;
  if (options.output.empty()) return Exported(model, options);
  RefuseToOverwriteModel(model, options.output);
  WriteFile(options.output, Exported(model, options));
  return "";
}

}  // namespace onnx_memopt
