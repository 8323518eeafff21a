#include "onnx_memopt/shrink/build_net.h"

#include <onnx/onnx_pb.h>

#include <cmath>
#include <map>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/model/io/external_data.h"
#include "onnx_memopt/model/ops/operator.h"
#include "onnx_memopt/model/shapes/elements.h"
#include "onnx_memopt/planner/search/named_values.h"
#include "onnx_memopt/shrink/estimator.h"
#include "onnx_memopt/shrink/slice_maps.h"
#include "onnx_memopt/shrink/weight_parts.h"

namespace onnx_memopt::rewrite {
namespace {

ReuseSet ReuseOfNewNodes(const PlannerOptions& options) {
  ReuseSet reuse = options.reuse;
  if (options.target == nullptr) return reuse;
  const Target& target = *options.target;
  if (target.AliasingOf({.op_type = "Slice"}).view == nullptr) reuse.Remove(Reuse::kView);
  if (target.AliasingOf({.op_type = "Add"}).inplace_inputs == 0) reuse.Remove(Reuse::kInplace);
  if (!target.AliasingOf({.op_type = "Concat"}).joins_inputs) reuse.Remove(Reuse::kConcat);
  return reuse;
}

class NetBuilder {
 public:
  NetBuilder(const Model& model, const PlannerResult& planned, const PlannerOptions& options,
             Net& net)
      : model_(model),
        planned_(planned),
        dataflow_(planned.dataflow),
        options_(options),
        net_(net),
        certain_(CertainShapes(model, planned.shapes)) {}

  std::vector<OpOrder> Build() {
    net_.alignment = dataflow_.alignment;
    net_.for_stock_runtime = options_.target != nullptr && options_.target->is_onnxruntime;
    net_.reuse = ReuseOfNewNodes(options_);
    net_.open_dims = OpenDims(model_, options_.assumptions, planned_.shapes);
    for (const auto used :
         {std::span<const ValueId>(certain_.constants_used), net_.open_dims.constants_used()}) {
      for (const ValueId weight : used) {
        if (model_[weight].overridable) net_.assumed_defaults.insert(weight);
      }
    }
    for (const onnx::OperatorSetIdProto& opset : model_.proto().opset_import()) {
      if (CanonicalDomain(opset.domain()).empty()) net_.opset = opset.version();
    }
    for (const ValueId value : model_.values().ids()) AddTensor(value);
    if (options_.target != nullptr) TakeTarget(*options_.target);
    OpOrder schedule;
    for (const NodeId node : model_[kMainScope].nodes) {
      const OpId op = AddOp(node);
      if (RoleOfOutputs(net_[op]) == Role::kActivation) schedule.push_back(op);
    }
    std::vector<Chain> chains = InChains(schedule);
    std::vector<OpOrder> orders = {InTurn(chains)};
    net_.stock_peak = Estimator(net_, true).Estimate(InDepthFirstOrder(net_, orders[0])).Peak();
    IdVector<NodeId, size_t> place_in_file(model_.nodes().size());
    for (size_t i = 0; const NodeId node : dataflow_.file_order[kMainScope])
      place_in_file[node] = i++;
    std::ranges::sort(
        chains, {}, [&](const Chain& chain) { return place_in_file[model_.IdOf(*chain.centre)]; });
    if (OpOrder in_file = InTurn(chains); in_file != orders[0])
      orders.push_back(std::move(in_file));
    return orders;
  }

 private:
  // Operations that stay together: most are alone.
  struct Chain {
    const Node* centre = nullptr;
    OpOrder ops;
  };

  static OpOrder InTurn(const std::vector<Chain>& chains) {
    OpOrder schedule;
    for (const Chain& chain : chains)
      schedule.insert(schedule.end(), chain.ops.begin(), chain.ops.end());
    return schedule;
  }

  void AddTensor(ValueId value) {
    const ValueShape& shape = certain_[value];
    const Tensor& planned = dataflow_[value];
    NetTensor tensor{.bytes = planned.TakesBytes() ? planned.padded : 0,
                     .type = shape.type,
                     .source = value,
                     .original = true,
                     .exact = shape.IsExact() && BitsOf(shape.type) > 0,
                     .kept = planned.kept,
                     .chained = planned.residence == Residence::kFused,
                     .fused = planned.residence == Residence::kFused};
    if (tensor.exact) {
      for (const Expr& dim : *shape.dims) tensor.dims.push_back(dim.Number());
    }
    if (!model_[value].overridable) tensor.literal = LiteralOf(shape);
    if (planned.residence == Residence::kWeight) {
      tensor.role = Role::kWeight;
      tensor.divisible = !model_[value].overridable && model_[value].sparse == nullptr &&
                         !tensor.kept && BitsOf(tensor.type) >= 8;
      tensor.absent = IsAbsent(value);
    }
    net_.tensors.Add(std::move(tensor));
  }

