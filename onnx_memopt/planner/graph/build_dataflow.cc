#include "onnx_memopt/planner/graph/build_dataflow.h"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <ranges>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/ops/operator.h"
#include "onnx_memopt/model/ops/reuse.h"
#include "onnx_memopt/model/ops/views.h"
#include "onnx_memopt/model/shapes/declared.h"
#include "onnx_memopt/planner/graph/growing_state.h"

namespace onnx_memopt {
namespace {

uint64_t ShapeKey(const ValueShape& shape) {
  size_t key = static_cast<size_t>(shape.type);
  if (!shape.dims) return key;
  for (const Expr& dim : *shape.dims) {
    if (dim.IsNumber()) {
      boost::hash_combine(key, dim.Number());
    } else {
      boost::hash_combine(key, dim.ToString());
    }
  }
  return key;
}

// An operator of another domain, or of a later opset, may keep state or draw random numbers, so it
// is not folded.
bool IsKnownOpset(const Node& node) {
  const bool known_domain = node.domain.empty() || node.domain == kMicrosoftDomain ||
                            node.domain == kBlockedDomain || node.domain == "ai.onnx.ml";
  return known_domain && node.opset <= LastKnownOpset(node.domain);
}

class DataflowBuilder {
 public:
  DataflowBuilder(const Model& model, const Shapes& shapes, const DataflowOptions& options,
                  const std::vector<Expr>& symbols)
      : model_(model),
        general_shapes_(shapes),
        symbols_(symbols),
        special_shapes_(symbols.empty() ? Shapes() : Substituted(shapes, symbols)),
        shapes_(symbols.empty() ? shapes : special_shapes_),
        options_(options),
        target_(options.target),
        is_state_(model.values().size()),
        has_capacity_(model.values().size()),
        is_external_(model.values().size()),
        is_container_(model.values().size()),
        last_reader_(model.values().size()) {}

  SymbolicDataflow Build() && {
    result_.sizes = BufferSizes(model_, general_shapes_);
    for (std::optional<Expr>& size : result_.sizes) {
      if (size) size = Specialized(*size);
    }
    const std::vector<Growth> growths = FindGrowth(model_, general_shapes_, options_.state);
    for (const Growth& growth : growths) {
      for (const ValueId value : {growth.pair.current, growth.pair.next}) {
        result_.sizes[value] = growth.capacity;
        has_capacity_[value] = true;
      }
    }
    result_.view_starts.resize(model_.values().size());
    dataflow_.alignment = options_.alignment;
    if (target_ != nullptr) {
      for (const Memory& memory : target_->memories)
        dataflow_.alignment = std::max(dataflow_.alignment, memory.alignment);
    }
    dataflow_.tensors.resize(model_.values().size());
    dataflow_.operations.resize(model_.nodes().size());
    dataflow_.inputs.resize(model_.scopes().size());
    reads_.reserve(2 * model_.nodes().size());
    writes_.reserve(model_.values().size());
    MarkInterface();
    for (const ValueId id : model_.values().ids()) {
      if (!model_[id].producer) AddGivenValue(id);
    }
    for (const Scope& scope : model_.scopes()) dataflow_.file_order.push_back(scope.nodes);
    AddScope(kMainScope);
    for (const Growth& growth : growths) AllowGrowthInPlace(growth);
    for (const auto [first, second] : model_.shadowing()) Precede(first, second);
    if (model_.has_training_step()) SeparateTrainingStep();
    dataflow_.flow = FlowGraph(model_.nodes().size(), dataflow_.tensors.size(), reads_, writes_);
    if (target_ != nullptr && target_->cache) MarkUncached(model_, *target_, dataflow_);
    return std::move(result_);
  }

 private:
  // What a scope does that its owner must answer for.
  struct Effects {
    std::vector<ValueId> outer_reads;
    bool random = false;
  };

  Expr Specialized(const Expr& size) const {
    return symbols_.empty() ? size : Substitute(size, symbols_);
  }

