// Sizes a loop by induction. A dimension of the state that one iteration changes becomes a symbol;
// what the body makes of that symbol bounds it: by the body's own limit, or by its growth a trip.
#include "onnx_memopt/model/shapes/iteration/iteration.h"
#include "onnx_memopt/model/shapes/sweep.h"

namespace onnx_memopt {
namespace {

// Rounds in which the elements of a sequence may widen, before they are given up.
constexpr int kPatience = 2;
// Rounds before all of the state is given up.
constexpr int kMaxRounds = 12;

// The sizes that may change from trip to trip: a tensor's dimensions, or a sequence's length.
template <typename AnyHull>
auto SizesOf(AnyHull& hull) {
  using Span = decltype(std::span(&hull.count, 1));
  return hull.dims ? Span(*hull.dims) : Span(&hull.count, 1);
}

bool SameForm(const Hull& a, const Hull& b) {
  return a.kind == b.kind && a.type == b.type && a.dims.has_value() == b.dims.has_value() &&
         SizesOf(a).size() == SizesOf(b).size();
}

Hull Unbounded(Hull hull) {
  for (Extent& size : SizesOf(hull)) size = {};
  hull.count = {};
  if (hull.inner) hull.inner = std::make_shared<const Hull>(Unbounded(*hull.inner));
  return hull;
}

class Induction {
 public:
  Induction(Op& op, const Iteration& iteration)
      : op_(op), sweep_(op.sweep), iteration_(iteration), results_(BodyResults(op, iteration)) {
    for (const ValueShape& initial : iteration.state) {
      initial_.push_back(HullOf(initial));
      Hull& assumed = assumed_.emplace_back(initial_.back());
      if (assumed.dims) assumed.count = {};
    }
  }

  Iterated Run() {
    first_symbol_ = sweep_.symbols_made();
    const bool never = iteration_.first_condition == 0 || iteration_.most_trips == Expr(0);
    for (int round = 0;; ++round) {
      const bool last = !never && (round == kMaxRounds || !sweep_.MayRepeat());
      if (last) std::ranges::fill(assumed_, Hull());
      SweepOnce(never ? Sweep::Runs::kNever : round == 0 ? FirstTrip() : Sweep::Runs::kMaybe);
      if (never) return {0, iteration_.state, Slices()};
      if (last || !Widen(round)) break;
    }
    const Expr trips = Trips();
    std::vector<Hull> last = assumed_;
    bool bounded = false;
    for (size_t i = 0; i < assumed_.size(); ++i) bounded |= Bound(i, trips, last[i]);
    if (bounded) SweepOnce(Sweep::Runs::kMaybe);
    Iterated result{trips, {}, Slices()};
    std::vector<Hull> all;
    all.reserve(assumed_.size());
    for (size_t i = 0; i < assumed_.size(); ++i) all.push_back(AllValues(i));
    for (size_t i = 0; i < assumed_.size(); ++i) {
      result.state.push_back(FinalState(op_, AnyOf(last[i], sweep_), all[i]));
      MakeRoom(i, all[i]);
    }
    return result;
  }

 private:
  Sweep::Runs FirstTrip() const {
    const bool surely = iteration_.first_condition == 1 && iteration_.runs_to_the_end &&
                        (!iteration_.most_trips || ProvenLess(0, *iteration_.most_trips));
    return surely ? Sweep::Runs::kSurely : Sweep::Runs::kMaybe;
  }

  void SweepOnce(Sweep::Runs runs) {
    std::vector<ValueShape> state =
        Collect(assumed_, [&](const Hull& hull) { return AnyOf(hull, sweep_); });
    const std::optional<Expr>& most = iteration_.most_trips;
    const Expr number = op_.Unknown(most ? std::optional(Max(*most - 1, 0)) : std::nullopt);
    sweep_.SweepBody(iteration_.body, BodyInputs(op_, iteration_, number, state), runs);
  }

  Hull Next(size_t i) const { return Outside(HullOf(sweep_[results_[i]]), first_symbol_); }

