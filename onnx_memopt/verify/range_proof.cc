#include <algorithm>
#include <set>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/ops/infer_shapes.h"
#include "onnx_memopt/model/shapes/ranged_sizes.h"
#include "onnx_memopt/plan/stored/embedded_plan.h"
#include "onnx_memopt/plan/stored/plan_index.h"
#include "onnx_memopt/plan/stored/stored_expressions.h"
#include "onnx_memopt/verify/kernel_facts.h"
#include "onnx_memopt/verify/layout_proof.h"
#include "onnx_memopt/verify/target_facts.h"

namespace onnx_memopt::verify {
namespace {

void Require(bool holds, std::string_view fault) {
  if (!holds) Fail<CheckFailed>("{}", fault);
}

class RangeProver {
 public:
  RangeProver(const Model& model, const Plan& plan, const Target* target)
      : model_(model),
        plan_(plan),
        target_(target),
        ranges_(*plan.ranges),
        shapes_(InferShapes(model, RangedAssumptions(plan))),
        index_(IndexPlan(model, plan)),
        value_of_(ValuesOfTensors(plan, index_)),
        exprs_(ReadExpressions(ranges_)) {}

  void Prove() {
    CheckDimensions();
    CheckConditions();
    CheckSizes();
    CheckScratchSizes();
    for (const RangedLayout& layout : ranges_.layouts) {
      try {
        ProveUnderCondition(layout);
      } catch (const CheckFailed& fault) {
        Fail<CheckFailed>("in ranged layout {}, {}", &layout - ranges_.layouts.data(),
                          fault.what());
      }
    }
    CheckFixedFields();
  }

 private:
  void CheckDimensions() const {
    Require(std::ranges::equal(ranges_.dims, shapes_.ranged.free, {}, &RangedDim::name,
                               &FreeDimension::name),
            "the ranged dimensions are not the model's, in order of name");
    Require(plan_.memories.empty(), "a plan for several memories cannot be proven over a range");
  }

  void CheckConditions() const {
    std::set<Expr, ExprOrder> stored;
    for (const ValidityCondition& condition : ranges_.valid) stored.insert(exprs_[condition.zero]);
    for (const auto& [zero, requirement] : shapes_.ranged.requirements) {
      if (stored.contains(zero) || stored.contains(Substitute(zero, {}))) continue;
      Fail<CheckFailed>("the plan accepts bindings at which {}", Describe(model_, requirement));
    }
    for (const RelatedDim& dim : ranges_.related) {
      const auto found = shapes_.ranged.related.find(dim.name);
      Require(found == shapes_.ranged.related.end() ? exprs_[dim.value] == plan_.dims.at(dim.name)
                                                    : exprs_[dim.value] == found->second,
              "a related dimension's value is not what its relation says");
    }
  }

  void CheckSizes() const {
    const IdVector<ValueId, std::optional<Expr>> needed = RangedSizes(model_, shapes_);
    IdVector<ValueId, const Expr*> given(needed.size());
    std::optional<SizeBounds> bounds;
    // A relation's range can bound a size more tightly than its own terms do.
    const auto is_within = [&](const Expr& need, const Expr& room) {
      const auto is_open = [&](int64_t symbol) { return shapes_.ranged.free[symbol].range.open; };
      if (!room.IsNumber() || std::ranges::any_of(need.Symbols(), is_open)) return false;
      if (!bounds) bounds.emplace(shapes_, plan_.dims);
      return bounds->Most(need) <= room.Number();
    };
    const auto require_room = [&](ValueId value, ValueId in) {
      const std::optional<Expr>& need = needed[value];
      if (need && (ProvenAtMost(*need, *given[in]) || Substitute(*need, {}) == *given[in] ||
                   is_within(*need, *given[in])))
        return;
      Fail<CheckFailed>("{} needs {} bytes over the range, and the plan gives {} {}",
                        Quoted(model_[value].name), need ? Printable(need->ToString()) : "unknown",
                        Quoted(model_[in].name), Printable(given[in]->ToString()));
    };
    for (size_t i = 0; i < value_of_.size(); ++i) {
      given[value_of_[i]] = &exprs_[ranges_.sizes[i]];
      require_room(value_of_[i], value_of_[i]);
    }
    for (const auto [from, to] : Copies(model_, shapes_)) {
      if (given[to] != nullptr && needed[from]) require_room(from, to);
    }
  }

