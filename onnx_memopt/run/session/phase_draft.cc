#include "onnx_memopt/run/session/phase_draft.h"

#include <onnx/onnx_pb.h>

#include <boost/unordered/unordered_flat_map.hpp>
#include <numeric>
#include <ranges>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/ops/reuse.h"
#include "onnx_memopt/model/shapes/contents.h"
#include "onnx_memopt/ort/stock/kernel_table.h"
#include "onnx_memopt/run/session/kernel_use.h"

namespace onnx_memopt::session {
namespace {

using parts::NetTensor;
using parts::Role;
using parts::TensorId;
using runtime::ValueRef;

int64_t FootprintOf(const NetTensor& tensor) {
  return runtime::Pool::Footprint(BytesOf(tensor.type, tensor.Elements()));
}

bool HasBytes(const ValueRef& value) {
  return value.kind() == ValueKind::kTensor && BitsOf(value.type()) > 0;
}

std::string_view TextOf(const ValueRef& value) {
  return {reinterpret_cast<const char*>(value.bytes().data()), value.bytes().size()};
}

bool MayDecideSize(const ValueRef& value) {
  return HasBytes(value) &&
         runtime::ElementCount(value.shape()) <= MaxKnownElements(value.type(), /*weight=*/true);
}

// Whether `plain` has the axes in which the bytes of `blocked` really lie.
bool SpellsOutBlocks(const NetTensor& plain, const NetTensor& blocked) {
  const int64_t block = blocked.block_channels;
  const Extents& dims = blocked.dims;
  return block > 0 && plain.dims == Extents{dims[0], dims[1] / block, dims[2], dims[3], block};
}

// The longest string of a tensor, and all their lengths together.
std::pair<int64_t, int64_t> StringLengths(const ValueRef& value) {
  std::pair<int64_t, int64_t> lengths;
  if (value.type() != ElementType::kString) return lengths;
  for (const runtime::Array& array : value.ToDatum()) {
    for (const std::string& text : array.strings)
      lengths = {std::max(lengths.first, std::ssize(text)), lengths.second + std::ssize(text)};
  }
  return lengths;
}

}  // namespace

class PhaseDrafter::Builder {
 public:
  Builder(PhaseDrafter& drafter, ScopeId scope, const Values& values, Growth growth = {})
      : drafter_(drafter),
        model_(drafter.model_),
        shapes_(drafter.sweep_.so_far()),
        scope_(scope),
        values_(values),
        growth_(std::move(growth)),
        net_(draft_.work.net) {
    drafter.sweep_.ForgetCauses();
    draft_.most_slack = growth_.most;
    if (growth_.most > 0) grown_ = drafter.sweep_.NewSymbol({0, growth_.most});
    draft_.work.threads = drafter.settings_.threads;
    draft_.work.footprint_of = FootprintOf;
    draft_.work.scratch_of = [&settings = drafter.settings_](const parts::Net& net,
                                                             const rewrite::Op& op) {
      return ScratchOf(net, op, settings).bytes;
    };
    net_.is_run_as_it_is = true;
    net_.alignment = 1;
    // The first operation stands for what exists already. It is filled in at the end.
    draft_.order.push_back(
        draft_.work.Add({.type = "", .pinned = true}, {parts::Detail::Kind::kGiven}));
  }

  // Returns false, and adds nothing, unless the sizes of the node's outputs are known.
  bool Add(NodeId id) {
    const Node& node = model_[id];
    const Operator* entry = Recognize(node);
    if (entry == nullptr || !node.bodies.empty()) return false;
    if (!Sweep(id)) return false;
    const auto is_sized = [&](ValueId value) { return !value || IsSized(shapes_[value]); };
    if (!std::ranges::all_of(node.inputs, is_sized) || !std::ranges::all_of(node.outputs, is_sized))
      return false;
    for (const ValueId output : node.outputs) {
      if (output) made_.push_back(output);
      if (output) known_[output.index()] = {};
    }
    const auto is_known = [&](ValueId value) { return !value || IsKnown(shapes_[value]); };
    return std::ranges::all_of(node.outputs, is_known) || AddOp(node, *entry);
  }

