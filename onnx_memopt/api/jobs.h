#pragma once

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "onnx_memopt/api/spelling.h"
#include "onnx_memopt/compiler.h"
#include "onnx_memopt/executor.h"
#include "onnx_memopt/options.h"
#include "onnx_memopt/ort/interface/ort_library.h"
#include "onnx_memopt/planner/pack/solve.h"
#include "onnx_memopt/planner/pack/table.h"

// What each command does, apart from reading its arguments. planning.h has the jobs that end in a
// planned model, and preparing.h has `prepare`.
namespace onnx_memopt {

// Where a job that reports as it goes sends its text.
struct Console {
  std::function<void(std::string_view text)> print;  // Results.
  std::function<void(std::string_view line)> log;    // Progress and notes.
  std::function<void(std::span<const std::string> warnings)> warn;
};

// The jobs that verify the plan in a model file and describe it. Each returns the text to print.

struct VerifyOptions {
  std::optional<std::string> target;  // The plan is held to this one, as well as to its own.
};
std::string VerifyJob(const std::filesystem::path& planned, const VerifyOptions& options);

struct ShowOptions {
  bool steps = false;
  bool reuse = false;
  bool json = false;
};
std::string ShowJob(const std::filesystem::path& planned, const ShowOptions& options);

struct ExportOptions {
  std::string format;  // c, json, csv, dot, or html for the report.
  std::string output;  // If it is given, the text goes there and nothing is returned.
  bool weights = false;
  std::optional<std::string> prefix;
  bool names = true;
  bool tables = true;
};
std::string ExportJob(const std::filesystem::path& planned, const ExportOptions& options);

// docs/reference/command-line.md describes each, under `run`.
struct RunOptions {
  std::string model;
  bool check = false;
  bool log_memory = false;
  bool inference_only = false;
  std::optional<MemoryLayout> layout;
  // NAME=FILE and NAME=NUMBER. Only the model can tell which `=` ends the name.
  std::vector<std::string> inputs;
  std::vector<std::string> fills;
  std::map<std::string, int64_t> dims;
  std::string save;
  int64_t seed = 0;
  int64_t steps = 1;
  int threads = 1;
};

void RunJob(const RunOptions& options, const Console& console);

using runtime::SetOrtLibrary;

// As in pack::Options. With a timeout and no effort, the search goes on until the time is up.
struct PackOptions {
  std::optional<int> effort;
  std::optional<double> timeout_seconds;
  int threads = 0;
  std::function<void(const pack::Progress&)> on_progress;
  const std::atomic<bool>* stop = nullptr;
};

// The packing is checked, but may exceed the problem's capacity.
pack::Solution PackJob(const pack::Problem& problem, const PackOptions& options);

std::string PackingSummary(const pack::Problem& problem, const pack::Solution& solution, bool json);
// Throws CheckFailed.
void RequireWithinCapacity(const pack::Problem& problem, const pack::Solution& solution);

// As CompileModel, but its errors spell options as flags, and its warnings as the caller does.
CompileReport CompileJob(Caller caller, const ModelSource& source,
                         const std::filesystem::path& folder, const CompileOptions& options);

// docs/guides/decoders.md describes each, under `share`.
struct ShareOptions {
  std::vector<std::string> models;                          // In the order in which they run.
  std::vector<std::pair<std::string, std::string>> passed;  // An output and an input.
  std::string folder;
};

void ShareJob(const ShareOptions& options, const Console& console);

struct CacheOptions {
  bool clear = false;
  std::vector<std::string> add;
  std::function<void(std::string_view line)> progress;
};

// Clears the cache of prepared models, adds to it, and then lists it.
std::string CacheJob(const CacheOptions& options);

// docs/guides/zoo.md describes each.
struct ZooOptions {
  std::string folder;
  std::optional<std::string> output;
  std::optional<std::string> baseline;
  std::optional<std::string> per_model;
  std::string format;
  bool check = false;
  int jobs = static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
  PlanOptions plan;
};

// Throws CheckFailed, after it has written the table, if a model failed or grew.
void ZooJob(const ZooOptions& options, const Console& console);

}  // namespace onnx_memopt
