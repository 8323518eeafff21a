#include <iterator>
#include <memory>
#include <set>

#include "onnx_memopt/api/flags/command.h"
#include "onnx_memopt/api/flags/option_table.h"
#include "onnx_memopt/api/jobs.h"
#include "onnx_memopt/api/planner_options.h"
#include "onnx_memopt/api/zoo/json.h"
#include "onnx_memopt/api/zoo/models.h"
#include "onnx_memopt/api/zoo/table.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/file.h"
#include "onnx_memopt/base/platform/shell.h"
#include "onnx_memopt/base/platform/workers.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/external_data.h"
#include "onnx_memopt/model/io/load.h"
#include "onnx_memopt/model/io/save.h"
#include "onnx_memopt/ort/interface/ort_library.h"
#include "onnx_memopt/planner/search/planner.h"
#include "onnx_memopt/report/budget.h"
#include "onnx_memopt/report/summary.h"
#include "onnx_memopt/run/check/check.h"
#include "onnx_memopt/verify/verify.h"

namespace onnx_memopt {
namespace {

namespace fs = std::filesystem;
using zoo::Row;

struct Job {
  fs::path name;
  PlanOptions plan;
  std::shared_ptr<const Target> target;
};

// Calls `visit(flag, entries)` for each map of sizes.
template <typename Options, typename Visit>
void ForEachSizeMap(Options& options, Visit visit) {
  visit("--dim", options.dims);
  visit("--dim", options.ranges);
  visit("--dim", options.relations);
  visit("--shape", options.shapes);
  visit("--bound", options.bounds);
}

// `options` with the flags of `setting` on top. Sizes are replaced by name, and lists as a whole.
PlanOptions Overridden(PlanOptions options, const zoo::Setting& setting) {
  PlanOptions own;
  ParseFlags(setting.flags, FieldsOf(own));
  ForEachSizeMap(own, [&](std::string_view flag, const auto& given) {
    ForEachSizeMap(options, [&](std::string_view other, auto& earlier) {
      if (flag == other)
        std::erase_if(earlier, [&](const auto& size) { return given.contains(size.first); });
    });
  });
  if (!own.keep.empty()) options.keep.clear();
  if (!own.state.empty()) options.state.clear();
  if (!own.pins.empty()) options.pins.clear();
  ParseFlags(setting.flags, FieldsOf(options));
  return options;
}

// All faults in the flags show here, before any model is planned.
std::vector<Job> MakeJobs(const ZooOptions& options, const Console& console) {
  std::map<std::optional<std::string>, std::shared_ptr<const Target>> targets;
  const auto checked = [&](fs::path name, const PlanOptions& plan) {
    if (!targets.contains(plan.target)) targets[plan.target] = LoadTargetOf(plan);
    ForPlanner(plan, targets[plan.target]);
    return Job{std::move(name), plan, targets[plan.target]};
  };
  const Job common = checked({}, options.plan);
  std::vector<Job> jobs;
  for (fs::path& name : zoo::FindModels(options.folder))
    jobs.push_back({std::move(name), common.plan, common.target});
  if (!options.per_model) return jobs;
  for (const zoo::Setting& setting : zoo::ReadSettings(*options.per_model)) {
    const std::string place =
        Format("{}: {}", Printable(*options.per_model), Quoted(setting.pattern));
    bool matched = false;
    for (Job& job : jobs) {
      if (job.name != setting.pattern && !MatchesPattern(setting.pattern, job.name)) {
        continue;
      }
      matched = true;
      try {
        job = checked(job.name, Overridden(job.plan, setting));
      } catch (const Error& error) {
        Fail("{}: {}", place, error);
      }
    }
    if (!matched) console.warn({{place + " matches no model"}});
  }
  return jobs;
}

std::vector<std::string> SizeFlags(const PlanOptions& options) {
  std::vector<std::string> sizes;
  ForEachSizeMap(options, [&](std::string_view flag, const auto& given) {
    for (const auto& size : given) sizes.push_back(Format("{} {}", flag, ShellWord(size.first)));
  });
  return sizes;
}

PlanOptions WithSizesOf(const Model& model, PlanOptions options) {
  ForEachSizeMap(options, [&](std::string_view flag, auto& given) {
    const auto has = flag == "--dim" ? zoo::HasDimension : zoo::HasTensor;
    std::erase_if(given, [&](const auto& size) { return !has(model, size.first); });
  });
  return options;
}

void Examine(const ZooOptions& options, const fs::path& path, const Job& job, Row& row) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) Fail("cannot list this folder");
  Model model = LoadModel(path);
  const PlanOptions plan_options = WithSizesOf(model, job.plan);
  row.used_flags = SizeFlags(plan_options);
  const PlannerResult result = MakePlan(model, ForPlanner(plan_options, job.target));
  row.nodes = model.nodes().size();
  row.arena_bytes = result.plan.arena_bytes;
  row.lower_bound = result.plan.lower_bound;
  row.no_reuse_bytes = Summarize(model, result).no_reuse_bytes;
  row.unplanned = result.plan.unplanned.size();
  row.warnings = Collect(result.warnings, &Message::text);
  if (const auto budget = BudgetOf(plan_options, job.target.get()))
    RequireWithinBudget(model, result, *budget);
  EmbedPlan(model, result);
  const ShapedPlan verified = ReadVerifiedPlan(model);
  if (!options.check) return;
  const runtime::CheckReport report = runtime::CheckPlan(model, verified);
  row.warnings.insert(row.warnings.end(), report.warnings.begin(), report.warnings.end());
  row.checked = true;
}

