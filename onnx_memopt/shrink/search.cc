#include "onnx_memopt/shrink/search.h"

#include <cmath>
#include <numeric>

#include "onnx_memopt/base/effort.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/shrink/recompute.h"
#include "onnx_memopt/shrink/split_search.h"

namespace onnx_memopt::rewrite {
namespace {

constexpr int kMaxRounds = 3;
constexpr int kMaxJudgedPerRound = 8;
constexpr int kBisections = 3;
constexpr double kDescent = 0.88;
// A step is about one operation of a trial.
constexpr int64_t kStepsPerEffort = 4'000'000;
// Each layer of a deep model needs its own splits, so such a model gets more steps.
constexpr int64_t kOpsPerAllowance = 600;
constexpr int64_t kMostAllowances = 4;
constexpr int64_t kShareOfSideSearches = 4;

// Without a budget, the estimated time may grow by this share more than the arithmetic may.
constexpr double kTimeAllowance = 0.1;
constexpr double kTimeAllowanceForBudget = 10;
// A model that runs in less, some milliseconds, is allowed as much as one that takes this.
constexpr double kLeastTime = 6e8;
// A deep network can amplify the rounding of a reordered sum, so that must save a tenth more.
constexpr double kPriceOfReordering = 1.1;
// In a stock runtime, smaller tensors stay in the cache, which wins back about half of the time
// that is estimated. But each node must be loaded, which takes as long as this many bytes of
// weights.
constexpr double kTimeAllowanceInStockRuntime = 0.3;
constexpr double kWeightBytesPerNode = 250'000;
constexpr double kLeastNodesLoaded = 100;
constexpr double kLeastGain = 0.01;
constexpr double kLeastFurtherGain = 0.05;

int64_t Scaled(int64_t bytes, double factor) {
  return static_cast<int64_t>(static_cast<double>(bytes) * factor);
}

class Search {
 public:
  Search(const Model& model, Net& net, const OpOrder& original, const RewriteOptions& options,
         const Judge& judge)
      : model_(model),
        net_(net),
        options_(options),
        judge_(judge),
        clock_(options.plan.effort, options.plan.timeout_seconds),
        base_(CostOf(net, original)),
        original_nodes_(std::ssize(original)),
        effort_(std::max(kStepsPerEffort * options.plan.effort, kStepsPerEffort / 8) *
                std::clamp<int64_t>(original_nodes_ / kOpsPerAllowance, 1, kMostAllowances)) {
    if (!net.for_stock_runtime) base_.time = std::max(base_.time, kLeastTime);
    const double share = options.max_extra_compute / 100;
    allowed_ = {share * base_.arithmetic,
                (share + (options.budget          ? kTimeAllowanceForBudget
                          : net.for_stock_runtime ? kTimeAllowanceInStockRuntime
                                                  : kTimeAllowance)) *
                    base_.time};
    load_ = kLeastNodesLoaded + static_cast<double>(model.nodes().size());
    for (const NetTensor& tensor : net.tensors) {
      if (tensor.role == Role::kWeight && tensor.exact)
        load_ += static_cast<double>(BytesOf(tensor.type, tensor.Elements())) / kWeightBytesPerNode;
    }
  }

  std::optional<Draft> Run(std::vector<Draft> starts, int64_t arena) {
    best_ = starts[0];
    arena_ = arena;
    for (int round = 1; round <= kMaxRounds && !Fits(arena_); ++round) {
      Tell(Format("Round {}: searching below {}", round, HumanBytes(arena_)));
      if (!TakeBestOf(Explore(starts, round == 1))) break;
      starts = {best_};
    }
    return best_.rewrites.empty() ? std::nullopt : std::optional(std::move(best_));
  }

  int64_t arena() const { return arena_; }

 private:
  bool Fits(int64_t arena) const { return options_.budget && arena <= *options_.budget; }
  bool MayGoOn() const { return steps_ > 0 && !clock_.TimeIsUp(); }
  void Tell(const std::string& line) const {
    if (options_.progress) options_.progress(line);
  }

  // Lower is better. A share of time must buy as large a share of bytes, unless a budget is missed.
  std::pair<bool, double> Rank(const Draft& draft, int64_t arena) const {
    if (Fits(arena)) return {false, draft.added.time};
    double slowdown = 1 + std::max(draft.added.time, 0.0) / base_.time;
    if (net_.for_stock_runtime) {
      const auto added =
          static_cast<double>(std::max<int64_t>(std::ssize(draft.schedule) - original_nodes_, 0));
      slowdown = std::sqrt(slowdown * (1 + added / load_));
    }
    if (std::ranges::any_of(draft.rewrites, &Rewrite::ReordersSums)) slowdown *= kPriceOfReordering;
    return {true,
            static_cast<double>(arena) * (options_.budget ? std::pow(slowdown, 0.1) : slowdown)};
  }

