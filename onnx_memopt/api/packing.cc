#include <array>
#include <limits>

#include "onnx_memopt/api/jobs.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"

namespace onnx_memopt {
namespace {

struct OutcomeWords {
  std::string_view key;
  std::string_view sentence;
};

// In the order of pack::Outcome.
constexpr std::array<OutcomeWords, 4> kOutcomeWords{{
    {"least", "proven the least"},
    {"fits", "fits the capacity"},
    {"best_found", "the best found; a smaller one is not ruled out"},
    {"impossible", "no packing fits the capacity"},
}};

}  // namespace

pack::Solution PackJob(const pack::Problem& problem, const PackOptions& options) {
  if (options.effort.value_or(0) < 0) Fail("{} must not be negative", Option("--effort"));
  if (!(options.timeout_seconds.value_or(0) >= 0))
    Fail("{} must not be negative", Option("--timeout"));
  if (options.threads < 0) Fail("{} must not be negative", Option("--threads"));
  const int usual_effort =
      options.timeout_seconds ? std::numeric_limits<int>::max() : pack::kDefaultEffort;
  pack::Solution solution = pack::Solve(problem, {.effort = options.effort.value_or(usual_effort),
                                                  .timeout_seconds = options.timeout_seconds,
                                                  .threads = options.threads,
                                                  .on_progress = options.on_progress,
                                                  .stop = options.stop});
  if (const auto fault = pack::FindFault(problem, solution.offsets, solution.height))
    Fail<CheckFailed>("the packing failed its check, which is a bug: buffer {} {}", fault->buffer,
                      fault->what);
  return solution;
}

std::string PackingSummary(const pack::Problem& problem, const pack::Solution& solution,
                           bool json) {
  const int64_t peak = pack::LivePeak(problem);
  const OutcomeWords& words = kOutcomeWords.at(static_cast<size_t>(solution.outcome));
  if (json) {
    return Format(
        R"({{"buffers": {}, "arena": {}, "lower_bound": {}, "live_peak": {}, "outcome": "{}"}})"
        "\n",
        problem.buffers.size(), solution.height, solution.lower_bound, peak, words.key);
  }
  const int64_t gap = solution.height - solution.lower_bound;
  return Format(
      "buffers      {}\narena        {} bytes ({})\nlower bound  {} bytes{}\n"
      "live peak    {} bytes\nresult       {}\n",
      problem.buffers.size(), solution.height, HumanBytes(solution.height), solution.lower_bound,
      gap > 0 ? Format(" (the arena is {:.3g}% above it)", 100.0 * gap / solution.lower_bound) : "",
      peak, words.sentence);
}

void RequireWithinCapacity(const pack::Problem& problem, const pack::Solution& solution) {
  if (!problem.capacity || solution.height <= *problem.capacity) return;
  if (solution.outcome == pack::Outcome::kImpossible) {
    Fail<CheckFailed>("a capacity of {} bytes is impossible: every packing needs at least {}",
                      *problem.capacity, solution.lower_bound);
  }
  Fail<CheckFailed>(
      "the search ended at {} bytes, above the capacity of {}; a packing may still exist, so try a "
      "higher {} or {}",
      solution.height, *problem.capacity, Option("--effort"), Option("--timeout"));
}

}  // namespace onnx_memopt