  void TakeTarget(const Target& target) {
    for (const Pin& pin : ResolvePins(model_, target, options_.pins)) {
      net_.tensors[TensorOf(pin.value)].named = true;
    }
    // A target's formulas read the shapes of the node's values, so those take the tile's for a
    // moment.
    net_.scratch_of = [&model = model_, &net = net_, &target,
                       shapes = std::make_shared<Shapes>(planned_.shapes)](const Op& tile) {
      const auto lend = [&](std::span<const ValueId> values, const Few<TensorId>& parts) {
        for (size_t slot = 0; slot < std::min(values.size(), parts.size()); ++slot) {
          if (!values[slot] || !parts[slot]) continue;
          const NetTensor& part = net[parts[slot]];
          shapes->values[values[slot]] = {part.type, Dims(part.dims.begin(), part.dims.end()),
                                          BytesOf(part.type, part.Elements())};
        }
      };
      lend(tile.node->inputs, tile.inputs);
      lend(tile.node->outputs, tile.outputs);
      const NodeId node(tile.node - model.nodes().data());
      return AlignUp(target.ScratchOf(model, node, *shapes).value_or(0).Number(), net.alignment);
    };
  }

  bool IsAbsent(ValueId weight) {
    const onnx::TensorProto* stored = StoredTensor(model_, weight);
    const auto data = stored != nullptr ? ExternalDataOf(*stored) : std::nullopt;
    if (!data) return false;
    const auto [file, is_new] = absent_files_.try_emplace(data->location);
    if (is_new) file->second = !std::filesystem::exists(model_.folder() / data->location);
    return file->second;
  }

  OpId AddOp(NodeId id) {
    const Node& node = model_[id];
    const Operator* entry = Recognize(node);
    Op op{.type = node.op_type, .node = &node};
    for (const ValueId input : node.inputs) op.inputs.push_back(TensorOf(input));
    for (const ValueId captured : node.captures) op.inputs.push_back(TensorOf(captured));
    for (const ValueId output : node.outputs) op.outputs.push_back(TensorOf(output));
    while (!op.outputs.empty() && !op.outputs.back()) op.outputs.pop_back();
    const bool is_unknown = entry == nullptr && !node.Is("Constant");
    op.pinned = !node.bodies.empty() || IsRandom(node, AliasingOf(node), planned_.shapes) ||
                !node.Output(0) || is_unknown ||
                (!node.domain.empty() && node.domain != kMicrosoftDomain);
    if (HasScalesPerAxis(op)) {
      NetTensor& real =
          net_.tensors[node.op_type == "QuantizeLinear" ? op.inputs[0] : op.outputs[0]];
      real.chained = real.scaled_per_axis = true;
    }
    if (!op.pinned && entry != nullptr && net_.opset >= kFirstSlicedOpset && HasPlainOperands(op)) {
      op.rule = RuleFor(entry->slicing);
    }
    TakeSharing(id, op);
    const Role role = RoleOfOutputs(op);
    for (const TensorId output : op.outputs) {
      if (!output || role == Role::kActivation) continue;
      NetTensor& tensor = net_.tensors[output];
      tensor.role = role;
      tensor.maker = OpId(net_.ops.size());
      tensor.bytes = 0;
      tensor.chained = tensor.fused = false;
    }
    return net_.ops.Add(std::move(op));
  }

  // ONNX Runtime fuses a node between a DequantizeLinear and a QuantizeLinear into a kernel that
  // then rejects more than one scale for an activation. A rewrite must not form such a pattern.
  bool HasScalesPerAxis(const Op& op) const {
    if (op.type != "QuantizeLinear" && op.type != "DequantizeLinear") return false;
    return op.Input(0) && op.Input(1) && op.node->Output(0) && !net_[op.inputs[0]].IsConstant() &&
           (!net_[op.inputs[1]].exact || net_[op.inputs[1]].Elements() > 1);
  }

  bool HasPlainOperands(const Op& op) const {
    const auto is_plain = [&](TensorId id) {
      // A Resize may have empty operands in place of omitted ones.
      return !id || (net_[id].exact && (net_[id].Elements() > 0 || op.type == "Resize"));
    };
    return op.Input(0) && std::ranges::all_of(op.inputs, is_plain) &&
           std::ranges::all_of(op.outputs, is_plain) && net_[op.outputs[0]].Elements() > 0;
  }

  void TakeSharing(NodeId id, Op& op) const {
    const Node& node = model_[id];
    if (!node.bodies.empty()) {
      const auto [begin, end] = planned_.schedule[id].steps;
      const auto live = planned_.live_bytes.begin();
      op.scratch = *std::max_element(live + begin, live + end) - live[begin];
    }
    if (!node.Output(0)) return;
    if (options_.target != nullptr && node.bodies.empty()) {
      const Expr scratch = options_.target->ScratchOf(model_, id, planned_.shapes).value_or(0);
      op.scratch = AlignUp(scratch.Number(), net_.alignment);
    }
    const Tensor& first = dataflow_[node.Output(0)];
    // The end of a fused chain overwrites what its start reads.
    if (first.overwritable[0] && op.Input(0) && net_[op.inputs[0]].fused) op.overwrites = 1;
    op.is_view = bool{first.window_of};
    op.lays_end_to_end = !dataflow_[id].parts.empty();
    for (size_t slot = 0; slot < std::min<size_t>(node.inputs.size(), 8); ++slot) {
      if (node.inputs[slot] && first.MayOverwrite(node.inputs[slot])) op.overwrites |= 1U << slot;
    }
  }