  void MarkInterface() {
    for (const auto [current, next] : options_.state) {
      is_state_[current] = is_state_[next] = true;
      dataflow_.tensors[next].kept = true;
    }
    for (const ValueId value : options_.kept) dataflow_.tensors[value].kept = true;
    for (const ValueId input : model_[kMainScope].inputs) {
      if (options_.keep_inputs && !is_state_[input]) dataflow_.tensors[input].kept = true;
      is_external_[input] = options_.external_io && !is_state_[input];
    }
    for (const ValueId output : model_[kMainScope].outputs) {
      is_external_[output] = options_.external_io && !is_state_[output];
    }
    for (const ValueId value : options_.external) is_external_[value] = true;
  }

  void AllowGrowthInPlace(const Growth& growth) {
    if (growth.kind == GrowthKind::kCopy || !options_.reuse.Has(Reuse::kInplace) ||
        (target_ != nullptr && !target_->builtin_reuse))
      return;
    dataflow_.tensors[growth.pair.next].grows = true;
    dataflow_.tensors[growth.pair.next].overwritable = {growth.pair.current};
  }

  void AddGivenValue(ValueId id) {
    const Value& value = model_[id];
    const bool is_weight = value.origin == Origin::kInitializer && !value.updated;
    AddValue(id, is_weight ? Residence::kWeight : Residence::kArena);
    if (!is_weight) dataflow_.inputs[value.scope].push_back(id);
  }

  void AddValue(ValueId id, Residence residence) {
    Tensor& tensor = dataflow_.tensors[id];
    tensor.scope = model_[id].scope;
    tensor.producer = model_[id].producer;
    if (residence == Residence::kArena && is_external_[id]) residence = Residence::kExternal;
    if (residence == Residence::kArena && !result_.sizes[id]) {
      residence = shapes_.may_run[tensor.scope] ? Residence::kUnsized : Residence::kNeverRuns;
    }
    tensor.residence = residence;
    SetBytes(tensor, result_.sizes[id].value_or(0), model_[id].name);
    if (residence == Residence::kArena) tensor.shape_key = ShapeKey(shapes_[id]);
  }

  void SetBytes(Tensor& tensor, const Expr& size, std::string_view name) {
    const int64_t bytes = size.IsNumber() ? size.Number() : 1;
    if (bytes > kMaxTotalBytes - total_bytes_ - dataflow_.alignment) {
      Fail("{}: the model is too large: at {} its tensors together exceed 2^60 bytes",
           model_.name(), Quoted(name));
    }
    tensor.bytes = bytes;
    tensor.padded = AlignUp(bytes, options_.alignment);
    total_bytes_ += AlignUp(bytes, dataflow_.alignment);
  }

  Effects AddScope(ScopeId scope) {
    Effects effects;
    NodeId last_random;
    for (const NodeId node : model_[scope].nodes) {
      if (!AddNode(node, effects.outer_reads)) continue;
      if (last_random) Precede(last_random, node);
      last_random = node;
      effects.random = true;
    }
    for (const ValueId output : model_[scope].outputs) {
      if (model_[output].scope == scope) {
        dataflow_.tensors[output].kept = true;
      } else {
        effects.outer_reads.push_back(output);
      }
    }
    return effects;
  }

  // Returns whether the node draws random numbers.
  bool AddNode(NodeId id, std::vector<ValueId>& outer_reads) {
    const Node& node = model_[id];
    const Fusion& fusion = options_.fusion;
    if (!fusion.groups.empty() && (fusion.is_absorbed[id] || fusion.group_ended[id] >= 0))
      return AddFusedNode(id, outer_reads);
    const Aliasing aliasing = target_ != nullptr ? target_->AliasingOf(node) : AliasingOf(node);
    bool random = IsRandom(node, aliasing, general_shapes_) || !IsKnownOpset(node);
    std::vector<ValueId> captured;
    for (const ScopeId body : node.bodies) {
      const Effects effects = AddScope(body);
      captured.insert(captured.end(), effects.outer_reads.begin(), effects.outer_reads.end());
      random = random || effects.random;
    }
    dataflow_.operations[id] = {node.scope, node.Output(0), false, node.bodies};

    const size_t first_read = reads_.size();
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      if (static_cast<int64_t>(slot) == aliasing.unread_input) {
        PrecedeByProducer(node.inputs[slot], id);
      } else {
        AddRead(id, node.inputs[slot], outer_reads);
      }
    }
    for (const ValueId value : captured) AddRead(id, value, outer_reads);
    for (const ValueId value : node.captures) PrecedeByProducer(value, id);