Row RowFor(const ZooOptions& options, const Job& job) {
  const fs::path path = options.folder / job.name;
  Row row;
  try {
    Examine(options, path, job, row);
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

std::vector<Row> RunJobs(const ZooOptions& options, const std::vector<Job>& jobs,
                         const std::map<std::string, int64_t>& baseline, const Console& console) {
  std::vector<Row> rows(jobs.size());
  size_t done = 0;
  const auto work = [&](size_t job) { return zoo::EncodeRow(RowFor(options, jobs[job])); };
  RunApart(jobs.size(), options.jobs, work, [&](size_t job, const WorkerEnding& ending) {
    Row& row = rows[job];
    row = ending.failure.empty() ? zoo::DecodeRow(ending.output) : Row{.error = ending.failure};
    row.model = Printable(jobs[job].name.string());
    if (baseline.contains(row.model)) row.baseline_bytes = baseline.at(row.model);
    const std::string detail = row.error.empty() ? HumanBytes(*row.arena_bytes) : row.error;
    console.log(
        Format("[{}/{}] {}: {}: {}", ++done, jobs.size(), row.model, zoo::StatusOf(row), detail));
    console.warn(row.warnings);
  });
  return rows;
}

void WarnOfUnused(std::span<const Job> jobs, std::span<const Row> rows,
                  std::map<std::string, int64_t> baseline, const Console& console) {
  std::set<std::string> unused;
  for (const Job& job : jobs)
    std::ranges::move(SizeFlags(job.plan), std::inserter(unused, unused.end()));
  for (const Row& row : rows) {
    for (const std::string& size : row.used_flags) unused.erase(size);
    baseline.erase(row.model);
  }
  for (const std::string& size : unused) console.warn({{size + " applies to no model"}});
  for (const auto& [model, arena] : baseline) {
    console.warn({{Quoted(model) + " is in the baseline, but not in the folder"}});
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

bool WritesOver(const ZooOptions& options, const std::optional<fs::path>& file) {
  std::error_code absent;
  return options.output && file && fs::equivalent(*options.output, *file, absent);
}

// A baseline that is written again stays one that can be read.
std::string FormatOf(const ZooOptions& options, const zoo::Baseline& baseline) {
  if (WritesOver(options, options.baseline)) {
    if (options.format == "text") Fail("a table in text cannot replace the baseline");
    if (options.format.empty()) return baseline.is_json ? "json" : "csv";
  }
  if (!options.format.empty()) return options.format;
  const fs::path output = options.output.value_or("");
  return zoo::HasEnding(output, ".json") ? "json" : zoo::HasEnding(output, ".csv") ? "csv" : "text";
}

std::string Table(std::string_view format, std::span<const Row> rows) {
  if (format == "json") return zoo::TableJson(rows);
  return format == "csv" ? zoo::TableCsv(rows) : zoo::TableText(rows);
}

std::vector<fs::path> WeightsOfModelAt(const fs::path& path) try {
  return Collect(WeightFiles(*LoadProto(path)),
                 [&](const std::string& file) { return path.parent_path() / file; });
} catch (const Error&) {
  return {};  // The model's row will say why it cannot be read.
}

// A bad path should come to light before the work, not after.
void CheckOutput(const ZooOptions& options, std::span<const Job> jobs) {
  if (!options.output) return;
  const auto is_replaced = [&](const Job& job) {
    return WritesOver(options, options.folder / job.name);
  };
  if (zoo::HasEnding(*options.output, ".onnx") || std::ranges::any_of(jobs, is_replaced) ||
      WritesOver(options, options.per_model)) {
    Fail("{}: -o names the table, not a model or the settings; give it another name",
         Printable(*options.output));
  }
  RequireWritable(*options.output);
  if (!fs::exists(*options.output) || WritesOver(options, options.baseline)) return;
  for (const Job& job : jobs) {
    RefuseToOverwriteTarget(job.plan.target, *options.output);
    RefuseToOverwriteWeights(WeightsOfModelAt(options.folder / job.name), *options.output);
  }
}

}  // namespace

void ZooJob(const ZooOptions& options, const Console& console) {
  if (options.jobs < 1) Fail("--jobs must be at least 1");
  const std::vector<Job> jobs = MakeJobs(options, console);
  zoo::Baseline baseline;
  if (options.baseline) {
    baseline = zoo::ReadBaseline(*options.baseline);
    if (std::ranges::none_of(jobs, [&](const Job& job) {
          return baseline.arenas.contains(Printable(job.name.string()));
        })) {
      Fail("{}: it lists none of the models in this folder", Printable(*options.baseline));
    }
  }
  const std::string format = FormatOf(options, baseline);
  CheckOutput(options, jobs);
  if (options.check) runtime::OrtVersion();  // Throws if the library is missing.

  const std::vector<Row> rows = RunJobs(options, jobs, baseline.arenas, console);
  WarnOfUnused(jobs, rows, baseline.arenas, console);
  const std::string faults = Faults(rows);
  // A failed run must not become the baseline that would pass it next time.
  const bool keeps_baseline = !faults.empty() && WritesOver(options, options.baseline);
  if (options.output && !keeps_baseline) WriteFile(*options.output, Table(format, rows));
  console.print(options.output ? zoo::TableText(rows) : Table(format, rows));
  if (faults.empty()) return;
  Fail<CheckFailed>("not every model passed{}:{}",
                    keeps_baseline ? ", so the baseline is left as it was" : "", faults);
}

}  // namespace onnx_memopt
