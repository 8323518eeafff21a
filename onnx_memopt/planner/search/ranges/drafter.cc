#include "onnx_memopt/planner/search/ranges/drafter.h"

#include <algorithm>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/planner/passes/order.h"
#include "onnx_memopt/planner/search/best_layout.h"
#include "onnx_memopt/planner/search/layout.h"

namespace onnx_memopt::ranges {
namespace {

// A variant that saves less than this everywhere is not worth a layout.
constexpr double kLeastSaving = 0.01;

}  // namespace

void Lower(PerProbe& least, const PerProbe& other) {
  least.resize(other.size(), kNoValue);
  std::ranges::transform(least, other, least.begin(), std::ranges::min);
}

double Excess(int64_t bytes, int64_t least) {
  return static_cast<double>(bytes - least) / static_cast<double>(std::max<int64_t>(least, 1));
}

Drafter::Drafter(const Model& model, const Space& space, const PlannerOptions& options,
                 const DataflowOptions& dataflow_options)
    : model_(model),
      space_(space),
      options_(options),
      dataflow_options_(dataflow_options),
      effort_(options.effort, options.timeout_seconds),
      table_(space.shapes.ranged),
      values_(space.probes.size()) {
  const Dataflow dataflow = variants_.emplace_back(model, space, dataflow_options, Condition())
                                .At(SampleAt(space.typical_point), {});
  given_order_ =
      MakeBasis(model, dataflow, dataflow_options.state, options.reorder).given_order->order;
  if (options.strategy == Strategy::kBest && options.effort > 0) AddUsefulVariants();
}

void Drafter::AddUsefulVariants() {
  PerProbe least;
  for (Condition& condition : PromisingConditions(space_)) {
    if (condition.empty() || effort_.TimeIsUp()) continue;
    if (least.empty()) least = Floors(variants_[0], given_order_);
    const PerProbe floors =
        Floors(variants_.emplace_back(model_, space_, dataflow_options_, std::move(condition)),
               given_order_);
    const auto saves_little = [](int64_t with, int64_t without) {
      return Excess(without, with) < kLeastSaving;
    };
    if (std::ranges::equal(floors, least, saves_little)) variants_.pop_back();
    Lower(least, floors);
  }
}

Sample Drafter::SampleAt(const Point& point) const {
  return {[symbols = space_.SymbolsAt(space_.WithoutZeros(point))](const Expr& e) {
    return e.Evaluate(symbols);
  }};
}

std::vector<Order> Drafter::BetterOrders(const Variant& variant, const Point& point,
                                         const Order& start) const {
  Dataflow dataflow = variant.At(SampleAt(point), {});
  dataflow.file_order = start;
  const LayoutBasis basis = MakeBasis(model_, dataflow, dataflow_options_.state, true);
  return SearchOrders(dataflow, *basis.given_order, basis.state_precedences, effort_).orders;
}

Draft Drafter::Make(const Variant& variant, const Sample& sample, const Order& order,
                    const LayOut& lay_out) {
  for (std::set<NodeId> barred;;) {
    Dataflow dataflow = variant.At(sample, barred);
    dataflow.file_order = order;
    const LayoutBasis basis = MakeBasis(model_, dataflow, dataflow_options_.state, false);
    Layout layout = lay_out(basis);
    const LiftedAliases lifted = LiftAliases(variant, basis, layout);
    if (lifted.unstable_groups.empty()) {
      Blocks blocks(variant, dataflow, layout, lifted, table_);
      return {&variant, std::move(layout), std::move(blocks)};
    }
    const size_t barred_before = barred.size();
    barred.merge(NodesSharingParts(variant, dataflow, layout, lifted.unstable_groups));
    if (barred.size() > barred_before) continue;
    const ValueId first =
        *std::ranges::find(layout.aliases.born, *lifted.unstable_groups.begin(),
                           [&](ValueId value) { return layout.aliases[value].group; });
    Fail(
        "{}: the state {} cannot share its bytes over the whole range: its next value is not "
        "proven to have its size, or to start with it",
        model_.name(), Quoted(model_[first].name));
  }
}

Draft Drafter::Pack(const Variant& variant, const Sample& sample, const Order& order) {
  return Make(variant, sample, order, [&](const LayoutBasis& basis) {
    if (options_.strategy != Strategy::kBest) return LayOutBaseline(basis, options_.strategy);
    PlannerOptions in_order = options_;
    in_order.reorder = false;
    in_order.timeout_seconds = effort_.SecondsLeft();
    return LayOutBest(basis, in_order).layout;
  });
}

std::span<const int64_t> Drafter::ValuesAt(size_t probe) {
  if (values_[probe].size() != table_.stored().size()) {
    values_[probe] = EvaluateAll(table_.stored(), space_.probes[probe]);
  }
  return values_[probe];
}

PerProbe Drafter::Floors(const Variant& variant, const Order& order) {
  PerProbe floors(space_.probes.size(), kNoValue);
  for (const Sharing sharing : {Sharing::kInplace, Sharing::kParts}) {
    const Draft draft =
        Make(variant, SampleAt(space_.typical_point), order, [&](const LayoutBasis& basis) {
          AliasChoice choice = basis.Everywhere(sharing);
          choice.accumulations = FindAccumulations(basis.dataflow, *basis.given_order);
          return basis.Evaluate(basis.given_order, std::move(choice));
        });
    for (size_t probe = 0; probe < floors.size(); ++probe) {
      if (!variant.HoldsAt(space_.probes[probe])) continue;
      floors[probe] =
          std::min(floors[probe], draft.blocks.LivePeak(ValuesAt(probe), options_.alignment));
    }
  }
  return floors;
}

}  // namespace onnx_memopt::ranges