    const Residence residence = ResidenceOfOutputs(node, random);
    if (aliasing.view == views::Always && node.Input(0) && node.Output(0) &&
        has_capacity_[node.inputs[0]] && !is_state_[node.outputs[0]]) {
      result_.sizes[node.outputs[0]] = result_.sizes[node.inputs[0]];
      has_capacity_[node.outputs[0]] = true;
    }
    for (const ValueId output : node.outputs) {
      if (!output) continue;
      AddValue(output, is_state_[output] && residence == Residence::kFolded ? Residence::kArena
                                                                            : residence);
      writes_.emplace_back(id, output);
      AddHolds(std::span(reads_).subspan(first_read), output, aliasing.holds_inputs);
    }
    if (target_ != nullptr) AddScratch({&id, 1});
    if (residence != Residence::kArena) return random;
    AddReuseChances(id, FindReuseChances(node, aliasing, shapes_, result_.sizes));
    dataflow_.operations[id].may_add_into = target_ == nullptr || target_->MayAddInto(node);
    if (target_ != nullptr) AddOverlap({&id, 1});
    // Both kinds ask of a runtime what this does: that a copy may find its source in place.
    const bool may_skip_copies =
        options_.reuse.Has(Reuse::kView) || options_.reuse.Has(Reuse::kConcat);
    if (target_ == nullptr && may_skip_copies && node.Is("If")) AddBranchResults(id);
    return random;
  }

  void AddOverlap(std::span<const NodeId> group) {
    const std::optional<Overlap> overlap = FindOverlap(model_, general_shapes_, *target_, group);
    if (!overlap || !options_.reuse.Has(Reuse::kInplace)) return;
    Tensor& output = dataflow_.tensors[model_[group.back()].Output(0)];
    // Without a head, nothing would keep the input from starting below the output.
    const int64_t head = AlignUp(std::max<int64_t>(overlap->distance, 1), dataflow_.alignment);
    if (!output.TakesBytes() || !dataflow_[overlap->operand].TakesBytes() || head >= output.bytes ||
        output.window_of || is_state_[model_[group.back()].Output(0)])
      return;
    output.overlaps = overlap->operand;
    output.head_bytes = head;
  }

  void AddBranchResults(NodeId id) {
    const Node& node = model_[id];
    BranchResults results{.outputs = {node.outputs.begin(), node.outputs.end()}};
    for (const ScopeId body : node.bodies) {
      if (model_[body].outputs.size() != node.outputs.size()) return;
      results.of_body.emplace_back(general_shapes_.may_run[body] ? model_[body].outputs
                                                                 : std::vector<ValueId>());
    }
    for (size_t slot = 0; slot < node.outputs.size(); ++slot) {
      const auto can_lie_there = [&](const std::vector<ValueId>& made) {
        return made.empty() || general_shapes_[made[slot]].bytes == 0 ||
               dataflow_[made[slot]].TakesBytes();
      };
      const ValueId output = node.outputs[slot];
      if (output && dataflow_[output].TakesBytes() && !is_state_[output] &&
          std::ranges::all_of(results.of_body, can_lie_there))
        results.placeable.push_back(slot);
    }
    if (!results.placeable.empty() && Recognize(node) != nullptr)
      dataflow_.operations[id].results = std::make_shared<BranchResults>(std::move(results));
  }

