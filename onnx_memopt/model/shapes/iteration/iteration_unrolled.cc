// Sizes a Loop by sweeping each of its iterations, with the counter and the state's values known.
#include "onnx_memopt/model/shapes/iteration/iteration.h"
#include "onnx_memopt/model/shapes/sweep.h"

namespace onnx_memopt {
namespace {

constexpr int64_t kMaxDoubtfulTrips = 1024;

void Include(std::optional<Hull>& all, Hull more) {
  if (all != more) all = all ? Union(*all, more) : std::move(more);
}

class Unrolling {
 public:
  Unrolling(Op& op, const Iteration& iteration)
      : op_(op),
        sweep_(op.sweep),
        iteration_(iteration),
        results_(BodyResults(op, iteration)),
        inside_(ValuesInside(sweep_.model(), iteration.body)),
        state_(iteration.state),
        all_inside_(inside_.size()),
        all_results_(results_.size()),
        first_symbol_(sweep_.symbols_made()) {
    for (size_t i = 0; i < state_.size(); ++i) all_results_[i] = HullOf(state_[i]);
  }

  std::optional<Iterated> Run(int64_t limit) {
    const int64_t most = iteration_.most_trips.value_or(Interval::kNoHigh).Range().high;
    const bool may_end_sooner = NextCondition(op_, iteration_) != 1;
    if (most > limit && !may_end_sooner) return std::nullopt;
    std::vector<ValueShape> general = Collect(inside_, [&](ValueId id) { return sweep_[id]; });
    if (SweepTrips(most, limit)) return Finish();
    for (size_t i = 0; i < inside_.size(); ++i) sweep_.Redefine(inside_[i], std::move(general[i]));
    return std::nullopt;
  }

 private:
  bool SweepTrips(int64_t most, int64_t limit) {
    Expr condition = iteration_.first_condition;
    for (; trips_ < most && condition != 0; ++trips_) {
      const bool counted = !iteration_.most_trips || ProvenLess(trips_, *iteration_.most_trips);
      if (!least_trips_ && !(condition == 1 && counted && iteration_.runs_to_the_end))
        least_trips_ = trips_;
      const bool hopeless = trips_ > 0 && condition != 1 && most > limit && !ConditionMayRunOut();
      if (trips_ == limit || hopeless || !sweep_.MayRepeat(std::ssize(inside_))) return false;
      SweepTrip();
      condition = NextCondition(op_, iteration_);
    }
    return true;
  }

  // "i < n and not done" ends at n whatever the data.
  bool ConditionMayRunOut() const {
    const Model& model = sweep_.model();
    NodeId source = model[model[iteration_.body].outputs[0]].producer;
    while (source && (model[source].Is("Identity") || model[source].Is("Cast")) &&
           model[source].Input(0)) {
      source = model[model[source].inputs[0]].producer;
    }
    return source && model[source].Is("And") && trips_ < kMaxDoubtfulTrips;
  }

  void SweepTrip() {
    const int64_t start = sweep_.clock();
    sweep_.SweepBody(iteration_.body, BodyInputs(op_, iteration_, trips_, state_),
                     Sweep::Runs::kMaybe);
    const auto hull_of = [&](ValueId id) { return Outside(HullOf(sweep_[id]), first_symbol_); };
    for (size_t i = 0; i < inside_.size(); ++i) {
      if (sweep_.RanSince(sweep_.model()[inside_[i]].scope, start))
        Include(all_inside_[i], hull_of(inside_[i]));
    }
    for (size_t i = 0; i < results_.size(); ++i) Include(all_results_[i], hull_of(results_[i]));
    for (size_t i = 0; i < state_.size(); ++i) state_[i] = sweep_[results_[i]];
  }

  Iterated Finish() {
    for (size_t i = 0; i < inside_.size(); ++i) {
      if (all_inside_[i]) sweep_.Redefine(inside_[i], AnyOf(*all_inside_[i], sweep_));
    }
    Iterated result{least_trips_ ? op_.Unknown(trips_, *least_trips_) : trips_};
    for (size_t i = 0; i < results_.size(); ++i) {
      const Hull all = all_results_[i].value_or(Hull());
      if (i >= state_.size()) {
        result.slices.push_back(all);
        continue;
      }
      sweep_.Redefine(StateInput(op_, iteration_, i), AnyOf(all, sweep_));
      result.state.push_back(least_trips_ ? AnyOf(all, sweep_) : FinalState(op_, state_[i], all));
    }
    return result;
  }

  Op& op_;
  Sweep& sweep_;
  const Iteration& iteration_;
  std::span<const ValueId> results_;
  std::vector<ValueId> inside_;
  std::vector<ValueShape> state_;
  std::vector<std::optional<Hull>> all_inside_;
  std::vector<std::optional<Hull>> all_results_;
  int64_t first_symbol_;
  int64_t trips_ = 0;
  // Set once the loop may have ended.
  std::optional<int64_t> least_trips_;
};

}  // namespace

std::optional<Iterated> Unroll(Op& op, const Iteration& iteration, int64_t limit) {
  return Unrolling(op, iteration).Run(limit);
}

}  // namespace onnx_memopt
