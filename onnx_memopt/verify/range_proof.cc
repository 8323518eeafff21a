#include "onnx_memopt/verify/range_proof.h"

#include <algorithm>
#include <set>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/shapes/ranged_sizes.h"
#include "onnx_memopt/verify/copies.h"
#include "onnx_memopt/verify/layout_proof.h"
#include "onnx_memopt/verify/plan_index.h"

namespace onnx_memopt::verify {
namespace {

using Kind = StoredExpression::Kind;

// Far above what shape inference gives. It keeps a damaged plan from multiplying out for ever.
constexpr int64_t kMaxStoredComplexity = 1 << 14;

void Require(bool holds, std::string_view fault) {
  if (!holds) Fail<CheckFailed>("{}", fault);
}

Expr Combine(const StoredExpression& stored, const Expr& a, const Expr& b) {
  const int64_t complexity = stored.kind == Kind::kMul ? a.Complexity() * b.Complexity() / 4
                                                       : a.Complexity() + b.Complexity();
  Require(complexity <= kMaxStoredComplexity, "an expression is too complex to prove");
  switch (stored.kind) {
    case Kind::kAdd:
      return a + b;
    case Kind::kSub:
      return a - b;
    case Kind::kMul:
      return a * b;
    case Kind::kDiv:
      return FloorDiv(a, b);
    case Kind::kMin:
      return Min(a, b);
    case Kind::kMax:
      return stored.a == stored.b ? Opaque(a) : Max(a, b);
    default:
      return Broadcast(a, b);
  }
}

class RangeProver {
 public:
  RangeProver(const Model& model, const Plan& plan)
      : model_(model),
        plan_(plan),
        ranges_(*plan.ranges),
        shapes_(InferShapes(model, RangedAssumptions())),
        index_(IndexPlan(model, plan)),
        value_of_(plan.tensors.size()) {
    for (const ValueId value : model.values().ids()) {
      if (index_[value] != nullptr) value_of_[index_[value] - plan.tensors.data()] = value;
    }
  }

  void Prove() {
    CheckDimensions();
    RebuildExpressions();
    CheckConditions();
    CheckSizes();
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
  Assumptions RangedAssumptions() const {
    Assumptions assumptions{.dims = plan_.dims, .shapes = plan_.shapes, .bounds = plan_.bounds};
    for (const auto& [name, range] : ranges_.dims) {
      Require(plan_.dims.contains(name) && range.Contains(plan_.dims.at(name)),
              "`dims` is outside the plan's own ranges");
      assumptions.dims.erase(name);
      assumptions.ranges[name] = range;
    }
    for (const RelatedDim& dim : ranges_.related) {
      Require(assumptions.dims.erase(dim.name) > 0, "`dims` lacks a related dimension");
      assumptions.relations[dim.name] = dim.relation;
      if (dim.range) assumptions.ranges[dim.name] = *dim.range;
    }
    return assumptions;
  }

  void CheckDimensions() const {
    Require(std::ranges::equal(ranges_.dims, shapes_.ranged.free, {}, &RangedDim::name,
                               &FreeDimension::name),
            "the ranged dimensions are not the model's, in order of name");
    Require(plan_.target.empty() && plan_.fused.empty() && plan_.scratch.empty() &&
                plan_.memories.empty(),
            "a plan for a target cannot be proven over a range");
  }

  void RebuildExpressions() {
    for (const StoredExpression& stored : ranges_.expressions) {
      exprs_.push_back(stored.kind == Kind::kNumber ? Expr(stored.a)
                       : stored.kind == Kind::kDim
                           ? shapes_.ranged.free[stored.a].value
                           : Combine(stored, exprs_[stored.a], exprs_[stored.b]));
    }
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
    const auto require_room = [&](ValueId value, ValueId in) {
      const std::optional<Expr>& need = needed[value];
      if (need && (ProvenAtMost(*need, *given[in]) || Substitute(*need, {}) == *given[in])) return;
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

  void ProveUnderCondition(const RangedLayout& layout) const {
    if (layout.when.empty())
      return ProveLayout({model_, shapes_, plan_, value_of_, exprs_}, layout);
    std::vector<Expr> dimensions;
    for (const FreeDimension& dimension : shapes_.ranged.free)
      dimensions.push_back(dimension.value);
    for (const auto [dim, value] : layout.when) dimensions[dim] = exprs_[value];
    const std::vector<Expr> symbols = SymbolsFor(shapes_, dimensions);
    std::vector<Expr> exprs;
    for (const Expr& e : exprs_) exprs.push_back(Substitute(e, symbols));
    ProveLayout({model_, Substituted(shapes_, symbols), plan_, value_of_, exprs}, layout);
  }

  // They are safe if they are the first layout at sizes that no binding exceeds.
  void CheckFixedFields() const {
    const RangedLayout& layout = ranges_.layouts[0];
    const SizeBounds bounds(shapes_, plan_.dims);
    std::map<int32_t, int64_t> block_offsets;
    std::vector<int64_t> span_ends(layout.spans.size());
    for (size_t i = 0; i < plan_.tensors.size(); ++i) {
      const PlannedTensor& fixed = plan_.tensors[i];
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
      Require(!(node.Is("Add") || node.Is("Sum")) || index_[node.Output(0)]->bytes == 0,
              "the fixed fields do not skip a sum whose terms are added in place");
    }
  }

  const Model& model_;
  const Plan& plan_;
  const Ranges& ranges_;
  Shapes shapes_;
  PlanIndex index_;
  std::vector<ValueId> value_of_;
  std::vector<Expr> exprs_;
};

}  // namespace

void ProveRanges(const Model& model, const Plan& plan) { RangeProver(model, plan).Prove(); }

}  // namespace onnx_memopt::verify