  // Opens whatever the last sweep changed. Returns whether there was any.
  bool Widen(int round) {
    bool changed = false;
    for (size_t i = 0; i < assumed_.size(); ++i) {
      const Hull next = Next(i);
      Hull wider = Union(assumed_[i], next);
      if (SameForm(wider, assumed_[i])) {
        for (size_t axis = 0; axis < SizesOf(wider).size(); ++axis) {
          if (SizesOf(wider)[axis] != SizesOf(assumed_[i])[axis]) SizesOf(wider)[axis] = {};
        }
        if (wider.dims) wider.count = {};
      }
      if (wider == assumed_[i]) continue;
      changed = true;
      assumed_[i] = round < kPatience || !wider.inner ? wider : Unbounded(wider);
    }
    return changed;
  }

  Expr Trips() {
    const Expr next = NextCondition(op_, iteration_);
    std::optional<Expr> most = iteration_.most_trips;
    if (next == 0) most = most ? Min(*most, 1) : 1;
    const bool exact =
        most && next.IsNumber() && iteration_.first_condition == 1 && iteration_.runs_to_the_end;
    return exact ? *most : op_.Unknown(most, FirstTrip() == Sweep::Runs::kSurely ? 1 : 0);
  }

  // Narrows the open sizes of state `i`: in `assumed_` for the start of a trip, and in `last` for
  // the end of the loop. Returns whether it narrowed one that another sweep can use.
  bool Bound(size_t i, const Expr& trips, Hull& last) {
    const Hull in = HullOf(sweep_[StateInput(op_, iteration_, i)]);
    const Hull out = HullOf(sweep_[results_[i]]);
    if (!SameForm(last, in) || !SameForm(last, out) || !SameForm(last, initial_[i])) return false;
    bool narrowed = false;
    for (size_t axis = 0; axis < SizesOf(last).size(); ++axis) {
      Extent& during = SizesOf(assumed_[i])[axis];
      const auto& [start, from, to] = std::tuple(SizesOf(initial_[i])[axis].high,
                                                 SizesOf(in)[axis].high, SizesOf(out)[axis].high);
      if (during.high || !start || !from || !to) continue;
      Extent& end = SizesOf(last)[axis];
      std::tie(during, end) = Extents(*start, *from, *to, trips);
      narrowed |= during.high && last.kind == ValueKind::kTensor;
    }
    return narrowed;
  }

  // For a size that starts at `start`, and that a trip takes from `from` to `to`.
  std::pair<Extent, Extent> Extents(const Expr& start, const Expr& from, const Expr& to,
                                    const Expr& trips) const {
    const Extent result = Outside(Extent::Exactly(to), first_symbol_);
    if (result.high) {
      const Extent any{Min(start, result.low), Max(start, *result.high)};
      return {any, ProvenLess(0, trips) ? result : any};
    }
    const Expr step = to - from;
    const Extent growth = Outside(Extent::Exactly(step), first_symbol_);
    if (!growth.high) return {};
    const Expr most_growth = Max(*growth.high, 0);
    const Expr low = ProvenAtMost(0, step) ? start : 0;
    const Extent during{low, start + most_growth * Max(trips - 1, 0)};
    if (*growth.high == step) return {during, Extent::Exactly(Max(start + step * trips, 0))};
    return {during, {low, start + most_growth * trips}};
  }

  Hull AllValues(size_t i) const {
    const Hull all = Union(initial_[i], Next(i));
    const ValueShape& input = sweep_[StateInput(op_, iteration_, i)];
    return input.bytes ? Union(all, Outside(HullOf(input), first_symbol_)) : all;
  }

  // The runtime copies each new state into the body's input, the last one too.
  void MakeRoom(size_t i, const Hull& all) {
    const ValueId input = StateInput(op_, iteration_, i);
    const std::optional<int64_t> room = sweep_[input].bytes;
    const std::optional<int64_t> next = sweep_[results_[i]].bytes;
    if (!room || !next || *next > *room) sweep_.Redefine(input, AnyOf(all, sweep_));
  }

  std::vector<Hull> Slices() const {
    std::vector<Hull> slices;
    for (size_t i = assumed_.size(); i < results_.size(); ++i) slices.push_back(Next(i));
    return slices;
  }

  Op& op_;
  Sweep& sweep_;
  const Iteration& iteration_;
  std::span<const ValueId> results_;
  std::vector<Hull> initial_;
  // What the body's state inputs are taken to be.
  std::vector<Hull> assumed_;
  int64_t first_symbol_ = 0;
};

}  // namespace

Iterated IterateInGeneral(Op& op, const Iteration& iteration) {
  return Induction(op, iteration).Run();
}

}  // namespace onnx_memopt
