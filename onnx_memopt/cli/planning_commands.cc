#include <memory>

#include "onnx_memopt/api/flags/option_table.h"
#include "onnx_memopt/api/jobs.h"
#include "onnx_memopt/api/planning.h"
#include "onnx_memopt/api/preparing.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/cli/commands.h"

namespace onnx_memopt::cli {
namespace {

template <typename Options>
struct Arguments {
  std::string model;
  std::optional<std::string> output;
  bool json = false;
  Options options;
};

// The arguments of a command that turns a model into an output, and prints a summary.
template <typename Options>
std::shared_ptr<Arguments<Options>> Declare(Command& command, const std::string& model_help,
                                            std::string_view output, std::string_view written) {
  auto arguments = std::make_shared<Arguments<Options>>();
  command.Positional("MODEL.onnx", arguments->model, model_help);
  command.Add("-o,--output", output, Into(arguments->output),
              Format("Where to write {}; without it nothing is written", written));
  command.Add("--json", "", Into(arguments->json), "Print the summary as JSON");
  command.Add(FieldsOf(arguments->options));
  return arguments;
}

// A plan that misses its budget is summarized, but not written.
template <typename Options>
void Finish(const Arguments<Options>& arguments, Planning planning) {
  Warn(Collect(planning.result.warnings, &Message::text));
  if (arguments.output && planning.Fits()) Warn(planning.Save(*arguments.output));
  Print(planning.Summary(arguments.json));
  planning.RequireFit();
}

template <typename Options, typename Job>
void RunAndReport(const Arguments<Options>& arguments, Job job) {
  const auto report =
      job(ModelSource{arguments.model}, arguments.output.value_or(""), arguments.options);
  Warn(report.warnings);
  Print(arguments.json ? report.summary_json : report.summary_text);
}

}  // namespace

void AddPlanCommand(CLI::App& program) {
  Command command(program, "plan", "Plan a model's memory, and embed the verified plan in it");
  const auto arguments =
      Declare<PlanOptions>(command, "The model to plan", "OUT.onnx", "the planned model");
  command.Run([arguments] { Finish(*arguments, PlanJob({arguments->model}, arguments->options)); });
}

void AddShrinkCommand(CLI::App& program) {
  Command command(program, "shrink",
                  "Rewrite a model so that it needs a smaller arena, and plan it");
  const auto arguments = Declare<ShrinkOptions>(command, "The model to shrink", "OUT.onnx",
                                                "the shrunk, planned model");
  arguments->options.progress = Log;
  command.Run(
      [arguments] { Finish(*arguments, ShrinkJob({arguments->model}, arguments->options)); });
}

void AddPrepareCommand(CLI::App& program) {
  Command command(program, "prepare",
                  "Get a model ready for a session that runs in the memory you name");
  const auto arguments = Declare<PrepareOptions>(command, "The model, with its weights", "OUT.onnx",
                                                 "the prepared model");
  arguments->options.progress = Log;
  command.Run([arguments] { RunAndReport(*arguments, PrepareJob); });
}

void AddCompileCommand(CLI::App& program) {
  Command command(program, "compile", "Write a model as C for a microcontroller");
  const auto arguments = Declare<CompileOptions>(
      command, "An ONNX or .tflite model, with its weights", "FOLDER", "model.h and model.c");
  command.Run(
      [arguments] { RunAndReport(*arguments, std::bind_front(CompileJob, Caller::kCommand)); });
}

void AddShareCommand(CLI::App& program) {
  const auto arguments = std::make_shared<ShareOptions>();
  Command command(program, "share", "Plan models that run in turn into one arena");
  command.Positional(
      "MODEL.onnx", arguments->models,
      "In the order in which they run; each keeps the flags that it was planned with");
  command.Add("--pass", "OUTPUT=INPUT", IntoPairs(arguments->passed, /*split_at_last=*/false),
              "An output that a later model takes under another name");
  command.Add("-o,--output", "FOLDER", Into(arguments->folder),
              "Where to write the planned models; without it nothing is written");
  command.Run([arguments] { ShareJob(*arguments, {Print, Log, Warn}); });
}

void AddResolveCommand(CLI::App& program) {
  Command command(program, "resolve", "Turn a plan for a range of shapes into the plan for one");
  const auto arguments =
      Declare<std::map<std::string, int64_t>>(command, "A model that was planned with a range",
                                              "OUT.onnx", "the model with the plain plan");
  command.Run(
      [arguments] { Finish(*arguments, ResolveJob({arguments->model}, arguments->options)); });
}

}  // namespace onnx_memopt::cli
