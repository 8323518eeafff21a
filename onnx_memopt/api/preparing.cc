#include "onnx_memopt/api/preparing.h"

#include "onnx_memopt/api/planner_options.h"
#include "onnx_memopt/api/spelling.h"
#include "onnx_memopt/base/json.h"
#include "onnx_memopt/model/io/save.h"
#include "onnx_memopt/report/summary.h"
#include "onnx_memopt/run/operator/wrapper.h"
#include "onnx_memopt/run/prepare/forecast.h"

namespace onnx_memopt {
namespace {

constexpr const char* kFolderEntry = "session.model_external_initializers_file_folder_path";

int64_t WeightBytes(const session::Preparation& made) {
  return made.weights().mapping ? made.weights().mapping->size() : 0;
}

std::string TextOf(session::Preparation& made, const Model& model,
                   const session::Outlook& outlook) {
  const session::RunReport& run = outlook.forecast.report;
  std::string text =
      Format("{}: {} after ONNX Runtime's optimizer", Printable(model.path().filename().string()),
             Counted(model.nodes().size(), "node"));
  for (const auto& [name, size] : outlook.dims)
    text += Format(", {}={}", Shortened(Printable(name)), size);
  text += "\n";
  const auto add_row = [&](std::string label, int64_t bytes) {
    label[0] = static_cast<char>(std::toupper(label[0]));
    text += Format("{:<26}{:>11} {:>14} bytes\n", label, HumanBytes(bytes), bytes);
  };
  for (const session::Footprint::Part& part : run.footprint.Parts())
    add_row(std::string(part.label), part.bytes);
  add_row("total", run.footprint.total());
  if (!outlook.forecast.is_complete)
    text +=
        "The data decides some sizes. What follows them is planned during a run, and is not "
        "counted here.\n";
  if (!run.loops.empty())
    text +=
        Format("At these sizes it runs in parts, with {}.\n", Counted(run.loops.size(), "loop"));
  if (!made.cut_output().empty())
    text += Format("The output {} now holds only its last position.\n", Quoted(made.cut_output()));
  text += Format("The file of weights holds {}.\n", HumanBytes(WeightBytes(made)));
  if (const std::optional<int64_t> memory = made.prepared().memory)
    text +=
        Format("A session keeps within {}.\nIt refuses an input for which that is too little.\n",
               HumanBytes(*memory));
  if (made.prepared().auto_memory)
    text += "A session takes its limit from the machine that it runs on.\n";
  if (outlook.longest)
    text += Format("The longest context that fits has {} up to {}.\n",
                   Quoted(outlook.longest->first), outlook.longest->second);
  return WithNoteOnShortNames(std::move(text));
}

std::string JsonOf(session::Preparation& made, const Model& model,
                   const session::Outlook& outlook) {
  const session::RunReport& run = outlook.forecast.report;
  OrderedJson json = {{"total_bytes", run.footprint.total()},
                      {"parts", OrderedJson::object()},
                      {"is_complete", outlook.forecast.is_complete},
                      {"dims", outlook.dims},
                      {"nodes", model.nodes().size()},
                      {"weight_bytes", WeightBytes(made)},
                      {"splits", run.loops},
                      {"warnings", outlook.warnings}};
  for (const session::Footprint::Part& part : run.footprint.Parts())
    json["parts"][part.key] = part.bytes;
  if (made.prepared().memory) json["memory"] = *made.prepared().memory;
  if (outlook.longest) json["longest"] = {{outlook.longest->first, outlook.longest->second}};
  return PrettyJson(json);
}

}  // namespace

session::PreparerOptions ForPreparer(const PrepareOptions& options) {
  if (options.plan.target)
    Fail("{} cannot be honoured: a session runs on ONNX Runtime's kernels", Option("--target"));
  if (!options.plan.keep.empty())
    Fail("{} cannot be honoured: ONNX Runtime's optimizer keeps only a model's outputs",
         Option("--keep"));
  if (options.plan.reuse && options.plan.reuse->addto)
    Fail("{} addto cannot be honoured: no kernel of ONNX Runtime adds into its output",
         Option("--reuse"));
  if (std::ranges::count(
          std::array{options.memory.has_value(), options.least_memory, options.auto_memory}, true) >
          1 ||
      options.memory.value_or(0) < 0 || options.memory > session::kAllBytes)
    Fail("{} takes either a size, from 0 up, or auto, or least", Option("--memory"));
  PlannerOptions plan = ForPlanner(options.plan, nullptr);
  return {.assumptions = std::move(plan.assumptions),
          .state = std::move(plan.state),
          .arena_budget = options.plan.budget,
          .memory = options.memory,
          .least_memory = options.least_memory,
          .auto_memory = options.auto_memory,
          .last_token = options.last_token,
          .optimizer = {.progress = options.progress}};
}

session::LoadOptions ForLoading(const InferenceOptions& options) {
  if (options.prepare.as_operator)
    Fail("{} is for preparing a file, and not for a session", Option("--operator"));
  session::LoadOptions loading{
      .preparer = ForPreparer(options.prepare),
      .threads = options.threads == 0 ? runtime::DefaultThreads() : options.threads};
  loading.preparer.optimizer.level = options.optimization_level;
  runtime::ConfigEntries& entries = loading.preparer.optimizer.entries = options.entries;
  if (const auto folder = entries.extract(kFolderEntry)) loading.data_folder = folder.mapped();
  return loading;
}

PrepareReport PrepareJob(const ModelSource& source, const std::filesystem::path& output,
                         const PrepareOptions& options) {
  const session::PreparerOptions preparing = ForPreparer(options);
  session::Original original(source.path, source.bytes);
  const bool has_place = !output.empty() && !std::filesystem::is_other(output);
  if (!output.empty()) {
    // A prepared model is for one machine, and cannot stand in for its original.
    RefuseToOverwriteModel(original.model(), output);
    RequireWritable(output);
  }
  session::Preparation made(original, preparing, has_place ? output : "");
  session::Outlook outlook = LookAhead(made, preparing);
  Model model = made.model();
  if (!output.empty()) {
    const auto bytes_of = [&](Model& prepared) {
      session::EmbedPrepared(prepared, made.prepared());
      return options.as_operator ? session::WrapPrepared(prepared, WeightBytes(made))
                                 : SerializeModel(prepared);
    };
    // Whatever can be refused is refused before the weights take their place.
    std::string bytes = bytes_of(model);
    OutputFile file(output);
    if (has_place)
      bytes = bytes_of(model = made.CommitWeights(/*replace=*/false, outlook.warnings));
    file.Write(bytes);
    file.Commit();
  }
  return {outlook.forecast.report.footprint.total(), TextOf(made, model, outlook),
          JsonOf(made, model, outlook), outlook.warnings};
}

PrepareReport PrepareModel(const ModelSource& source, const std::filesystem::path& output,
                           const PrepareOptions& options) {
  return SpeltFor(Caller::kCpp, [&] { return PrepareJob(source, output, options); });
}

}  // namespace onnx_memopt