  // The layouts skip different nodes, so every node must have its scratch.
  void CheckScratchSizes() const {
    std::vector<Expr> sizes;
    for (const Formula size : std::span(ranges_.sizes).subspan(plan_.tensors.size()))
      sizes.push_back(exprs_[size]);
    TargetFacts(model_, shapes_, plan_, index_, target_).CheckScratch(sizes, /*also_skipped=*/true);
  }

  // Scratch takes the form of a tensor that shares no bytes.
  PlannedTensor FixedBuffer(size_t position) const {
    if (position < plan_.tensors.size()) return plan_.tensors[position];
    const PlannedScratch& scratch = plan_.scratch[position - plan_.tensors.size()];
    return {.name = NameOf(scratch),
            .bytes = scratch.bytes,
            .offset = scratch.offset,
            .storage = scratch.storage};
  }

  void ProveUnderCondition(const RangedLayout& layout) const {
    if (layout.when.empty())
      return ProveLayout({model_, shapes_, plan_, target_, value_of_, exprs_}, layout);
    const std::vector<Expr> symbols = SymbolsWhen(ranges_, exprs_, layout.when);
    std::vector<Expr> exprs =
        Collect(exprs_, [&](const Expr& e) { return Substitute(e, symbols); });
    ProveLayout({model_, Substituted(shapes_, symbols), plan_, target_, value_of_, exprs}, layout);
  }

  // They are safe if they are the first layout at sizes that no binding exceeds.
  void CheckFixedFields() const {
    const RangedLayout& layout = ranges_.layouts[0];
    const SizeBounds bounds(shapes_, plan_.dims);
    std::map<int32_t, int64_t> block_offsets;
    std::vector<int64_t> span_ends(layout.spans.size());
    for (size_t i = 0; i < ranges_.sizes.size(); ++i) {
      const PlannedTensor fixed = FixedBuffer(i);
      const RangedTensor& ranged = layout.tensors[i];
      const Expr& shift = exprs_[ranged.shift];
      const auto require = [&](bool holds, std::string_view fault) {
        if (!holds) Fail<CheckFailed>("in the fixed fields, {} {}", Quoted(fixed.name), fault);
      };
      require(fixed.bytes >= bounds.Most(exprs_[ranges_.sizes[i]]),
              "is too small for some binding");
      require(shift.IsNumber(), "has an offset that depends on a dimension");
      const int64_t start = fixed.offset - shift.Number();
      const bool alike = fixed.storage_offset == shift.Number() && fixed.reuse == ranged.reuse &&
                         (fixed.reuse == Reuse::kNone || fixed.of == plan_.tensors[ranged.of].name);
      require(block_offsets.try_emplace(layout.spans[ranged.span].block, start).first->second ==
                      start &&
                  fixed.storage == ranged.storage && (alike || fixed.bytes == 0),
              "does not lie as in the first ranged layout");
      span_ends[ranged.span] = std::max(span_ends[ranged.span], fixed.offset + fixed.bytes);
    }
    for (const auto [lower, upper] : layout.below) {
      const BlockSpan& span = layout.spans[upper];
      Require(ProvenAtMost(span_ends[lower] - block_offsets[span.block], exprs_[span.start]),
              "the fixed offsets do not keep the first ranged layout's order");
    }
    CheckFixedSkips();
  }

  // A skipped sum is part of its layout. Any other node may run though it has nothing to do.
  void CheckFixedSkips() const {
    const std::vector<int32_t>& in_layout = ranges_.layouts[0].skipped_nodes;
    std::set<int32_t> idle(in_layout.begin(), in_layout.end());
    for (const int32_t node : plan_.skipped_nodes) {
      Require(idle.erase(node) > 0, "the fixed fields skip a node that may have work to do");
    }
    for (const int32_t position : idle) {
      const Node& node = model_[model_[kMainScope].nodes[position]];
      const PlannedTensor* sum = index_[node.Output(0)];
      Require(!(node.Is("Add") || node.Is("Sum")) || (sum != nullptr && sum->bytes == 0),
              "the fixed fields do not skip a sum whose terms are added in place");
    }
  }

  const Model& model_;
  const Plan& plan_;
  const Target* target_;
  const Ranges& ranges_;
  Shapes shapes_;
  PlanIndex index_;
  std::vector<ValueId> value_of_;
  std::vector<Expr> exprs_;
};

}  // namespace

void ProveRanges(const Model& model, const Plan& plan, const Target* target) {
  RangeProver(model, plan, target).Prove();
}

}  // namespace onnx_memopt::verify
