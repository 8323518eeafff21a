#include <fnmatch.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <set>
#include <thread>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/file.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/cli/commands.h"
#include "onnx_memopt/cli/plan_flags.h"
#include "onnx_memopt/io/load.h"
#include "onnx_memopt/report/summary.h"
#include "onnx_memopt/runtime/check.h"
#include "onnx_memopt/runtime/ort_library.h"
#include "onnx_memopt/verify/verify.h"
#include "onnx_memopt/zoo/find_models.h"
#include "onnx_memopt/zoo/json.h"
#include "onnx_memopt/zoo/names.h"
#include "onnx_memopt/zoo/table.h"
#include "onnx_memopt/zoo/workers.h"

namespace onnx_memopt::cli {
namespace {

namespace fs = std::filesystem;
using zoo::Row;

struct Arguments {
  std::string folder;
  std::optional<std::string> output;
  std::optional<std::string> baseline;
  std::optional<std::string> per_model;
  std::string format;
  bool check = false;
  int jobs = static_cast<int>(std::max(std::thread::hardware_concurrency(), 1U));
  PlanFlags flags;
};

struct Job {
  fs::path name;
  PlanFlags flags;  // With no size that was given for all models: see AddCommonSizes.
};

std::string_view NameIn(std::string_view assignment) {
  return assignment.substr(0, assignment.rfind('='));
}

void AddUnlessNamed(const std::string& word, std::vector<std::string>& words) {
  if (std::ranges::count(words, NameIn(word), NameIn) == 0) words.push_back(word);
}

// `flags` with those of `setting` on top. Sizes are replaced name by name.
PlanFlags Overridden(PlanFlags flags, const zoo::Setting& setting) {
  PlanFlags earlier = flags;
  ParseFlags(setting.flags, [&](Command& command) { flags.AddTo(command); });
  for (const auto& [flag, words] : earlier.SizeWords()) {
    for (const std::string& word : *words) AddUnlessNamed(word, *flags.SizeWords().at(flag));
  }
  flags.BudgetBytes(flags.Options());
  return flags;
}

// All faults in the flags show here, before any model is planned.
std::vector<Job> MakeJobs(const Arguments& arguments) {
  PlanFlags common = Overridden(arguments.flags, {});
  for (const auto& [flag, words] : common.SizeWords()) words->clear();
  std::vector<Job> jobs;
  for (fs::path& name : zoo::FindModels(arguments.folder))
    jobs.push_back({std::move(name), common});
  if (!arguments.per_model) return jobs;
  for (const zoo::Setting& setting : zoo::ReadSettings(*arguments.per_model)) {
    const std::string place =
        Format("{}: {}", Printable(*arguments.per_model), Quoted(setting.pattern));
    bool matched = false;
    for (Job& job : jobs) {
      if (job.name != setting.pattern &&
          fnmatch(setting.pattern.c_str(), job.name.c_str(), 0) != 0) {
        continue;
      }
      matched = true;
      try {
        job.flags = Overridden(job.flags, setting);
      } catch (const Error& error) {
        Fail("{}: {}", place, error.what());
      }
    }
    if (!matched) Warn({{place + " matches no model"}});
  }
  return jobs;
}

// Returns those that the model has a use for.
std::vector<std::string> AddCommonSizes(const Model& model, PlanFlags common, PlanFlags& own) {
  std::vector<std::string> used;
  for (const auto& [flag, words] : common.SizeWords()) {
    for (const std::string& word : *words) {
      if (!(flag == "--dim" ? zoo::HasDimension : zoo::HasTensor)(model, NameIn(word))) continue;
      AddUnlessNamed(word, *own.SizeWords().at(flag));
      used.push_back(Format("{} {}", flag, ShellWord(word)));
    }
  }
  return used;
}

void Examine(const Arguments& arguments, const fs::path& path, PlanFlags flags, Row& row) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) Fail("cannot list this folder");
  Model model = LoadModel(path);
  row.used_flags = AddCommonSizes(model, arguments.flags, flags);
  const PlanOptions options = flags.Options();
  const PlanResult result = MakePlan(model, options);
  row.nodes = model.nodes().size();
  row.arena_bytes = result.plan.arena_bytes;
  row.lower_bound = result.plan.lower_bound;
  row.no_reuse_bytes = Summarize(model, result).no_reuse_bytes;
  row.unplanned = result.plan.unplanned.size();
  row.warnings = result.warnings;
  if (const auto budget = flags.BudgetBytes(options)) RequireWithinBudget(model, result, *budget);
  EmbedPlan(model, result);
  const auto [plan, shapes] = ReadVerifiedPlan(model);
  if (!arguments.check) return;
  const runtime::CheckReport report = runtime::CheckPlan(model, plan, shapes);
  row.warnings.insert(row.warnings.end(), report.warnings.begin(), report.warnings.end());
  row.checked = true;
}

Row RowFor(const Arguments& arguments, const Job& job) {
  const fs::path path = arguments.folder / job.name;
  Row row;
  try {
    Examine(arguments, path, job.flags, row);
  } catch (const Error& error) {
    row.error = error.what();
  } catch (const std::bad_alloc&) {
    row.error = "out of memory";
  } catch (const std::exception& error) {
    row.error = Printable(error.what());
  }
  // The row names the model, and the table should not depend on where the folder is.
  const std::string prefix = Printable(path.string()) + ": ";
  if (row.error.starts_with(prefix)) row.error.erase(0, prefix.size());
  return row;
}

