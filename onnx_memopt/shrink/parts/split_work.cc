#include "onnx_memopt/shrink/parts/split_work.h"

#include <cmath>

#include "onnx_memopt/shrink/parts/cost.h"
#include "onnx_memopt/shrink/parts/splitter.h"
#include "onnx_memopt/shrink/parts/wide_search.h"

namespace onnx_memopt::parts {
namespace {

constexpr int kMostSmallerRooms = 4;
constexpr size_t kMostOpsToKeep = 1000;
constexpr int64_t kLooksToFit = 1'500'000;
// Of the time of a run.
constexpr double kShareForPlanning = 0.015;
constexpr double kShareForWideSearch = 0.15;
constexpr double kLeastSecondsForPlanning = 1e-3;
constexpr double kMostSecondsForPlanning = 10;
// Beyond this, refusing is more useful than running.
constexpr double kHopelessSlowdown = 60;
// Less is not worth a loop that nothing asks for.
constexpr int64_t kSmallPeak = 2 << 20;

std::optional<Split> Attempt(Work& work, const Split& whole, int64_t room, double slowdown,
                             int64_t looks) {
  const Net::Mark mark = work.net.Now();
  if (std::optional<OpOrder> order =
          Splitter(work, looks)
              .FitWithStatistics(whole.order, room, whole.seconds * (slowdown - 1), 0))
    return Unsplit(work, std::move(*order));
  work.RollBack(mark);
  return std::nullopt;
}

// Halves the ratio between a room that is known to fail and the best peak so far.
Split Bisect(Work& work, const Split& whole, int64_t too_little, int rounds,
             const std::function<std::optional<Split>(int64_t)>& attempt) {
  const Net::Mark mark = work.net.Now();
  Split best = whole;
  // What each success leaves in the net would add up, so the best is found again at the end.
  std::optional<int64_t> to_repeat;
  for (; rounds > 0 && best.peak > too_little + too_little / 16 + 1; --rounds) {
    const auto room = static_cast<int64_t>(
        std::sqrt(static_cast<double>(best.peak) * static_cast<double>(too_little)));
    if (std::optional<Split> split = attempt(room)) {
      best = std::move(*split);
      to_repeat.reset();
      if (work.net.ops.size() > mark.ops + kMostOpsToKeep) {
        work.RollBack(mark);
        to_repeat = room;
      }
    } else {
      too_little = room;
    }
  }
  return to_repeat ? attempt(*to_repeat).value() : best;
}

}  // namespace

Split Unsplit(const Work& work, OpOrder order) {
  const int64_t peak = ProfileOf(work, order).peak();
  const double seconds = Seconds(work, order);
  return {std::move(order), peak, seconds};
}

Split SplitWhileCheap(Work& work, const Split& whole, double most_slowdown) {
  if (whole.peak <= kSmallPeak * (most_slowdown > 1.1 ? 1 : 2)) return whole;
  const double planning = std::max(kLeastSecondsForPlanning, kShareForPlanning * whole.seconds) *
                          (most_slowdown > 1.1 ? 20 : 1);
  const int rounds = most_slowdown > 1.1 ? 7 : 5;
  const int64_t looks =
      std::min(static_cast<int64_t>(planning / kSecondsPerLook / rounds), kLooksToFit);
  const int64_t at_end = ProfileOf(work, whole.order).before.back();
  return Bisect(work, whole, std::max(at_end, kSmallPeak / 2), rounds,
                [&](int64_t room) { return Attempt(work, whole, room, most_slowdown, looks); });
}

std::optional<Split> SplitToFit(Work& work, const Split& whole, int64_t room) {
  const auto looks_in = [&](double share) {
    return static_cast<int64_t>(std::min(share * whole.seconds, kMostSecondsForPlanning) /
                                kSecondsPerLook);
  };
  const auto quickly = [&](int64_t within, double slowdown) {
    return Attempt(work, whole, within, slowdown,
                   std::max(kLooksToFit / 4, looks_in(kShareForPlanning)));
  };
  // A tight allowance of time turns the search away from loops that leave the next one no room.
  if (std::optional<Split> split = quickly(room, 1.25)) return split;
  const bool is_short = looks_in(kShareForWideSearch) < kLooksToFit / 4;
  if (std::optional<Split> split = is_short ? quickly(room, 2) : std::nullopt) return split;
  if (std::optional<OpOrder> order =
          SearchWidely(work, whole.order, room, whole.seconds * (kHopelessSlowdown - 1),
                       std::max(kLooksToFit, looks_in(kShareForWideSearch))))
    return Unsplit(work, std::move(*order));
  for (const double slowdown : {2.0, 5.0, kHopelessSlowdown}) {
    if (std::optional<Split> split = quickly(room, slowdown)) return split;
  }
  // With room to spare, an early loop may be too short to leave any for the later ones.
  for (int tries = 0; tries < kMostSmallerRooms; ++tries) {
    room -= room / 5;
    if (std::optional<Split> split = Attempt(work, whole, room, 5.0, kLooksToFit / 4)) return split;
  }
  return std::nullopt;
}

Split SplitUtterly(Work& work, const Split& whole, const Split& known, int64_t too_little) {
  int64_t enough = known.peak;
  Split best = Bisect(work, known, std::max<int64_t>(too_little, 1024), 6, [&](int64_t room) {
    std::optional<Split> split = SplitToFit(work, whole, room);
    if (split) enough = room;
    return split;
  });
  best.peak = enough;
  return best;
}

}  // namespace onnx_memopt::parts
