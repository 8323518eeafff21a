#include "onnx_memopt/shrink/parts/wide_search.h"

#include <boost/container_hash/hash.hpp>
#include <map>
#include <queue>
#include <ranges>

#include "onnx_memopt/shrink/parts/cost.h"
#include "onnx_memopt/shrink/parts/recompute.h"
#include "onnx_memopt/shrink/parts/splitter.h"
#include "onnx_memopt/shrink/parts/statistics.h"

namespace onnx_memopt::parts {
namespace {

using Form = LoopChoice::Form;

// Each loop has the same allowance, so that it comes out the same when it is built again.
constexpr int64_t kLooksForBody = 100'000;
// A path that is further along may have cost this share of that work, and is still followed first.
constexpr double kCreditForProgress = 0.1;
constexpr size_t kMostEdgesToOneState = 6;
constexpr size_t kNoState = SIZE_MAX;

class PathSearch {
 public:
  PathSearch(Work& work, int64_t room, double spare, int64_t& looks)
      : work_(work), room_(room), spare_(spare), looks_(looks) {}

  // The loops in their order, and the time that they add. It leaves the work as it was.
  std::optional<std::pair<std::vector<LoopChoice>, double>> Find(const OpOrder& order) && {
    const Net::Mark mark = work_.net.Now();
    const std::optional<size_t> goal = Search(order);
    work_.RollBack(mark);
    if (!goal) return std::nullopt;
    std::vector<LoopChoice> path;
    for (size_t at = *goal; at != 0; at = states_[at].parent) path.push_back(states_[at].choice);
    std::ranges::reverse(path);
    return std::pair(std::move(path), states_[*goal].extra_seconds);
  }

  // With `outline`, the loop has its peak and its time but no body, which would take memory.
  std::optional<OpOrder> WithLoop(const OpOrder& order, const LoopChoice& choice, bool outline) {
    const TensorUses uses = FindUses(work_.net, order);
    const CutRegion region = FindCutRegion(work_, order, uses, choice.seed, choice.cut).value();
    const LoopDraft draft(work_, order, uses, region, choice.steps, choice.only_totals);
    const Net::Mark mark = work_.net.Now();
    int64_t looks = kLooksForBody;
    auto built = Splitter(work_, looks).Build(choice, draft, room_, spare_, 0);
    looks_ -= kLooksForBody - looks + 3 * std::ssize(order);
    if (!built) {
      work_.RollBack(mark);
      return std::nullopt;
    }
    auto& [looped, position] = *built;
    if (outline) {
      rewrite::Op loop = work_.net[looped[position]];
      const double seconds = work_[looped[position]].seconds;
      work_.RollBack(mark);
      looped[position] =
          work_.Add(std::move(loop), {.kind = Detail::Kind::kLoop, .seconds = seconds});
    }
    return std::move(looped);
  }

 private:
  struct State {
    OpOrder order;
    size_t parent = kNoState;
    LoopChoice choice;
    double extra_seconds = 0;
  };

  // An edge is built only when its estimate comes up, and then queued again with its real time.
  struct Edge {
    double priority = 0;
    size_t from = 0;
    LoopChoice choice;
    size_t work_left = 0;  // A hash.
    double credit = 0;
    size_t to = kNoState;

    bool operator<(const Edge& other) const { return priority > other.priority; }
  };

  std::optional<size_t> Search(const OpOrder& order) {
    const double seconds = Seconds(work_, order);
    states_.push_back({order});
    edges_.push({.to = 0});
    while (!edges_.empty() && looks_ > 0) {
      Edge edge = edges_.top();
      edges_.pop();
      if (settled_.contains(edge.work_left)) continue;
      if (edge.to != kNoState) {
        settled_.insert(edge.work_left);
        if (ProfileOf(work_, states_[edge.to].order).peak() <= room_) return edge.to;
        AddEdges(edge.to, edge.credit);
      } else if (auto looped = WithLoop(states_[edge.from].order, edge.choice, /*outline=*/true)) {
        const double extra = Seconds(work_, *looped) - seconds;
        edge.to = states_.size();
        edge.priority = extra - edge.credit;
        states_.push_back({std::move(*looped), edge.from, edge.choice, extra});
        if (extra <= spare_) edges_.push(edge);
      }
    }
    return std::nullopt;
  }

  void AddEdges(size_t from, double credit) {
    const State& state = states_[from];
    Splitter::Offer offer;
    Splitter(work_, looks_).FindCandidates(state.order, room_, 0, /*with_tiles=*/true, offer);
    // A loop in a body is taken to add as much as the one around it.
    for (Candidate& one : offer.candidates) {
      if (one.choice.form != Form::kFlat)
        one.extra_seconds += std::max(one.extra_seconds, 0.1 * one.covered_seconds);
    }
    std::ranges::stable_sort(offer.candidates, {}, &Candidate::extra_seconds);
    std::map<const LoopDraft*, size_t> hashes;
    std::map<std::pair<size_t, Form>, size_t> counts;
    for (const Candidate& one : offer.candidates) {
      const auto [hash, is_new] = hashes.try_emplace(one.draft.get());
      if (is_new) hash->second = WorkLeft(state.order, one);
      if (settled_.contains(hash->second) ||
          ++counts[{hash->second, one.choice.form}] > kMostEdgesToOneState)
        continue;
      // What a loop only totals is computed again.
      const double earned =
          credit + (one.choice.only_totals ? 0 : kCreditForProgress * one.covered_seconds);
      edges_.push({state.extra_seconds + one.extra_seconds - earned, from, one.choice, hash->second,
                   earned});
    }
  }

  size_t WorkLeft(const OpOrder& order, const Candidate& candidate) {
    size_t hash = 1;
    const StepRange steps = candidate.choice.steps;
    for (int32_t at = steps.begin; at < std::ssize(order); ++at) {
      if (work_[order[at]].kind != Detail::Kind::kLoop &&
          (at >= steps.end || candidate.draft->LeavesForLater(at)))
        boost::hash_combine(hash, order[at].index());
    }
    looks_ -= std::ssize(order) / 32;
    return hash;
  }

  Work& work_;
  int64_t room_;
  double spare_;
  int64_t& looks_;
  std::deque<State> states_;
  std::priority_queue<Edge> edges_;
  std::set<size_t> settled_;
};

}  // namespace

std::optional<OpOrder> SearchWidely(Work& work, const OpOrder& order, int64_t room, double spare,
                                    int64_t looks) {
  const Net::Mark mark = work.net.Now();
  std::vector<OpOrder> starts = {RecomputeCheapTensors(work, order, room)};
  // A normalization that would fit may still leave the next step no room.
  if (OpOrder separated = starts[0]; SeparateStatistics(work, separated, room / 2))
    starts.push_back(std::move(separated));
  std::optional<OpOrder> best;
  std::vector<LoopChoice> path;
  double most_seconds = Seconds(work, order) + spare;
  for (const OpOrder& start : starts) {
    const double seconds = Seconds(work, start);
    int64_t share = looks / std::ssize(starts);
    auto found = PathSearch(work, room, spare, share).Find(start);
    if (!found || seconds + found->second > most_seconds) continue;
    most_seconds = seconds + found->second;
    path = std::move(found->first);
    best = start;
  }
  PathSearch builder(work, room, spare, looks);
  for (const LoopChoice& choice : path) {
    if (best) best = builder.WithLoop(*best, choice, /*outline=*/false);
  }
  if (best && ProfileOf(work, *best).peak() <= room) return best;
  work.RollBack(mark);
  return std::nullopt;
}

}  // namespace onnx_memopt::parts
