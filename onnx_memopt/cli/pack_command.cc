#include <chrono>
#include <csignal>
#include <cstdio>
#include <memory>

#include "onnx_memopt/api/jobs.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/file.h"
#include "onnx_memopt/base/platform/shell.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/cli/commands.h"

namespace onnx_memopt::cli {
namespace {

struct PackArguments {
  std::string input;
  std::optional<std::string> output;
  std::optional<int64_t> capacity;
  bool json = false;
  PackOptions options;
};

std::atomic<bool> interrupted = false;

// While it lives, Ctrl-C only ends the search, and a terminal shows how the search is going.
class Watcher {
 public:
  Watcher() : old_handler_(std::signal(SIGINT, [](int) { interrupted = true; })) {}
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher() {
    std::signal(SIGINT, old_handler_);
    if (shown_at_ > 0) std::fputs("\r\033[K", stderr);
  }

  void Show(const pack::Progress& progress) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
    if (elapsed.count() < shown_at_ + 0.25 || !ErrorOutputIsTerminal()) return;
    shown_at_ = elapsed.count();
    const std::string line = Format("\r{:.1f} s: arena {}, lower bound {}; Ctrl-C stops\033[K",
                                    shown_at_, progress.height, progress.lower_bound);
    std::fputs(line.c_str(), stderr);
  }

 private:
  void (*old_handler_)(int);
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double shown_at_ = 0;
};

pack::Solution PackWatched(const pack::Problem& problem, PackOptions options) {
  Watcher watcher;
  options.on_progress = [&](const pack::Progress& progress) { watcher.Show(progress); };
  options.stop = &interrupted;
  return PackJob(problem, options);
}

void Pack(const PackArguments& arguments) {
  pack::Table table = pack::ReadTable(arguments.input);
  table.problem.capacity = arguments.capacity;
  if (arguments.output) RequireWritable(*arguments.output);
  const pack::Solution solution = PackWatched(table.problem, arguments.options);
  if (arguments.output && solution.height <= table.problem.capacity.value_or(INT64_MAX))
    WriteFile(*arguments.output, FormatTable(table, solution.offsets));
  Print(PackingSummary(table.problem, solution, arguments.json));
  RequireWithinCapacity(table.problem, solution);
}

}  // namespace

void AddPackCommand(CLI::App& program) {
  const auto arguments = std::make_shared<PackArguments>();
  Command command(program, "pack", "Give offsets to buffers listed in a CSV file");
  command.Positional("IN.csv", arguments->input,
                     "Columns id,lower,upper,size, and if wanted alignment and a fixed offset");
  command.Add("-o,--output", "OUT.csv", Into(arguments->output),
              "Where to write the rows with their offsets; without it nothing is written");
  command.Add("--capacity", "SIZE", IntoBytes(arguments->capacity),
              "Stop at any packing within this, and exit with 1 if none is found");
  command.Add("--effort", "N", Into(arguments->options.effort),
              "How long to search: 0 for not at all (default 1, or no limit with --timeout)");
  command.Add("--timeout", "SECONDS", Into(arguments->options.timeout_seconds),
              "Search for this long; the answer then depends on the machine");
  command.Add("--threads", "N", Into(arguments->options.threads),
              "How many to use (default: all cores); the answer is the same");
  command.Add("--json", "", Into(arguments->json), "Print the summary as JSON");
  command.Run([arguments] { Pack(*arguments); });
}

}  // namespace onnx_memopt::cli
