#include "onnx_memopt/run/session/phase_planner.h"

#include <ranges>

#include "onnx_memopt/base/platform/system.h"
#include "onnx_memopt/run/session/chains.h"
#include "onnx_memopt/run/session/lower_phase.h"
#include "onnx_memopt/shrink/parts/cost.h"

namespace onnx_memopt::session {
namespace {

// The estimated time that is spent on saving memory, as shares of a run: on loops, and on those and
// streaming together.
struct Thrift {
  double loops;
  double in_all;
  double least_for_streaming;
};
constexpr Thrift kNearlyFree = {0.04, 0.05, 0.03};
constexpr Thrift kLeast = {0.22, 0.33, 0.2};

constexpr int64_t kMostRememberedBytes = 4 << 20;
// This much is always counted. Under a limit it is all, so that plans which are not in use take no
// room from the one that is.
constexpr int64_t kLeastRememberedBytes = 256 << 10;
constexpr size_t kMostRemembered = 32;
// The plan that is found for the least memory need not be the one that showed it to be enough.
constexpr int64_t kRoomForOtherKernels = 128 << 10;
constexpr int64_t kMostLightBytes = 1 << 20;
constexpr double kMostLightCalls = 10;
// A plan for several lengths serves this many tokens, and holds room for them from the start.
constexpr int64_t kMostGrowth = 63;
constexpr int64_t kLongestStep = 8;
constexpr int kExactPlansAfterFailure = 16;

// Nothing unless the values are as the phase last served them, but for a cache that is a few
// tokens longer.
std::optional<Growth> GrowthSince(const Phase& last, const Values& values) {
  Growth growth{.most = kMostGrowth};
  std::optional<int64_t> step;
  bool has_cache = false;
  for (const Premise& premise : last.premises) {
    const runtime::ValueRef& now = values[premise.value];
    if (!premise.IsLike(now) || premise.shape.size() > 32) return std::nullopt;
    for (size_t axis = 0; axis < premise.shape.size(); ++axis) {
      const int64_t longer = now.shape()[axis] - premise.shape[axis];
      if (longer == 0) continue;
      if (longer != step.value_or(longer) || longer < 0 || longer > kLongestStep)
        return std::nullopt;
      step = longer;
      growth.axes[premise.value] |= 1U << axis;
      has_cache |= premise.shape.size() >= 3;
    }
  }
  return has_cache ? std::optional(growth) : std::nullopt;
}

}  // namespace

PhasePlanner::PhasePlanner(const Model& model, const Program& program, const Weights& weights,
                           const Settings& settings, KernelCache& kernels, runtime::Account& kept)
    : model_(model),
      weights_(weights),
      settings_(settings),
      kernels_(kernels),
      kept_(kept),
      drafter_(model, program, weights, settings) {
  kept.Insist(kLeastRememberedBytes);
}

int64_t PhasePlanner::Room(int64_t held, int64_t given) const {
  const std::optional<int64_t> limit = settings_.pool->limit();
  return limit ? *limit - settings_.pool->kept_bytes() - held + given : INT64_MAX;
}

std::shared_ptr<const Phase> PhasePlanner::Plan(ScopeId scope, size_t position,
                                                const Values& values, int64_t held, int64_t most) {
  const std::scoped_lock lock(runtime::SessionsLock());
  Remembered& remembered = remembered_[{scope, position}];
  for (auto known = remembered.begin(); known != remembered.end(); ++known) {
    const Phase& phase = **known;
    if (!phase.SlackFor(values)) continue;
    const int64_t room = Room(held, phase.given_bytes);
    if (phase.peak.bytes > std::min(room, most) ||
        (phase.squeezed_into && room / 2 > *phase.squeezed_into))
      continue;
    remembered.splice(remembered.begin(), remembered, known);
    return remembered.front();
  }
  // A plan's constants belong to no run.
  const runtime::Account::Use use(runtime::Account::Default());
  std::shared_ptr<const Phase> phase;
  if (!remembered.empty() && most == INT64_MAX)
    phase = MakeGrowing(scope, position, values, held, *remembered.front());
  if (!phase) phase = Make(drafter_.Draft(scope, position, values), held, most);
  if (phase->lone_string_bytes.value_or(0) == 0) Remember(remembered, phase);
  // A long search leaves holes in the heap, and the plan leaves no room for them.
  if (phase->squeezed_into || (settings_.least_memory && !phase->loops.empty())) TrimHeap();
  return phase;
}

std::shared_ptr<const Phase> PhasePlanner::MakeGrowing(ScopeId scope, size_t position,
                                                       const Values& values, int64_t held,
                                                       const Phase& last) {
  const std::optional<Growth> growth =
      last.lone_string_bytes ? std::nullopt : GrowthSince(last, values);
  if (!growth || std::exchange(exact_plans_owed_, std::max(exact_plans_owed_ - 1, 0)) > 0)
    return nullptr;
  std::optional<PhaseDraft> draft =
      drafter_.DraftGrowing(scope, position, last.end, values, *growth);
  try {
    if (draft) return Make(std::move(*draft), held, INT64_MAX);
  } catch (const TooLarge&) {
    draft.reset();  // The lengths before the longest may well fit.
  }
  exact_plans_owed_ = kExactPlansAfterFailure;
  return nullptr;
}

std::shared_ptr<const Phase> PhasePlanner::Make(PhaseDraft draft, int64_t held, int64_t most) {
  parts::Work& work = draft.work;
  const parts::Split whole = Unsplit(work, draft.order);
  const Thrift& thrift = settings_.least_memory ? kLeast : kNearlyFree;
  // Beside weights that this run has no time to stream, small tensors are not worth a search.
  int64_t weight_bytes = 0;
  for (const parts::OpId id : whole.order) weight_bytes += work.WeightBytes(id);
  const bool is_all_weights =
      static_cast<double>(weight_bytes) / 2 * parts::kSecondsToStream >
          whole.seconds * thrift.in_all &&
      4 * std::ranges::max(ProfileOf(work, whole.order).before) < weight_bytes;
  parts::Split split = is_all_weights ? whole : SplitWhileCheap(work, whole, 1 + thrift.loops);
  // Packed weights that have no file get room before parts do, since packing again in each call is
  // slow.
  int64_t packed = 0;
  for (const parts::OpId id : whole.order) packed += work[id].packing_bytes * 3 / 4;
  std::optional<int64_t> squeezed_into;
  // New kernels take room too, so a plan may have to be made again.
  while (true) {
    int64_t room = std::min(Room(held, draft.given_bytes), most);
    if (const std::optional<int64_t> budget = settings_.arena_budget) {
      const Peak peak = PeakOf(model_, work, split.order);
      if (peak.bytes - peak.scratch - peak.window - draft.output_bytes > *budget)
        room = std::min(room, *budget + draft.output_bytes);
    }
    const int64_t wanted = squeezed_into || settings_.shared_folder ? 0 : packed;
    if (split.peak > room - wanted) {
      std::optional<parts::Split> fitted;
      if (wanted > 0 && wanted < room) fitted = SplitToFit(work, whole, room - wanted);
      if (fitted && fitted->seconds > 1.5 * whole.seconds) fitted.reset();
      if (!fitted) fitted = split.peak <= room ? split : SplitToFit(work, whole, room);
      if (!fitted) {
        const parts::Split least = SplitUtterly(work, whole, split, room);
        // Its kernels are part of what it needs.
        Peak peak = LowerPhase(model_, settings_, weights_, kernels_, draft, least, 0)->peak;
        peak.bytes = least.peak - draft.given_bytes + kRoomForOtherKernels;
        throw TooLarge{peak, draft.output_bytes};
      }
      split = std::move(*fitted);
      squeezed_into = most == INT64_MAX ? room : Room(held, draft.given_bytes);
    }
    const double streaming =
        std::max(whole.seconds * (1 + thrift.in_all) - std::max(split.seconds, whole.seconds),
                 whole.seconds * thrift.least_for_streaming);
    const std::shared_ptr<Phase> phase =
        LowerPhase(model_, settings_, weights_, kernels_, draft, split, streaming);
    if (split.peak > Room(held, draft.given_bytes)) continue;
    if (!settings_.least_memory && !settings_.arena_budget)
      FormChains(*phase, kernels_, /*with_packing=*/room - split.peak > 3 * packed);
    phase->squeezed_into = squeezed_into;
    phase->packed_bytes = packed;
    phase->is_light = whole.peak <= kMostLightBytes + weights_.total_bytes() &&
                      whole.seconds <= kMostLightCalls * parts::kSecondsPerCall *
                                           static_cast<double>(whole.order.size());
    return phase;
  }
}

void PhasePlanner::Remember(Remembered& remembered, std::shared_ptr<const Phase> phase) {
  const auto count = [&](int64_t change) {
    const auto counted = [&] { return std::max(remembered_bytes_, kLeastRememberedBytes); };
    const int64_t before = counted();
    remembered_bytes_ += change;
    kept_.Remove(before - counted());
  };
  const int64_t most = settings_.pool->limit() ? kLeastRememberedBytes : kMostRememberedBytes;
  while (!remembered.empty() &&
         (remembered_bytes_ + phase->own_bytes > most || remembered.size() >= kMostRemembered)) {
    count(-remembered.back()->own_bytes);
    remembered.pop_back();
  }
  count(phase->own_bytes);
  remembered.push_front(std::move(phase));
}

}  // namespace onnx_memopt::session
