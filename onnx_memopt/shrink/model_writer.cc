#include "onnx_memopt/shrink/model_writer.h"

#include <onnx/onnx_pb.h>

#include <array>
#include <map>
#include <set>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/model/io/erase_if.h"
#include "onnx_memopt/model/io/external_data.h"
#include "onnx_memopt/model/shapes/elements.h"
#include "onnx_memopt/shrink/chunk_loop_writer.h"
#include "onnx_memopt/shrink/weight_parts.h"

namespace onnx_memopt::rewrite {
namespace {

class GraphWriter {
 public:
  GraphWriter(const Model& original, const Net& net, bool with_weights, ModelPatch& patch)
      : original_(original),
        net_(net),
        with_weights_(with_weights),
        proto_(patch.proto()),
        graph_(patch.Graph()),
        names_(net.tensors.size()),
        nodes_(patch.AtEnd()) {
    for (const Node& node : original.nodes()) node_names_.Reserve(node.Name());
  }

  // Returns the dimensions that must be fixed for it.
  DimSet WriteNodes(const Draft& draft) {
    fixed_ = net_.open_dims.Closure(draft.fixed);
    for (const ValueId input : original_.RequiredInputs()) Define(TensorOf(input));
    uses_ = FindUses(net_, draft.schedule);
    for (const OpId op : WithoutDeadParts(draft.schedule)) WriteWithOperands(op);
    for (const TensorId id : net_.tensors.ids()) {
      const bool must_stay =
          (net_[id].kept || net_[id].named) && original_[net_[id].source].scope == kMainScope;
      if (must_stay && names_[id].empty()) Provide(id);
    }
    return net_.open_dims.Closure(fixed_);
  }

  bool asks_for_sizes() const { return has_loops_ || !sizes_.empty(); }

  // Returns the names of those that leave an external file.
  std::vector<std::string> WriteWeights() {
    std::set<ValueId> divided;
    for (const TensorId part : parts_) divided.insert(net_[part].source);
    for (const ValueId id : original_.values().ids()) {
      const Value& value = original_[id];
      if (value.dense == nullptr || value.scope != kMainScope) continue;
      if (!names_[TensorOf(id)].empty() || value.overridable ||
          (proto_.ir_version() < 4 && !divided.contains(id))) {
        Define(TensorOf(id));
        if (!AddStub(TensorOf(id))) *GraphOf(TensorOf(id)).add_initializer() = *value.dense;
      }
    }
    std::ranges::stable_sort(parts_, {}, [&](TensorId id) { return net_[id].source; });
    std::vector<std::string> detached;
    WeightCutter cutter(original_, net_);
    for (const TensorId part : parts_) {
      const NetTensor& tensor = net_[part];
      if (!AddStub(part) && cutter.Fill(part, AddWeight(part))) {
        detached.push_back(names_[part]);
      }
      if (proto_.ir_version() < 4) ListAsInput(names_[part], tensor.type, tensor.dims);
    }
    ForgetWhatIsGone();
    return detached;
  }

 private:
  // A kept halo may hold positions that nothing comes to read.
  OpOrder WithoutDeadParts(const OpOrder& schedule) const {
    IdVector<TensorId, char> is_read(net_.tensors.size());
    const auto matters = [&](TensorId id) { return id && (net_[id].original || is_read[id]); };
    OpOrder alive;
    for (auto op = schedule.rbegin(); op != schedule.rend(); ++op) {
      if (!net_[*op].pinned && std::ranges::none_of(net_[*op].outputs, matters)) continue;
      alive.push_back(*op);
      for (const TensorId input : net_[*op].inputs) {
        if (input) is_read[input] = true;
      }
    }
    std::ranges::reverse(alive);
    return alive;
  }

  const std::string& Define(TensorId id) {
    const NetTensor& tensor = net_[id];
    const std::string_view name = original_[tensor.source].name;
    if (names_[id].empty())
      names_[id] = tensor.original ? std::string(name) : nodes_.names().Fresh(name);
    if (tensor.original && tensor.role == Role::kActivation && tensor.exact)
      whole_activations_.push_back(id);
    return names_[id];
  }

  void Provide(TensorId id) {
    const NetTensor& tensor = net_[id];
    if (tensor.maker) return WriteWithOperands(tensor.maker);
    if (!tensor.source) {
      names_[id] = Literal(tensor.literal.value(), tensor.type);
      return;
    }
    if (tensor.role != Role::kWeight)
      Fail<CheckFailed>("a rewrite lost a tensor, which is a bug in onnx-memopt");
    Define(id);
    if (tensor.whole) parts_.push_back(id);
  }