  // Returns whether the values of some of the node's operands are now taken into account.
  bool LookAtValuesOf(NodeId id) {
    bool is_new = false;
    if (Recognize(model_[id]) == nullptr || !model_[id].bodies.empty()) return false;
    for (const ValueId input : model_[id].inputs) {
      if (input && values_[input] && MayDecideSize(values_[input]) &&
          (input != model_[id].inputs[0] || !DependsOnItsData(model_[id])))
        is_new |= std::exchange(drafter_.decides_size_[input], 1) == 0;
    }
    return is_new;
  }

  void AddLone(NodeId id) {
    const Node& node = model_[id];
    const bool has_limit = drafter_.settings_.pool->limit().has_value();
    if (has_limit && FindShapeRule(node).rule == nullptr) {
      Fail<CheckFailed>("{}: no limit can be kept, because it is not known what memory {} takes",
                        Printable(model_.path().string()), model_.Describe(id));
    }
    rewrite::Op op{.type = node.op_type, .node = &node, .pinned = true};
    std::vector<stock::Operand> operands;
    for (const ValueId input : OperandsOf(node)) {
      if (input) Assume(input);
      op.inputs.push_back(input ? TensorOf(input) : TensorId());
      const ValueRef* value = input ? &ValueOf(input) : nullptr;
      draft_.lone_types.push_back(input ? TypeOf(input, *value) : runtime::InputType());
      operands.push_back(input ? stock::Operand{value->type(), value->shape()} : stock::Operand());
    }
    for (const ValueId output : node.outputs) {
      op.outputs.push_back(output ? net_.tensors.Add({.source = output, .kept = true})
                                  : TensorId());
      if (output) draft_.stores.push_back({output, op.outputs.back()});
    }
    parts::Detail detail = DetailOf(op);
    detail.reads_rows = false;
    draft_.work.scratch_of = [](const parts::Net&, const rewrite::Op&) { return 0; };
    const parts::OpId added =
        draft_.order.emplace_back(draft_.work.Add(std::move(op), std::move(detail)));
    if (has_limit) {
      const bool is_swept = node.bodies.empty() && Sweep(id);
      draft_.string_bytes = StringBytes(node, is_swept);
      const std::optional<Extents> most = is_swept ? MostDims(node.Output(0)) : std::nullopt;
      std::vector<stock::Operand> outputs;
      if (most) outputs.push_back({shapes_[node.outputs[0]].type, {most->data(), most->size()}});
      net_.ops[added].scratch = stock::MostHeap({node, operands, outputs}) + draft_.string_bytes;
    }
    draft_.is_lone = true;
  }

  PhaseDraft Finish(size_t end) && {
    const Program& program = drafter_.program_;
    draft_.end = end;
    for (const ValueId value : made_) {
      if (!program.IsNeededFrom(value, end)) continue;
      const TensorId tensor = TensorOf(value);
      net_.tensors[tensor].kept = true;
      draft_.stores.push_back({value, tensor});
    }
    if (scope_ == kMainScope && !draft_.is_lone) FindOutputs();
    for (const auto& [value, tensor] : draft_.loads) {
      if (model_[value].scope != scope_ || program.IsNeededFrom(value, end) ||
          !values_[value].IsOnlyOwner())
        continue;
      net_.ops[draft_.order[0]].outputs.push_back(tensor);
      draft_.given_bytes += runtime::Pool::Footprint(std::ssize(values_[value].bytes()));
    }
    draft_.order = WithoutDeadOps(draft_.work, draft_.order);
    return std::move(draft_);
  }

 private:
  // With more of its data known, each run would be another shape.
  static bool DependsOnItsData(const Node& node) {
    return node.inputs.size() == 1
               ? !node.Is("ConstantOfShape") && !node.op_type.ends_with("Window")
               : !node.op_type.ends_with("Range") && !node.Is("MelWeightMatrix");
  }

  // Whether it is a number, plus a multiple of what the cache has grown by.
  bool IsLinear(const Expr& number) const {
    if (number.IsNumber()) return true;
    return growth_.most > 0 && number.HasOnlySymbolsBelow(1) &&
           number == number.Evaluate({0}) + grown_ * SlopeOf(number);
  }
  static int64_t SlopeOf(const Expr& linear) {
    return linear.IsNumber() ? 0 : linear.Evaluate({1}) - linear.Evaluate({0});
  }

