#include "onnx_memopt/report/exports/c_ranges.h"

#include <algorithm>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/model/ops/infer_shapes.h"
#include "onnx_memopt/model/shapes/shapes.h"
#include "onnx_memopt/plan/format/stacking.h"
#include "onnx_memopt/plan/stored/embedded_plan.h"
#include "onnx_memopt/plan/stored/stored_expressions.h"
#include "onnx_memopt/report/exports/c_resolver.h"
#include "onnx_memopt/report/exports/c_syntax.h"

namespace onnx_memopt::c {
namespace {

using Numbers = std::vector<int64_t>;

std::string Enumerator(std::string_view name) { return "MEMOPT_" + UpperCase(name); }

class RangesWriter {
 public:
  RangesWriter(const Model& model, const Plan& plan, const PlanIndex& index, std::string prefix)
      : model_(model),
        alignment_(plan.alignment),
        ranges_(plan.ranges.value()),
        prefix_(std::move(prefix)),
        shapes_(InferShapes(model, RangedAssumptions(plan))),
        table_(shapes_.ranged, ranges_.expressions),
        value_of_(ValuesOfTensors(plan, index)) {
    for (const PlannedTensor* tensor : index.planned)
      rows_.push_back(tensor != nullptr ? tensor - plan.tensors.data() : -1);
    if (plan.scratch.empty()) return;
    // A row for each node, in the order of the header's nodes.
    for (const Scope& scope : model.scopes()) {
      for (const NodeId node : scope.nodes) {
        const PlannedScratch* scratch = index.scratch[node];
        rows_.push_back(
            scratch != nullptr ? std::ssize(plan.tensors) + (scratch - plan.scratch.data()) : -1);
      }
    }
  }

  std::string Write(const std::string& macro_prefix) && {
    const std::string tensors = AddTensors();
    Numbers valid;
    for (const ValidityCondition& condition : ranges_.valid) valid.push_back(condition.zero);
    for (const auto& [name, range] : ranges_.dims) {
      dims_.Add(Format("{{{}, {}, {}, {}}}", Literal(name), range.low, range.high, range.step));
    }
    for (const auto [kind, a, b] : table_.stored()) {
      expressions_.Add(Format(
          "{{{}, {}, {}}}", Enumerator(StoredExpression::kNames[static_cast<size_t>(kind)]), a, b));
    }
    size_t blocks = 0;
    int32_t storages = 0;
    for (const RangedLayout& layout : ranges_.layouts) {
      AddLayout(layout);
      blocks = std::max(blocks, BlockCount(layout));
      storages = std::max(storages, layout.storages);
    }
    const std::string fields =
        Format("{}, {}, {}, {}, {}, {},\n    {},\n    {}, {}, {}, {}", dims_.size(), dims_.From(0),
               expressions_.size(), expressions_.From(0), valid.size(), numbers_.AddAll(valid),
               tensors, layouts_.size(), layouts_.From(0), blocks, alignment_);
    std::string text(kResolver);
    text += Format(
        "#define {0}_RANGE_COUNT {1}\n#define {0}_WORK_WORDS {2}\n#define {0}_MAX_STORAGES {3}\n\n",
        macro_prefix, dims_.size(), expressions_.size() + 2 * blocks, storages);
    for (const Table* table :
         {&dims_, &expressions_, &numbers_, &spans_, &placements_, &skipped_, &layouts_}) {
      text += table->Definition();
    }
    return text +
           Format(
               "static inline const memopt_ranges* {}_ranges(void) {{\n"
               "  static const memopt_ranges ranges = {{\n    {}}};\n  return &ranges;\n}}\n",
               prefix_, fields);
  }

 private:
  Table NewTable(std::string type, std::string_view name) const {
    return {std::move(type), Format("{}_ranged_{}", prefix_, name)};
  }

  // The plan stores no shapes but at its `dims`, so they are inferred again.
  std::string AddTensors() {
    Numbers sizes;
    Numbers starts = {0};
    Numbers extents;
    for (const ValueId value : model_.values().ids()) {
      for (const Expr& dim : shapes_[value].dims.value_or(Dims())) {
        extents.push_back(dim.HasOnlySymbolsBelow(shapes_.ranged.symbols()) ? table_.Add(dim) : -1);
      }
      if (!shapes_[value].dims) extents.push_back(-1);
      starts.push_back(std::ssize(extents));
    }
    for (const int64_t row : rows_) sizes.push_back(row >= 0 ? ranges_.sizes[row] : -1);
    starts.resize(sizes.size() + 1, starts.back());
    std::string fields = std::to_string(sizes.size());
    for (const Numbers* list : {&sizes, &starts, &extents}) fields += ", " + numbers_.AddAll(*list);
    return fields;
  }

  void AddLayout(const RangedLayout& layout) {
    Numbers when;
    Numbers below;
    for (const auto [dim, value] : layout.when) when.insert(when.end(), {dim, value});
    for (const auto [lower, upper] : layout.below) below.insert(below.end(), {lower, upper});
    const size_t first_span = spans_.size();
    for (const auto [block, start, end] : layout.spans)
      spans_.Add(Format("{{{}, {}, {}}}", block, start, end));
    const size_t first_tensor = placements_.size();
    for (const int64_t row : rows_) {
      placements_.Add(row >= 0 ? Placement(layout, layout.tensors[row])
                               : "{-1, 0, -1, MEMOPT_OWN, -1}");
    }
    Numbers skipped(model_[kMainScope].nodes.size());
    for (const int32_t node : layout.skipped_nodes) skipped[node] = 1;
    const std::string conditions = numbers_.AddAll(when);
    layouts_.Add(Format("{{{}, {}, {}, {}, {}, {}, {}, {}, {}}}", layout.when.size(), conditions,
                        layout.spans.size(), spans_.From(first_span), layout.below.size(),
                        numbers_.AddAll(below), layout.storages, placements_.From(first_tensor),
                        skipped_.AddAll(skipped)));
  }

  std::string Placement(const RangedLayout& layout, const RangedTensor& tensor) const {
    const bool is_alias = tensor.reuse != Reuse::kNone;
    return Format("{{{}, {}, {}, {}, {}}}", layout.spans[tensor.span].block, tensor.shift,
                  tensor.storage, Enumerator(is_alias ? NameOf(tensor.reuse) : "own"),
                  is_alias ? value_of_[tensor.of].index() : -1);
  }

  const Model& model_;
  int64_t alignment_;
  const Ranges& ranges_;
  std::string prefix_;
  Shapes shapes_;
  ExpressionTable table_;
  std::vector<ValueId> value_of_;
  std::vector<int64_t> rows_;  // For each row of the header, a position in the ranges, or -1.

  Table dims_ = NewTable("memopt_range", "dims");
  Table expressions_ = NewTable("memopt_expression", "expressions");
  Table numbers_ = NewTable("int32_t", "numbers");
  Table spans_ = NewTable("memopt_span", "spans");
  Table placements_ = NewTable("memopt_placement", "tensors");
  Table skipped_ = NewTable("uint8_t", "skipped");
  Table layouts_ = NewTable("memopt_layout", "layouts");
};

}  // namespace

std::string RangesSection(const Model& model, const Plan& plan, const PlanIndex& index,
                          const std::string& prefix, const std::string& macro_prefix) {
  return RangesWriter(model, plan, index, prefix).Write(macro_prefix);
}

}  // namespace onnx_memopt::c