  // Constants and shapes are made just before they are first needed.
  void WriteWithOperands(OpId root) {
    std::vector<OpId> pending = {root};
    while (!pending.empty()) {
      const Op& op = net_[pending.back()];
      if (op.inner && op.inner->loop) return WriteLoop(op);
      const bool asks_shape = !op.pinned && (op.type == "Shape" || op.type == "Size");
      if (asks_shape && net_[op.inputs[0]].maker == OpId() && names_[op.inputs[0]].empty()) {
        WriteShapeOfWhatIsGone(op);
        pending.pop_back();
        continue;
      }
      const auto missing =
          std::ranges::find_if(op.inputs, [&](TensorId id) { return id && names_[id].empty(); });
      if (missing == op.inputs.end()) {
        WriteNode(op);
        pending.pop_back();
      } else if (net_[*missing].maker) {
        pending.push_back(net_[*missing].maker);
      } else {
        Provide(*missing);
      }
    }
  }

  // ONNX Runtime fuses and reorders only the weights that lie in a node's own graph. So a constant
  // that nothing but the loop reads goes into its body. The others are made before it.
  void SortOutOperand(TensorId id, int64_t reads, std::vector<TensorId>& inside) {
    if (!id || !names_[id].empty()) return;
    const NetTensor& tensor = net_[id];
    const bool is_private = tensor.IsConstant() && tensor.source && uses_[id].reads == reads &&
                            !original_[tensor.source].overridable &&
                            original_[tensor.source].sparse == nullptr && proto_.ir_version() >= 4;
    if (!is_private || (tensor.maker && net_[tensor.maker].outputs.size() > 1)) return Provide(id);
    inside.push_back(id);
    if (!tensor.maker) return;
    for (const TensorId input : net_[tensor.maker].inputs) SortOutOperand(input, 1, inside);
  }

  void WriteLoop(const Op& op) {
    const ChunkLoop& loop = op.inner->loop.value();
    has_loops_ = true;
    std::vector<TensorId> inside;
    for (const TensorId input : op.inputs)
      SortOutOperand(input, std::ranges::count(op.inputs, input), inside);
    std::vector<std::string> wholes;
    for (const ChunkLoop::Window& window : loop.windows) wholes.push_back(names_[window.whole]);
    const auto write_body = [&](GraphBuilder& body, std::vector<std::string> windows) {
      for (const TensorId id : inside) body_of_[id] = &body.graph();
      for (size_t i = 0; i < windows.size(); ++i) names_[loop.windows[i].part] = windows[i];
      const GraphBuilder outer = std::exchange(nodes_, body);
      for (const OpId member : loop.body) WriteWithOperands(member);
      nodes_ = outer;
      return names_[loop.result];
    };
    WriteChunkLoop(net_, loop, wholes, Define(op.outputs[0]), nodes_, write_body);
  }

  onnx::GraphProto& GraphOf(TensorId id) { return body_of_.contains(id) ? *body_of_[id] : graph_; }

  void WriteNode(const Op& op) {
    onnx::NodeProto node = op.inner && op.inner->node ? *op.inner->node
                           : op.node != nullptr       ? *op.node->proto
                                                      : onnx::NodeProto();
    node.set_op_type(op.type);
    node.clear_input();
    const size_t captures = op.node != nullptr ? op.node->captures.size() : 0;
    for (size_t slot = 0; slot + captures < op.inputs.size(); ++slot) {
      node.add_input(op.inputs[slot] ? names_[op.inputs[slot]] : "");
    }
    for (size_t slot = 0; slot < op.outputs.size(); ++slot) {
      if (slot == node.output_size()) node.add_output();
      if (op.outputs[slot]) node.set_output(static_cast<int>(slot), Define(op.outputs[slot]));
    }
    if (!op.pinned && !net_[op.outputs[0]].original && !node.name().empty()) {
      node.set_name(node_names_.Fresh(node.name()));
    }
    const bool takes_operands = op.node == nullptr && op.type == "Slice" && net_.opset >= 10;
    for (const Attribute& change : op.changes) {
      if (takes_operands) {
        node.add_input(Literal(change.ints));
      } else {
        SetAttribute({change.name, {change.ints.begin(), change.ints.end()}, change.is_list}, node);
      }
    }
    *nodes_.graph().add_node() = std::move(node);
  }