  // A tensor that grows is never empty, and is largest at the end.
  bool IsSized(const ValueShape& shape) const {
    const auto is_sized = [&](const Expr& dim) {
      return dim.IsNumber() || (IsLinear(dim) && SlopeOf(dim) > 0 && dim.Evaluate({0}) > 0 &&
                                BitsOf(shape.type) >= 8);
    };
    return shape.dims && BitsOf(shape.type) > 0 && std::ranges::all_of(*shape.dims, is_sized);
  }

  bool IsKnown(const ValueShape& shape) const {
    return IsInteger(shape.type) && shape.elements && shape.IsExact() &&
           std::ranges::all_of(*shape.elements, [&](const Expr& one) { return IsLinear(one); });
  }

  Extents Longest(const std::vector<Expr>& numbers, TensorId of,
                  std::map<TensorId, std::vector<int64_t>>& slopes) const {
    Extents longest;
    const bool grows = !AllNumbers(numbers);
    for (const Expr& number : numbers) {
      longest.push_back(number.IsNumber() ? number.Number() : number.Evaluate({growth_.most}));
      if (grows) slopes[of].push_back(SlopeOf(number));
    }
    return longest;
  }

  bool Grows(const rewrite::Op& op) const {
    const auto grows = [&](TensorId id) {
      return draft_.dim_slopes.contains(id) || draft_.element_slopes.contains(id);
    };
    return std::ranges::any_of(op.inputs, grows) || std::ranges::any_of(op.outputs, grows);
  }

  // How a kernel is called with its weights depends on the sizes of its other operands.
  bool NeedsExactSizes(const rewrite::Op& op) const {
    const auto is_large_weight = [&](TensorId id) {
      return id && net_[id].role == Role::kWeight && net_[id].bytes > 0;
    };
    return op.node != nullptr &&
           (IsRecurrent(*op.node) || (std::ranges::any_of(op.inputs, is_large_weight) &&
                                      (op.rule != nullptr ? op.rule->arithmetic != nullptr
                                                          : !op.type.ends_with("Attention"))));
  }

  const ValueRef& ValueOf(ValueId value) const {
    const ValueRef& found = values_[value] ? values_[value] : drafter_.weights_[value];
    if (!found) Fail("{} is needed, but nothing has made it", Quoted(model_[value].name));
    return found;
  }

  bool Sweep(NodeId id) {
    for (const ValueId input : model_[id].inputs) {
      if (input) Assume(input);
    }
    try {
      drafter_.sweep_.SweepNode(id);
      return true;
    } catch (const Error&) {
      return false;  // Its kernel says why, as it would in any session.
    }
  }

  void Assume(ValueId id) {
    if (!known_.try_emplace(id.index()).second) return;
    if (!values_[id]) {
      ValueOf(id);
      if (std::exchange(drafter_.is_defined_[id], 1) == 0) drafter_.sweep_.DefineWeight(id);
      if (model_[id].overridable) draft_.premises.push_back({.value = id, .is_set = false});
      return;
    }
    const ValueRef& value = values_[id];
    Premise premise{id, true, value.kind(), value.type(), value.shape(), value.IsOnlyOwner()};
    ValueShape shape;
    if (value.kind() == ValueKind::kTensor)
      shape = {value.type(), Dims(value.shape().begin(), value.shape().end())};
    if (const auto axes = growth_.axes.find(id); axes != growth_.axes.end()) {
      premise.growing_axes = axes->second;
      for (size_t axis = 0; axis < premise.shape.size(); ++axis) {
        if ((axes->second >> axis & 1) == 0) continue;
        shape.dims.value()[axis] = premise.shape[axis] + grown_;
        premise.shape[axis] += growth_.most;
      }
    } else if (drafter_.decides_size_[id] != 0 && MayDecideSize(value)) {
      DecodeElements(premise.bytes.emplace(TextOf(value)), shape);
    }
    drafter_.is_defined_[id] = 0;
    drafter_.sweep_.Assume(id, std::move(shape));
    draft_.premises.push_back(std::move(premise));
  }