  std::vector<Draft> Explore(const std::vector<Draft>& starts, bool is_first_round) {
    // What the planner needs beyond the estimate will still be needed.
    const int64_t enough = options_.budget ? Scaled(*options_.budget, 0.9) : 0;
    std::vector<Draft> drafts(starts.begin() + 1, starts.end());
    for (const Draft& start : starts) {
      steps_ = effort_;
      std::ranges::move(Recompute(model_, net_, start, enough, allowed_, steps_),
                        std::back_inserter(drafts));
    }
    steps_ = is_first_round ? effort_ : effort_ / kShareOfSideSearches;
    Descend(starts[0], starts[0].peak, drafts);
    if (!is_first_round) return drafts;

    // These starts get a look only at what lies below all that was found.
    std::vector<Draft> others(starts.begin() + 1, starts.end());
    std::ranges::move(RecomputeLongSkips(model_, net_, starts[0], allowed_),
                      std::back_inserter(others));
    // These reorder the sums of a convolutional network; see ConvolutionTerms.
    if (!net_.for_stock_runtime)
      std::ranges::move(InTwoPasses(model_, net_, starts[0], allowed_), std::back_inserter(others));
    for (const Draft& start : others) {
      int64_t least = starts[0].peak;
      for (const Draft& draft : drafts) least = std::min(least, draft.peak);
      steps_ = effort_ / kShareOfSideSearches;
      if (!Fits(least)) Descend(start, Scaled(least, 0.95 / kDescent), drafts);
    }
    return drafts;
  }

  // Adds drafts for lower and lower targets below `ceiling`.
  void Descend(const Draft& start, int64_t ceiling, std::vector<Draft>& drafts) {
    if (!MayGoOn()) return;
    SplitSearch search(model_, net_, start, {.must_stay_open = net_.open_dims.ranged()}, steps_);
    if (!options_.budget) Descend(search, ceiling, /*may_reorder_sums=*/false, drafts);
    Descend(search, ceiling, /*may_reorder_sums=*/true, drafts);
  }

  void Descend(SplitSearch& search, int64_t ceiling, bool may_reorder_sums,
               std::vector<Draft>& drafts) {
    const auto reach = [&](int64_t target) {
      std::optional<Draft> draft =
          MayGoOn() ? search.Reach(target, allowed_, may_reorder_sums) : std::nullopt;
      if (!draft) return false;
      ceiling = draft->peak;
      drafts.push_back(std::move(*draft));
      return true;
    };
    if (options_.budget && reach(std::min(*options_.budget, ceiling - 1))) {
      // In case the planner needs more than the estimate.
      for (const double factor : {0.99, 0.97, 0.94, 0.88}) reach(Scaled(ceiling, factor));
      return;
    }
    while (ceiling > 0 && reach(Scaled(ceiling, kDescent))) continue;
    int64_t too_low = Scaled(ceiling, kDescent);
    for (int i = 0; i < kBisections && too_low + 1 < ceiling; ++i) {
      const int64_t middle = std::midpoint(too_low, ceiling);
      if (!reach(middle)) too_low = middle;
    }
  }

  // Plans the drafts that promise most, for as long as they promise more than the best has shown.
  bool TakeBestOf(std::vector<Draft> drafts) {
    std::ranges::stable_sort(drafts, {},
                             [&](const Draft& draft) { return Rank(draft, draft.peak); });
    std::pair<bool, double> to_beat = Rank(best_, arena_);
    to_beat.second *=
        1 - (best_.rewrites.empty() || options_.budget ? kLeastGain : kLeastFurtherGain);
    bool improved = false;
    int judged = 0;
    const auto repeats = std::ranges::unique(
        drafts, {}, [](const Draft& draft) { return std::pair(draft.peak, draft.added.time); });
    drafts.erase(repeats.begin(), repeats.end());
    for (Draft& draft : drafts) {
      if (draft.rewrites.empty()) continue;
      if (Rank(draft, draft.peak) >= to_beat || ++judged > kMaxJudgedPerRound) break;
      const std::optional<int64_t> arena = judge_(draft);
      if (!arena) continue;
      Tell(Format("  {}: estimated at {}, planned at {}", Counted(draft.rewrites.size(), "rewrite"),
                  HumanBytes(draft.peak), HumanBytes(*arena)));
      if (Rank(draft, *arena) >= to_beat) continue;
      to_beat = Rank(draft, *arena);
      best_ = std::move(draft);
      arena_ = *arena;
      improved = true;
    }
    return improved;
  }

  const Model& model_;
  Net& net_;
  const RewriteOptions& options_;
  const Judge& judge_;
  Effort clock_;
  Cost base_;
  Cost allowed_;
  int64_t original_nodes_;
  double load_ = 0;  // The time to load the original, counted in nodes.
  int64_t effort_;   // In steps, for one search.
  int64_t steps_ = 0;
  Draft best_;
  int64_t arena_ = 0;
};

}  // namespace

std::optional<Draft> FindBestDraft(const Model& model, Net& net, const std::vector<Draft>& starts,
                                   int64_t arena, const RewriteOptions& options,
                                   const Judge& judge) {
  Search search(model, net, starts[0].schedule, options, judge);
  const Net::Mark unchanged = net.Now();
  std::optional<Draft> best = search.Run(starts, arena);
  if (!options.budget || search.arena() <= *options.budget) return best;

  // A search takes other turns for each budget. After a miss, the answer comes from two searches
  // that ignore the budget, so the arena that is reported is itself a budget that can be met.
  net.RollBack(unchanged);
  best.reset();
  int64_t least = arena;
  for (const std::optional<int64_t> budget :
       {std::optional<int64_t>(), std::optional<int64_t>(0)}) {
    if (least <= *options.budget) break;
    RewriteOptions other = options;
    other.budget = budget;
    // As a last resort, the budget counts for more than what other runtimes would need.
    if (budget) net.stock_peak.reset();
    Search again(model, net, starts[0].schedule, other, judge);
    std::optional<Draft> found = again.Run(starts, arena);
    if (again.arena() >= least) continue;
    least = again.arena();
    best = std::move(found);
  }
  return best;
}

}  // namespace onnx_memopt::rewrite