  Role RoleOfOutputs(const Op& op) const {
    if (op.pinned) return Role::kActivation;
    if (op.node->Is("Constant")) return Role::kWeight;
    if (op.node->Is("Shape") || op.node->Is("Size")) {
      return net_[op.inputs[0]].exact ? Role::kShape : Role::kActivation;
    }
    Role role = options_.constants_in_arena ? Role::kShape : Role::kFolded;
    for (const TensorId input : op.inputs) role = input ? std::min(role, net_[input].role) : role;
    const auto is_small = [&](TensorId id) {
      return !id || (net_[id].exact && net_[id].Elements() <= kMaxShapeElements);
    };
    return role != Role::kShape || std::ranges::all_of(op.outputs, is_small) ? role
                                                                             : Role::kActivation;
  }

  // Gives each reader of a DequantizeLinear one of its own, just before it, and puts each
  // QuantizeLinear just after what it reads. Such a chain can then be sliced as a whole.
  std::vector<Chain> InChains(const OpOrder& schedule) {
    IdVector<TensorId, Few<OpId>> readers(net_.tensors.size());
    for (const OpId op : schedule) {
      for (const TensorId input : net_[op].inputs) {
        if (input && (readers[input].empty() || readers[input].back() != op)) {
          readers[input].push_back(op);
        }
      }
    }
    const auto is_inner = [&](TensorId id) {
      return !net_[id].kept && !net_[id].named && !readers[id].empty() &&
             std::ranges::none_of(readers[id], [&](OpId op) { return net_[op].pinned; });
    };
    IdVector<OpId, char> placed(net_.ops.size());
    std::vector<Chain> chains;
    for (const OpId id : schedule) {
      if (placed[id]) continue;
      if (net_[id].type == "DequantizeLinear" && net_[id].rule != nullptr &&
          is_inner(net_[id].outputs[0])) {
        waiting_[net_[id].outputs[0]] = {id, false};
        continue;
      }
      OpOrder& together = chains.emplace_back(Chain{net_[id].node}).ops;
      const bool is_quantized = PlaceDequantizers(id, together);
      together.push_back(id);
      if (!is_quantized) continue;
      for (const OpId next : PathToQuantizer(id, readers, is_inner)) {
        net_.tensors[net_[next].inputs[0]].chained = true;
        together.push_back(next);
        placed[next] = true;
      }
    }
    return chains;
  }

  // The QuantizeLinear that ends the chain, with an activation before it if there is one.
  template <typename IsInner>
  Few<OpId> PathToQuantizer(OpId from, const IdVector<TensorId, Few<OpId>>& readers,
                            IsInner is_inner) const {
    Few<OpId> path;
    while (path.size() < 2 && net_[from].outputs.size() == 1) {
      const TensorId link = net_[from].outputs[0];
      if (!is_inner(link) || readers[link].size() != 1) break;
      from = readers[link][0];
      const Op& op = net_[from];
      const auto is_given = [&](TensorId id) { return !id || net_[id].IsConstant(); };
      if (!std::all_of(op.inputs.begin() + 1, op.inputs.end(), is_given)) break;
      path.push_back(from);
      if (op.type == "QuantizeLinear") return path;
      if (op.type != "Relu" && op.type != "Clip") break;
    }
    return {};
  }

  bool PlaceDequantizers(OpId reader, OpOrder& schedule) {
    bool any = false;
    for (size_t slot = 0; slot < net_[reader].inputs.size(); ++slot) {
      const auto found = waiting_.find(net_[reader].inputs[slot]);
      if (found == waiting_.end()) continue;
      any = true;
      net_.tensors[found->first].chained = true;
      Op dequantizer = net_[found->second.op];
      if (!std::exchange(found->second.is_taken, true)) {
        schedule.push_back(found->second.op);
        continue;
      }
      net_.ops[reader].inputs[slot] = dequantizer.outputs[0] = net_.AddCopy(found->first);
      schedule.push_back(net_.ops.Add(std::move(dequantizer)));
    }
    return any;
  }

  struct Waiting {
    OpId op;
    bool is_taken = false;
  };

  const Model& model_;
  const PlannerResult& planned_;
  const Dataflow& dataflow_;
  const PlannerOptions& options_;
  Net& net_;
  Shapes certain_;
  std::map<std::string, bool> absent_files_;
  std::map<TensorId, Waiting> waiting_;
};

}  // namespace

std::vector<OpOrder> BuildNet(const Model& model, const PlannerResult& planned,
                              const PlannerOptions& options, Net& net) {
  return NetBuilder(model, planned, options, net).Build();
}

}  // namespace onnx_memopt::rewrite