  // For a value that has been assumed or swept.
  TensorId TensorOf(ValueId id) {
    TensorId& known = known_.at(id.index());
    if (known) return known;
    const ValueShape& shape = shapes_[id];
    known = TensorId(net_.tensors.size());
    NetTensor tensor{.type = shape.type, .source = id, .literal = rewrite::LiteralOf(shape)};
    if (shape.dims) tensor.dims = Longest(*shape.dims, known, draft_.dim_slopes);
    if (const int32_t block = drafter_.program_.BlockOf(id); block > 0 && tensor.rank() == 4)
      tensor.block_channels = block;
    tensor.bytes = FootprintOf(tensor);
    if (values_[id]) {
      draft_.loads.push_back({id, known});
    } else if (const ValueRef& weight = drafter_.weights_[id]) {
      tensor.role = Role::kWeight;
      if (drafter_.weights_.StretchOf(id) == nullptr) tensor.bytes = 0;
      draft_.constants.emplace_back(known, weight);
    } else if (IsKnown(shape) && !is_making_) {
      tensor.role = Role::kShape;
      tensor.literal = Longest(shape.elements.value(), known, draft_.element_slopes);
    }
    return net_.tensors.Add(std::move(tensor));
  }

  bool IsTable(TensorId id) const {
    return id && net_[id].role == Role::kWeight &&
           drafter_.weights_.MayBeReadByRows(net_[id].source);
  }

  TensorId NewTensor(ElementType type, Extents dims) {
    NetTensor tensor{.dims = std::move(dims), .type = type};
    tensor.bytes = FootprintOf(tensor);
    return net_.tensors.Add(std::move(tensor));
  }

  // For a fused kernel that looks up rows: it gets a table of just those rows, in their order.
  void ReadRowsFirst(rewrite::Op& op, size_t indices_slot, std::span<const size_t> table_slots) {
    const TensorId indices = op.inputs[indices_slot];
    const int64_t count = net_[indices].Elements();
    if (count == 0 || count >= net_[op.inputs[table_slots[0]]].dims[0]) return;
    for (const size_t slot : table_slots) {
      const TensorId table = op.Input(slot);
      if (!table) continue;
      Extents dims = net_[table].dims;
      dims[0] = count;
      op.inputs[slot] = NewTensor(net_[table].type, std::move(dims));
      draft_.order.push_back(draft_.work.Add({.type = "Gather",
                                              .inputs = {table, indices},
                                              .outputs = {op.inputs[slot]},
                                              .pinned = true},
                                             {.needs_whole_weights = true, .reads_rows = true}));
    }
    NetTensor& positions =
        net_.tensors[op.inputs[indices_slot] = NewTensor(net_[indices].type, net_[indices].dims)];
    positions.role = Role::kShape;
    positions.literal.emplace(count);
    std::iota(positions.literal->begin(), positions.literal->end(), 0);
    op.rule = nullptr;
  }

  void ReadRowsOfFusedLookup(rewrite::Op& op) {
    // Its scales and zero points have a row for each row of codes, however short.
    const auto is_mapped = [&](size_t slot) {
      return !op.Input(slot) ||
             (net_[op.inputs[slot]].role == Role::kWeight &&
              BitsOf(net_[op.inputs[slot]].type) >= 8 &&
              net_[op.inputs[slot]].dims[0] == net_[op.inputs[0]].dims[0] &&
              drafter_.weights_.StretchOf(net_[op.inputs[slot]].source) != nullptr);
    };
    if (op.type == "EmbedLayerNormalization" && IsTable(op.Input(2)))
      ReadRowsFirst(op, 0, std::array<size_t, 1>{2});
    if (op.type == "GatherBlockQuantized" && IsTable(op.Input(0)) &&
        net_[op.inputs[0]].rank() == 2 && op.Int("gather_axis", 0) == 0 &&
        op.Int("quantize_axis", 1) == 1 && is_mapped(2) && is_mapped(3))
      ReadRowsFirst(op, 1, std::array<size_t, 3>{0, 2, 3});
  }

  parts::Detail DetailOf(const rewrite::Op& op) const {
    parts::Detail detail;
    detail.reads_rows = op.node->Is("Gather") && op.Int("axis", 0) == 0 && IsTable(op.inputs[0]);
    const bool routes = IsRouted(net_, op, drafter_.settings_);
    const bool holds = HoldsWeights(*op.node) && !routes;
    detail.needs_whole_weights = detail.reads_rows || holds;
    int64_t held = 0;
    for (const TensorId input : op.inputs) {
      if (!input || net_[input].role != Role::kWeight) continue;
      if (holds) held += net_[input].bytes;
      if (const auto experts = drafter_.weights_.ExpertsOf(net_[input].source);
          routes && !experts.empty())
        detail.unread_bytes +=
            net_[input].bytes -
            op.Int("k", 1) * runtime::Pool::Footprint(std::ssize(experts[0]->bytes));
    }
    if (held > 0)
      detail.packing_bytes = stock::PackingBytes(
          *op.node, op.Input(0) ? net_[op.inputs[0]].type : ElementType::kUndefined, held);
    return detail;
  }