  // A size that is open is taken from another tensor that has it. Failing that, it is fixed.
  std::string SizeOfAxis(TensorId id, int32_t axis) {
    const Expr size = net_.Symbolic(id, axis);
    for (const TensorId other :
         std::span(whole_activations_).first(size.IsNumber() ? 0 : whole_activations_.size())) {
      for (int32_t at = 0; at < net_[other].rank(); ++at) {
        if (net_[other].dims[at] != net_[id].dims[axis] || net_.Symbolic(other, at) != size)
          continue;
        std::string& known = sizes_[{other, at}];
        if (known.empty())
          known = nodes_.Add("Gather", {nodes_.Add("Shape", {names_[other]}), Literal({at})});
        return known;
      }
    }
    fixed_ |= net_.DimsBehind(id, axis);
    return Literal({net_[id].dims[axis]});
  }

  void WriteShapeOfWhatIsGone(const Op& op) {
    const TensorId gone = op.inputs[0];
    const int32_t rank = net_[gone].rank();
    const auto bound = [&](std::string_view name, int64_t otherwise) {
      const int64_t axis = op.Int(name, otherwise);
      return static_cast<int32_t>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
    };
    std::vector<std::string> sizes;
    for (int32_t axis = bound("start", 0); axis < bound("end", rank); ++axis)
      sizes.push_back(SizeOfAxis(gone, axis));
    if (sizes.empty()) sizes.push_back(Literal({}));
    if (op.type == "Shape") {
      nodes_.Add("Concat", sizes, AxisAttribute(0), Define(op.outputs[0]));
    } else {
      nodes_.Add("ReduceProd", {nodes_.Add("Concat", sizes, AxisAttribute(0))},
                 {"keepdims", {0}, false}, Define(op.outputs[0]));
    }
  }

  std::string Literal(const Extents& numbers, ElementType type = ElementType::kInt64) {
    std::string& name = literals_[{type, {numbers.begin(), numbers.end()}}];
    if (!name.empty()) return name;
    name = nodes_.names().Fresh("numbers");
    onnx::TensorProto& tensor = AddInitializer(name, type, std::array{std::ssize(numbers)}, graph_);
    for (const int64_t number : numbers) {
      if (type == ElementType::kFloat) {
        tensor.add_float_data(static_cast<float>(number));
      } else {
        tensor.add_int64_data(number);
      }
    }
    if (proto_.ir_version() < 4) ListAsInput(name, type, {std::ssize(numbers)});
    return name;
  }

  onnx::TensorProto& AddWeight(TensorId id) {
    const Extents& dims = net_[id].dims;
    return AddInitializer(names_[id], net_[id].type, {dims.data(), dims.size()}, GraphOf(id));
  }

  // Returns whether the weight can do without its data. Shapes never depend on a large one.
  bool AddStub(TensorId id) {
    const NetTensor& tensor = net_[id];
    const bool matters = tensor.Elements() <= MaxKnownElements(tensor.type, true) && !tensor.absent;
    if (with_weights_ || !tensor.exact || matters) return false;
    PointAt(AddWeight(id), "weights left out", 0, BytesOf(tensor.type, tensor.Elements()));
    return true;
  }

  // Up to IR version 3, every initializer is listed as an input.
  void ListAsInput(const std::string& name, ElementType type, const Extents& dims) {
    onnx::ValueInfoProto& input = *graph_.add_input();
    DeclareTensor(name, type, input);
    onnx::TypeProto::Tensor& tensor = *input.mutable_type()->mutable_tensor_type();
    for (const int64_t dim : dims) tensor.mutable_shape()->add_dim()->set_dim_value(dim);
  }

  void ForgetWhatIsGone() {
    const auto is_gone = [&](const onnx::ValueInfoProto& info) {
      const ValueId value = original_.Find(kMainScope, info.name());
      return value && (names_[TensorOf(value)].empty() || body_of_.contains(TensorOf(value))) &&
             original_[value].sparse == nullptr;
    };
    EraseIf(*graph_.mutable_value_info(), is_gone);
    EraseIf(*graph_.mutable_input(), is_gone);
  }