  // Keeps those that the options allow, that are aligned, and that concern tensors in the arena.
  void AddReuseChances(NodeId id, ReuseChances chances) {
    const Node& node = model_[id];
    const auto takes_bytes = [&](ValueId value) { return value && dataflow_[value].TakesBytes(); };
    const auto is_aligned = [&](const Expr& start) {
      return start.IsNumber() ? start.Number() % dataflow_.alignment == 0
                              : ExactQuotient(start, dataflow_.alignment).has_value();
    };
    const auto number = [](const Expr& start) { return start.IsNumber() ? start.Number() : 0; };
    const bool may_view = options_.reuse.Has(Reuse::kView) && takes_bytes(node.Input(0));
    for (size_t slot = 0; may_view && slot < chances.view_starts.size(); ++slot) {
      const std::optional<Expr>& start = chances.view_starts[slot];
      const ValueId view = node.Output(slot);
      if (!start || !takes_bytes(view) || !is_aligned(*start)) continue;
      dataflow_.tensors[view].window_of = node.Input(0);
      dataflow_.tensors[view].window_shift = number(*start);
      result_.view_starts[view] = *start;
    }
    if (!takes_bytes(node.Output(0))) return;
    if (options_.reuse.Has(Reuse::kInplace)) {
      auto& kept = dataflow_.tensors[node.Output(0)].overwritable;
      std::ranges::copy(
          chances.overwritable | std::views::filter(takes_bytes) | std::views::take(kept.size()),
          kept.begin());
    }
    Operation& operation = dataflow_.operations[id];
    operation.is_plain_sum = options_.reuse.Has(Reuse::kAddto) && chances.is_plain_sum &&
                             std::ranges::all_of(node.inputs, takes_bytes);
    if (!options_.reuse.Has(Reuse::kConcat) || chances.part_starts.empty()) return;
    for (const Expr& start : chances.part_starts) {
      const ValueId operand = node.inputs[operation.parts.size()];
      operation.parts.push_back(
          {operand, number(start), dataflow_[operand].bytes, is_aligned(start)});
    }
    result_.part_starts[id] = std::move(chances.part_starts);
  }

  // Returns whether the node may keep state, as an unknown operator may.
  bool AddFusedNode(NodeId id, std::vector<ValueId>& outer_reads) {
    const Node& node = model_[id];
    const bool absorbed = options_.fusion.is_absorbed[id];
    dataflow_.operations[id] = {
        .scope = node.scope, .first_output = node.Output(0), .may_add_into = false};
    for (const ValueId input : node.inputs) PrecedeByProducer(input, id);
    for (const ValueId output : node.outputs) {
      if (!output) continue;
      AddValue(output, absorbed ? Residence::kFused : Residence::kArena);
      writes_.emplace_back(id, output);
    }
    if (absorbed) return false;
    const std::span<const NodeId> group = options_.fusion.groups[options_.fusion.group_ended[id]];
    const size_t first_read = reads_.size();
    bool unknown = false;
    for (const NodeId member : group) {
      unknown = unknown || !IsKnownOpset(model_[member]);
      for (const ValueId input : model_[member].inputs) {
        if (input && std::ranges::count(group, model_[input].producer) == 0)
          AddRead(id, input, outer_reads);
      }
    }
    Tensor& output = dataflow_.tensors[node.Output(0)];
    size_t found = 0;
    for (const auto& [reader, operand] : std::span(reads_).subspan(first_read)) {
      if (options_.reuse.Has(Reuse::kInplace) && found < output.overwritable.size() &&
          output.TakesBytes() && dataflow_[operand].TakesBytes() &&
          result_.sizes[operand] == result_.sizes[node.Output(0)] &&
          GroupMayOverwrite(model_, shapes_, *target_, group, operand)) {
        output.overwritable[found++] = operand;
      }
    }
    AddOverlap(group);
    AddScratch(group);
    return unknown;
  }

  void AddScratch(std::span<const NodeId> group) {
    const NodeId id = group.back();
    const auto is_computed = [&](ValueId output) {
      return output && !dataflow_[output].IsConstant();
    };
    if (!shapes_.may_run[model_[id].scope] || std::ranges::none_of(model_[id].outputs, is_computed))
      return;
    Tensor scratch{.scope = model_[id].scope, .producer = id, .residence = Residence::kArena};
    Expr bytes;
    for (const NodeId member : group) {
      const std::optional<Expr> needed = target_->ScratchOf(model_, member, general_shapes_);
      if (!needed) scratch.residence = Residence::kUnsized;
      bytes = bytes + needed.value_or(0);
    }
    if (bytes == 0 && scratch.residence == Residence::kArena) return;
    result_.sizes.emplace_back(Specialized(bytes));
    SetBytes(scratch, *result_.sizes.back(), "the scratch of " + model_.Describe(id));
    scratch.shape_key = scratch.bytes;
    dataflow_.operations[id].scratch = dataflow_.tensors.Add(scratch);
    writes_.emplace_back(id, dataflow_[id].scratch);
  }