  bool AddOp(const Node& node, const Operator& entry) {
    rewrite::Op op{.type = node.op_type, .node = &node};
    op.pinned = IsRandom(node, entry.aliasing, shapes_);
    for (const std::span<const ValueId> values : {node.inputs, node.outputs}) {
      for (const ValueId value : values) {
        if (!value) continue;
        const ValueShape& shape = shapes_[value];
        drafter_.sizes_[value] = shape.IsExact() ? std::optional<Expr>(shape.bytes)
                                                 : shape.ElementCount() * BytesOf(shape.type, 1);
      }
    }
    const ReuseChances chances = FindReuseChances(node, entry.aliasing, shapes_, drafter_.sizes_);
    is_making_ = true;
    for (const ValueId output : node.outputs)
      op.outputs.push_back(output ? TensorOf(output) : TensorId());
    is_making_ = false;
    while (!op.outputs.back()) op.outputs.pop_back();
    op.is_view = op.outputs.size() == 1 && !chances.view_starts.empty() &&
                 chances.view_starts[0] == Expr(0) &&
                 drafter_.sizes_[node.inputs[0]] == drafter_.sizes_[node.outputs[0]];
    for (const ValueId input : node.inputs.first(op.is_view ? 1 : node.inputs.size())) {
      if (op.inputs.size() < 8 && std::ranges::count(chances.overwritable, input) > 0 &&
          !op.is_view)
        op.overwrites |= 1 << op.inputs.size();
      op.inputs.push_back(input ? TensorOf(input) : TensorId());
    }
    const auto is_plain = [&](TensorId id) {
      // A Resize may have empty operands in place of omitted ones.
      return !id || net_[id].Elements() > 0 || (id != op.Input(0) && op.type == "Resize");
    };
    if (node.domain.empty()) net_.opset = node.opset;
    if (!op.pinned && op.Input(0) && op.outputs[0] && net_[op.outputs[0]].Elements() > 0 &&
        (!node.domain.empty() || node.opset >= rewrite::kFirstSlicedOpset) &&
        std::ranges::all_of(op.inputs, is_plain))
      op.rule = rewrite::RuleFor(op.is_view ? Slicing::kReshape : entry.slicing);
    if (op.is_view) {
      const NetTensor& input = net_[op.inputs[0]];
      const NetTensor& output = net_[op.outputs[0]];
      if (op.rule != nullptr && (SpellsOutBlocks(input, output) || SpellsOutBlocks(output, input)))
        op.rule = rewrite::RuleFor(Slicing::kReorder);
      op.type = "Reshape";
      op.node = nullptr;
      // A streamed weight is copied, since nothing would release the pages behind its view.
      op.is_view = input.role != Role::kWeight || input.bytes == 0;
    }
    const bool grows = growth_.most > 0 && Grows(op);
    if (grows && NeedsExactSizes(op)) return false;
    if (grows) op.rule = nullptr;
    if (node.domain == kMicrosoftDomain) ReadRowsOfFusedLookup(op);
    parts::Detail detail = op.node != nullptr ? DetailOf(op) : parts::Detail();
    detail.grows = grows;
    draft_.order.push_back(draft_.work.Add(std::move(op), std::move(detail)));
    return true;
  }

  // An output is written where the caller will find it, and so not over an input.
  void FindOutputs() {
    std::map<TensorId, parts::OpId> maker_of;
    for (const parts::OpId id : draft_.order) {
      for (const TensorId output : net_[id].outputs) maker_of[output] = id;
    }
    for (const PhaseDraft::Link& store : draft_.stores) {
      const auto& state = drafter_.settings_.state;
      if (std::ranges::count(model_[kMainScope].outputs, store.value) == 0 ||
          std::ranges::count(state | std::views::values, model_[store.value].name) > 0)
        continue;
      TensorId root = store.tensor;
      while (maker_of.contains(root) && net_[maker_of[root]].is_view)
        root = net_[maker_of[root]].inputs[0];
      if (!maker_of.contains(root) || !draft_.output_of.emplace(root, store).second) continue;
      net_.ops[maker_of[root]].overwrites = 0;
      draft_.output_bytes += net_[root].bytes;
    }
  }

