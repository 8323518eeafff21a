#include <memory>

#include "onnx_memopt/api/flags/option_table.h"
#include "onnx_memopt/api/jobs.h"
#include "onnx_memopt/cli/commands.h"

namespace onnx_memopt::cli {

void AddRunCommand(CLI::App& program) {
  const auto arguments = std::make_shared<RunOptions>();
  Command command(program, "run", "Run a model inside its plan, on ONNX Runtime's kernels");
  command.Positional("PLANNED.onnx", arguments->model, "A planned model");
  command.Add("--check", "", Into(arguments->check), "Compare bit for bit with a plain session");
  command.Add("--log-memory", "", Into(arguments->log_memory),
              "Print the memory after each operator");
  const auto set_layout = [arguments](size_t index) {
    arguments->layout = index == 0 ? MemoryLayout::kArena : MemoryLayout::kStorages;
  };
  command.Add("--layout", "arena|storages", OneOf({"arena", "storages"}, set_layout),
              "The default is arena, and with --check both");
  command.Add("-i,--input", "NAME=FILE", Into(arguments->inputs),
              "An input from a .npy or .pb file; the others are random");
  command.Add("--fill", "NAME=NUMBER", Into(arguments->fills), "An input that is all one number");
  command.Add("--dim", "NAME=N", Into(arguments->dims),
              "For a plan with ranges: a dimension that no input file gives");
  command.Add("--seed", "N", Into(arguments->seed), "For the random inputs (default 0)");
  command.Add("-o,--save", "FOLDER", Into(arguments->save), "Write the outputs there");
  command.Add("--steps", "N", Into(arguments->steps), "Run N times, carrying the state in place");
  command.Add("--inference-only", "", Into(arguments->inference_only),
              "Leave out training_info's step");
  command.Add("--threads", "N", Into(arguments->threads), "For the kernels (default 1)");
  command.Run([arguments] { RunJob(*arguments, {Print, Log, Warn}); });
}

void AddZooCommand(CLI::App& program) {
  const auto arguments = std::make_shared<ZooOptions>();
  Command command(program, "zoo", "Plan and verify every model under a folder");
  command.Positional("FOLDER", arguments->folder, "Searched for *.onnx, at any depth");
  command.Add("-o,--output", "TABLE", Into(arguments->output), "Also write the table to this file");
  command.Add("--format", "text|csv|json", IntoWord(arguments->format, {"text", "csv", "json"}),
              "Of the table (default: by the ending of -o, or text)");
  command.Add("--check", "", Into(arguments->check),
              "Also run each in its plan, and compare with a plain session; needs the weights");
  command.Add("--baseline", "TABLE", Into(arguments->baseline),
              "Exit with 1 if an arena is larger than in this earlier CSV or JSON table");
  command.Add("--per-model", "FILE.json", Into(arguments->per_model),
              R"(Dimensions or flags for some models: {"bert*.onnx": {"sequence": 128}})");
  command.Add("-j,--jobs", "N", Into(arguments->jobs), "Models at a time (default: one a core)");
  command.Add(FieldsOf(arguments->plan));
  command.Run([arguments] { ZooJob(*arguments, {Print, Log, Warn}); });
}

}  // namespace onnx_memopt::cli
