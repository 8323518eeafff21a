#include <memory>

#include "onnx_memopt/api/jobs.h"
#include "onnx_memopt/cli/commands.h"

namespace onnx_memopt::cli {
namespace {

template <typename Options>
struct WithPath : Options {
  std::string model;
};

}  // namespace

void AddVerifyCommand(CLI::App& program) {
  const auto arguments = std::make_shared<WithPath<VerifyOptions>>();
  Command command(program, "verify", "Prove an embedded plan safe for the model as it is now");
  command.Positional("PLANNED.onnx", arguments->model, "A planned model");
  command.Add("--target", "FILE|PRESET", Into(arguments->target),
              "Hold the plan to this target, as well as to its own");
  command.Run([arguments] { Print(VerifyJob(arguments->model, *arguments)); });
}

void AddShowCommand(CLI::App& program) {
  const auto arguments = std::make_shared<WithPath<ShowOptions>>();
  Command command(program, "show", "Describe an embedded plan");
  command.Positional("PLANNED.onnx", arguments->model, "A planned model");
  command.Add("--steps", "", Into(arguments->steps), "List the live bytes at each node");
  command.Add("--reuse", "", Into(arguments->reuse), "List who took whose bytes, and why");
  command.Add("--json", "", Into(arguments->json), "Print the summary as JSON");
  command.Run([arguments] { Print(ShowJob(arguments->model, *arguments)); });
}

void AddExportCommand(CLI::App& program) {
  const auto arguments = std::make_shared<WithPath<ExportOptions>>();
  Command command(program, "export", "Write an embedded plan in another format");
  command.Positional("PLANNED.onnx", arguments->model, "A planned model");
  command.Add("--format", "c|json|csv|dot",
              IntoWord(arguments->format, {"c", "json", "csv", "dot"}),
              "A C99 header, the plan itself, a table, or a Graphviz graph");
  command.Require("--format");
  command.Add("-o,--output", "FILE", Into(arguments->output), "Instead of standard output");
  command.Add("--weights", "", Into(arguments->weights), "Put the constants in the header too");
  command.Add("--no-names", "", Into(arguments->names),
              "Leave the tensors' names out of the header");
  command.Add("--no-tables", "", Into(arguments->tables), "Write only macros, which take no flash");
  command.Add("--prefix", "NAME", Into(arguments->prefix),
              "Starts the header's names (default model)");
  command.Run([arguments] { Print(ExportJob(arguments->model, *arguments)); });
}

void AddReportCommand(CLI::App& program) {
  const auto arguments = std::make_shared<WithPath<ExportOptions>>();
  arguments->format = "html";
  Command command(program, "report", "Draw an embedded plan as one offline HTML page");
  command.Positional("PLANNED.onnx", arguments->model, "A planned model");
  command.Add("-o,--output", "OUT.html", Into(arguments->output), "Where to write the page");
  command.Require("--output");
  command.Run([arguments] { Print(ExportJob(arguments->model, *arguments)); });
}

}  // namespace onnx_memopt::cli