  runtime::InputType TypeOf(ValueId id, const ValueRef& value) const {
    runtime::InputType type{.element = value.type(),
                            .in_sequence = value.kind() == ValueKind::kSequence};
    if (value.kind() == ValueKind::kTensor) type.rank = static_cast<int>(value.shape().size());
    const NodeId maker = model_[id].producer;
    type.in_optional = value.kind() == ValueKind::kOptional ||
                       ReadDeclared(model_[id].declared).kind == ValueKind::kOptional ||
                       (maker && model_[maker].Is("Optional"));
    // An empty one has no type of its own. Without a declared one, any will do.
    if (value.kind() == ValueKind::kOptional && model_[id].declared == nullptr)
      type.element = ElementType::kFloat;
    return type;
  }

  std::optional<Extents> MostDims(ValueId value) const {
    if (!value || !shapes_[value].dims || BitsOf(shapes_[value].type) == 0) return std::nullopt;
    Extents dims;
    for (const Expr& dim : *shapes_[value].dims) {
      const std::optional<int64_t> most = dim.UpperBound();
      if (!most) return std::nullopt;
      dims.push_back(*most);
    }
    return dims;
  }

  // Strings live on the heap, where no allocator sees them.
  int64_t StringBytes(const Node& node, bool is_swept) {
    constexpr int64_t kBytesPerString = 64;
    int64_t longest = 0;
    int64_t pieces = 1;
    bool has_strings = false;
    for (const ValueId input : OperandsOf(node)) {
      if (!input) continue;
      const auto [most, all] = StringLengths(ValueOf(input));
      has_strings |= ValueOf(input).type() == ElementType::kString;
      longest += most;
      pieces += runtime::ElementCount(ValueOf(input).shape()) * (most + 2);
    }
    for (const onnx::AttributeProto& attribute : node.proto->attribute()) {
      for (const std::string& text : attribute.strings())
        longest = std::max(longest, std::ssize(text));
      longest = std::max(longest, std::ssize(attribute.s()));
    }
    int64_t count = 0;
    for (const ValueId output : node.outputs) {
      const ValueShape* shape = output && is_swept ? &shapes_[output] : nullptr;
      if (shape != nullptr && shape->type != ElementType::kUndefined
              ? shape->type != ElementType::kString
              : !has_strings)
        continue;
      count += shape != nullptr && shape->IsExact() ? shape->ElementCount().Number() : pieces;
    }
    return CheckedMul(count, kBytesPerString + 2 * longest);
  }

  PhaseDrafter& drafter_;
  const Model& model_;
  const Shapes& shapes_;
  ScopeId scope_;
  const Values& values_;
  Growth growth_;
  Expr grown_;  // By how much the cache is longer than in these values. It is the first symbol.
  PhaseDraft draft_;
  parts::Net& net_;
  boost::unordered_flat_map<int32_t, TensorId> known_;
  std::vector<ValueId> made_;
  bool is_making_ = false;  // A kernel will write the tensors that are being added.
};

PhaseDrafter::PhaseDrafter(const Model& model, const Program& program, const Weights& weights,
                           const Settings& settings)
    : model_(model),
      program_(program),
      weights_(weights),
      settings_(settings),
      sweep_(model, {}, FindShapeRule),
      decides_size_(model.values().size()),
      is_defined_(model.values().size()),
      sizes_(model.values().size()) {}

PhaseDraft PhaseDrafter::Draft(ScopeId scope, size_t position, const Values& values) {
  const std::vector<NodeId>& order = program_.OrderOf(scope);
  Builder builder(*this, scope, values);
  size_t end = position;
  while (end < order.size() && builder.Add(order[end])) ++end;
  if (end > position) return std::move(builder).Finish(end);
  if (builder.LookAtValuesOf(order[position])) return Draft(scope, position, values);
  builder.AddLone(order[position]);
  return std::move(builder).Finish(position + 1);
}

std::optional<PhaseDraft> PhaseDrafter::DraftGrowing(ScopeId scope, size_t position, size_t end,
                                                     const Values& values, const Growth& growth) {
  Builder builder(*this, scope, values, growth);
  for (; position < end; ++position) {
    if (!builder.Add(program_.OrderOf(scope)[position])) return std::nullopt;
  }
  return std::move(builder).Finish(end);
}

}  // namespace onnx_memopt::session