std::vector<Row> RunJobs(const Arguments& arguments, const std::vector<Job>& jobs,
                         const std::map<std::string, int64_t>& baseline) {
  std::vector<Row> rows(jobs.size());
  size_t done = 0;
  const auto work = [&](size_t job) { return zoo::EncodeRow(RowFor(arguments, jobs[job])); };
  zoo::RunApart(jobs.size(), arguments.jobs, work, [&](size_t job, const zoo::Ending& ending) {
    Row& row = rows[job];
    row = ending.failure.empty() ? zoo::DecodeRow(ending.output) : Row{.error = ending.failure};
    row.model = Printable(jobs[job].name.string());
    if (baseline.contains(row.model)) row.baseline_bytes = baseline.at(row.model);
    const std::string detail = row.error.empty() ? HumanBytes(*row.arena_bytes) : row.error;
    const std::string line =
        Format("[{}/{}] {}: {}: {}\n", ++done, jobs.size(), row.model, zoo::StatusOf(row), detail);
    std::fputs(line.c_str(), stderr);
    Warn(row.warnings);
  });
  return rows;
}

void WarnOfUnused(PlanFlags common, std::span<const Row> rows,
                  std::map<std::string, int64_t> baseline) {
  std::set<std::string> used;
  for (const Row& row : rows) {
    used.insert(row.used_flags.begin(), row.used_flags.end());
    baseline.erase(row.model);
  }
  for (const auto& [flag, words] : common.SizeWords()) {
    for (const std::string& word : *words) {
      const std::string given = Format("{} {}", flag, ShellWord(word));
      if (!used.contains(given)) Warn({{given + " applies to no model"}});
    }
  }
  for (const auto& [model, arena] : baseline) {
    Warn({{Quoted(model) + " is in the baseline, but not in the folder"}});
  }
}

std::string Faults(std::span<const Row> rows) {
  std::string faults;
  for (const Row& row : rows) {
    if (!row.error.empty()) faults += Format("\n  {} failed", row.model);
    if (row.Grew()) {
      faults += Format("\n  {} grew from {} to {} bytes", row.model, *row.baseline_bytes,
                       *row.arena_bytes);
    }
  }
  return faults;
}

std::string Table(const Arguments& arguments, std::span<const Row> rows) {
  const std::string extension = fs::path(arguments.output.value_or("")).extension();
  const std::string format = arguments.format.empty() ? extension : "." + arguments.format;
  if (format == ".json") return zoo::TableJson(rows);
  return format == ".csv" ? zoo::TableCsv(rows) : zoo::TableText(rows);
}

void Zoo(const Arguments& arguments) {
  if (arguments.jobs < 1) Fail("--jobs must be at least 1");
  const std::vector<Job> jobs = MakeJobs(arguments);
  std::map<std::string, int64_t> baseline;
  if (arguments.baseline) {
    baseline = zoo::ReadBaseline(*arguments.baseline);
    if (std::ranges::none_of(jobs, [&](const Job& job) {
          return baseline.contains(Printable(job.name.string()));
        })) {
      Fail("{}: it has the arena of no model in this folder", Printable(*arguments.baseline));
    }
  }
  // A bad path should come to light before the work, not after.
  std::error_code ignored;
  if (arguments.output && !fs::is_fifo(*arguments.output, ignored)) {
    const OutputFile trial(*arguments.output);
  }
  if (arguments.check) runtime::OrtVersion();  // So should a missing library.

  const std::vector<Row> rows = RunJobs(arguments, jobs, baseline);
  WarnOfUnused(arguments.flags, rows, baseline);
  const std::string faults = Faults(rows);
  // A failed run must not become the baseline that would pass it next time.
  const bool keeps_baseline =
      !faults.empty() &&
      fs::equivalent(arguments.output.value_or(""), arguments.baseline.value_or(""), ignored);
  if (arguments.output && !keeps_baseline) WriteFile(*arguments.output, Table(arguments, rows));
  Print(arguments.output ? zoo::TableText(rows) : Table(arguments, rows));
  if (faults.empty()) return;
  Fail<CheckFailed>("not every model passed{}:{}",
                    keeps_baseline ? ", so the baseline is left as it was" : "", faults);
}

}  // namespace

void AddZooCommand(CLI::App& program) {
  const auto arguments = std::make_shared<Arguments>();
  Command command(program, "zoo", "Plan and verify every model under a folder");
  command.Positional("FOLDER", arguments->folder, "Searched for *.onnx, at any depth");
  command.Option("-o,--output", "TABLE", arguments->output, "Also write the table to this file");
  command.Choice("--format", {"text", "csv", "json"}, arguments->format,
                 "Of the table (default: by the ending of -o, or text)");
  command.Flag("--check", arguments->check,
               "Also run each in its plan, and compare with a plain session; needs the weights");
  command.Option("--baseline", "TABLE", arguments->baseline,
                 "Exit with 1 if an arena is larger than in this earlier CSV or JSON table");
  command.Option("--per-model", "FILE.json", arguments->per_model,
                 R"(Dimensions or flags for some models: {"bert*.onnx": {"sequence": 128}})");
  command.Option("-j,--jobs", "N", arguments->jobs, "Models at a time (default: one a core)");
  arguments->flags.AddTo(command);
  command.Run([arguments] { Zoo(*arguments); });
}

}  // namespace onnx_memopt::cli