  const Model& original_;
  const Net& net_;
  bool with_weights_;
  onnx::ModelProto& proto_;
  onnx::GraphProto& graph_;
  IdVector<TensorId, std::string> names_;  // Empty until it is defined.
  FreshNames node_names_;
  GraphBuilder nodes_;  // On the main graph, or on the body that is being written.
  IdVector<TensorId, Use> uses_;
  std::map<TensorId, onnx::GraphProto*> body_of_;
  std::vector<TensorId> parts_;
  std::vector<TensorId> whole_activations_;
  std::map<std::pair<ElementType, std::vector<int64_t>>, std::string> literals_;
  std::map<std::pair<TensorId, int32_t>, std::string> sizes_;
  DimSet fixed_ = 0;
  bool has_loops_ = false;
};

// Declares the planned size of each axis that no dimension but the `fixed` ones decides. Returns
// whether that changes an axis which depends on no dimension at all.
bool DeclareSizes(const Net& net, TensorId id, DimSet fixed, bool is_input, onnx::TypeProto& type) {
  const NetTensor& tensor = net[id];
  if (!tensor.exact || !type.has_tensor_type()) return false;
  bool changed = is_input && !type.tensor_type().has_shape();
  if (!changed && !type.tensor_type().has_shape()) return false;
  onnx::TensorShapeProto& shape = *type.mutable_tensor_type()->mutable_shape();
  while (changed && shape.dim_size() < tensor.rank()) shape.add_dim();
  if (shape.dim_size() != tensor.rank()) return false;
  for (int32_t axis = 0; axis < tensor.rank(); ++axis) {
    const DimSet behind = net.DimsBehind(id, axis);
    if (behind == 0 ? !is_input : (behind & net.open_dims.all() & ~fixed) != 0) continue;
    onnx::TensorShapeProto::Dimension& dim = *shape.mutable_dim(axis);
    changed = changed || (behind == 0 && (!dim.has_dim_value() || dim.dim_value() < 0));
    dim.set_dim_value(tensor.dims[axis]);
  }
  return changed;
}

// A model whose inputs were made dynamic by hand often still declares its old sizes. ONNX Runtime
// would fold a new Shape node into those.
void ForgetStaleSizes(const Model& original, const Net& net, DimSet fixed,
                      onnx::GraphProto& graph) {
  for (auto* infos : {graph.mutable_output(), graph.mutable_value_info()}) {
    for (onnx::ValueInfoProto& info : *infos) {
      const ValueId value = original.Find(kMainScope, info.name());
      if (!value || !original[value].producer || !net[TensorOf(value)].exact ||
          Recognize(original[original[value].producer]) == nullptr ||
          info.type().tensor_type().shape().dim_size() != net[TensorOf(value)].rank())
        continue;
      for (int32_t axis = 0; axis < net[TensorOf(value)].rank(); ++axis) {
        auto& dim = *info.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim(axis);
        if ((net.DimsBehind(TensorOf(value), axis) & net.open_dims.all() & ~fixed) != 0)
          dim.clear_dim_value();
      }
    }
  }
}

// Makes a stock runtime refuse every input for which the rewrites were not made.
void EnforceAssumptions(const Model& original, const Net& net, onnx::GraphProto& graph,
                        Enforced& enforced) {
  const auto value_of = [&](const onnx::ValueInfoProto& info) {
    return original.Find(kMainScope, info.name());
  };
  for (const ValueId input : net.assumed_defaults)
    enforced.defaults.emplace_back(original[input].name);
  EraseIf(*graph.mutable_input(), [&](const onnx::ValueInfoProto& input) {
    return net.assumed_defaults.contains(value_of(input));
  });
  for (auto* infos : {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()}) {
    const bool are_inputs = infos == graph.mutable_input();
    for (onnx::ValueInfoProto& info : *infos) {
      const ValueId value = value_of(info);
      if (value && info.has_type() &&
          DeclareSizes(net, TensorOf(value), enforced.dims, are_inputs, *info.mutable_type()))
        enforced.shapes.emplace_back(info.name());
    }
  }
}

FreshNames NamesOutside(std::span<const Model* const> enclosing) {
  FreshNames names(enclosing.empty() ? "" : Format("{}_", enclosing.size()));
  for (const Model* model : enclosing) names.ReserveValuesOf(*model);
  return names;
}

}  // namespace

ModelWriter::ModelWriter(const Model& original, const Net& net,
                         std::span<const Model* const> enclosing)
    : original_(original), net_(net), shell_(original, NamesOutside(enclosing)) {
  shell_.ClearMainGraph();
}

WrittenModel ModelWriter::Write(const Draft& draft, bool with_weights) const {
  ModelPatch patch = shell_;
  GraphWriter writer(original_, net_, with_weights, patch);
  Enforced enforced{.dims = writer.WriteNodes(draft)};
  std::vector<std::string> detached = writer.WriteWeights();
  if (writer.asks_for_sizes()) ForgetStaleSizes(original_, net_, enforced.dims, patch.Graph());
  EnforceAssumptions(original_, net_, patch.Graph(), enforced);
  return {std::move(patch).Apply(), std::move(enforced), std::move(detached)};
}

}  // namespace onnx_memopt::rewrite