  Residence ResidenceOfOutputs(const Node& node, bool random) const {
    if (node.Is("Constant")) return Residence::kWeight;
    const bool folds = !options_.constants_in_arena && !random && node.bodies.empty() &&
                       std::ranges::all_of(node.inputs, [&](ValueId input) {
                         return !input || dataflow_[input].IsConstant();
                       });
    return folds ? Residence::kFolded : Residence::kArena;
  }

  void AddRead(NodeId node, ValueId value, std::vector<ValueId>& outer_reads) {
    if (!value || std::exchange(last_reader_[value], node) == node) return;
    reads_.emplace_back(node, value);
    if (model_[value].scope != model_[node].scope) outer_reads.push_back(value);
  }

  // Whatever has no bytes of its own and is made from a container may point where that does.
  void AddHolds(std::span<const std::pair<NodeId, ValueId>> reads, ValueId output, bool holds_all) {
    if (shapes_[output].type != ElementType::kUndefined && !holds_all) return;
    const bool has_bodies = !model_[model_[output].producer].bodies.empty();
    for (const auto& [node, value] : reads) {
      if (!holds_all && !has_bodies && !is_container_[value]) continue;
      dataflow_.holds.emplace_back(value, output);
      is_container_[output] = true;
    }
  }

  void Precede(NodeId first, NodeId second) {
    if (model_[first].index < model_[second].index)
      dataflow_.precedences.emplace_back(first, second);
  }

  void PrecedeByProducer(ValueId value, NodeId node) {
    if (value && model_[value].producer && model_[value].scope == model_[node].scope) {
      Precede(model_[value].producer, node);
    }
  }

  // The inference graph runs first, and may run alone: it must leave the weights as they are.
  void SeparateTrainingStep() {
    if (model_.inference_nodes() == 0) return;
    const std::vector<NodeId>& nodes = model_[kMainScope].nodes;
    const NodeId last = nodes[model_.inference_nodes() - 1];
    for (const NodeId node : nodes) {
      Precede(node, last);
      Precede(last, node);
    }
    for (const StatePair& update : model_.training_updates()) {
      dataflow_.tensors[update.current].held_past = last;
    }
  }

  const Model& model_;
  const Shapes& general_shapes_;
  const std::vector<Expr>& symbols_;
  Shapes special_shapes_;
  const Shapes& shapes_;
  const DataflowOptions& options_;
  const Target* target_;
  IdVector<ValueId, char> is_state_;
  IdVector<ValueId, char> has_capacity_;  // A state that grows, or a view of one.
  IdVector<ValueId, char> is_external_;
  IdVector<ValueId, char> is_container_;
  IdVector<ValueId, NodeId> last_reader_;
  FlowGraph::Edges reads_;
  FlowGraph::Edges writes_;
  int64_t total_bytes_ = 0;
  SymbolicDataflow result_;
  Dataflow& dataflow_ = result_.dataflow;
};

}  // namespace

Fusion FuseForTarget(const Model& model, const Shapes& shapes, const DataflowOptions& options,
                     std::vector<ValueId> pinned) {
  if (options.target == nullptr || options.target->chains.empty()) return {};
  pinned.insert(pinned.end(), options.kept.begin(), options.kept.end());
  return FindFusion(model, shapes, *options.target, pinned);
}

SymbolicDataflow BuildSymbolicDataflow(const Model& model, const Shapes& shapes,
                                       const DataflowOptions& options,
                                       const std::vector<Expr>& symbols) {
  return DataflowBuilder(model, shapes, options, symbols).Build();
}

}  // namespace onnx_memopt
