#include <onnx/onnx_pb.h>

#include <algorithm>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/model_tables.h"

namespace onnx_memopt {

class ModelIndexer {
 public:
  explicit ModelIndexer(Model& model) : model_(model), proto_(*model.proto_) {}

  void Run() {
    if (!proto_.has_graph()) Fail("there is no graph in it: the file is empty or not a model");
    ReadOpsets();
    std::vector<onnx::GraphProto*> parts = {proto_.mutable_graph()};
    if (proto_.training_info_size() > 1) {
      Fail("it has {} training_info entries, and the limit is one", proto_.training_info_size());
    }
    if (model_.has_training_step()) {
      parts.push_back(proto_.mutable_training_info(0)->mutable_algorithm());
    }
    IndexScope({}, parts, 0);
    if (model_.has_training_step()) BindUpdates();
  }

 private:
  using Parts = std::span<onnx::GraphProto* const>;

  void ReadOpsets() {
    for (const auto& opset : proto_.opset_import()) {
      opsets_[CanonicalDomain(opset.domain())] = opset.version();
    }
    // Before IR 3 there were no imports, and opset 1 was implied.
    if (proto_.ir_version() == 1 || proto_.ir_version() == 2) opsets_.try_emplace("", 1);
    if (opsets_.empty()) Fail("it imports no operator set (opset): the file may be truncated");
    if (proto_.ir_version() > onnx::IR_VERSION) {
      model_.warnings_.push_back(
          Compose("IR version {} is newer than {}, the last known here; unknown fields are kept",
                  proto_.ir_version(), static_cast<int>(onnx::IR_VERSION)));
    }
  }

  ScopeId IndexScope(Scope header, Parts parts, int depth) {
    if (depth > kMaxSubgraphDepth) {
      Fail("subgraphs nest too deep: the limit is {} levels", kMaxSubgraphDepth);
    }
    const ScopeId scope = model_.scopes_.Add(std::move(header));
    model_.tables_->scopes.Add({.graph = parts[0]});
    Reserve(scope, parts);
    for (const onnx::GraphProto* part : parts) {
      const size_t first_value = model_.values_.size();
      DefineGivenValues(scope, *part, part != parts[0]);
      for (const onnx::NodeProto& node : part->node()) AddNode(scope, node);
      for (size_t i = first_value; i < model_.values_.size(); ++i) {
        model_.values_[ValueId(i)].training = part != parts[0];
      }
    }
    // Not a range loop: subgraphs grow the table of scopes.
    for (size_t i = 0; i < model_[scope].nodes.size(); ++i) Connect(model_[scope].nodes[i], depth);
    for (const onnx::GraphProto* part : parts) ReadOutputsAndHints(scope, *part);
    if (const auto order = OrderThatCanRun(model_, scope)) model_.Reorder(scope, *order);
    return scope;
  }

  void Reserve(ScopeId scope, Parts parts) {
    size_t slots = 0;
    size_t values = 0;
    size_t nodes = 0;
    for (const onnx::GraphProto* part : parts) {
      values += part->input_size() + part->initializer_size();
      nodes += part->node_size();
      for (const onnx::NodeProto& node : part->node()) {
        slots += node.input_size() + node.output_size();
        values += node.output_size();
      }
    }
    Tables(scope).slots.reserve(slots);
    Tables(scope).names.reserve(values);
    if (scope != kMainScope) return;
    model_.values_.reserve(values);
    model_.nodes_.reserve(nodes);
  }

  Model::Tables::OfScope& Tables(ScopeId scope) { return model_.tables_->scopes[scope]; }

  ValueId Own(ScopeId scope, std::string_view name) {
    const auto found = Tables(scope).names.find(name);
    return found != Tables(scope).names.end() ? found->second : ValueId();
  }

  ValueId Define(const Value& value) {
    const ValueId id = model_.values_.Add(value);
    if (!Tables(value.scope).names.try_emplace(value.name, id).second) {
      Fail("{} is defined twice{}; a value must have one definition", Quoted(value.name),
           value.producer ? ", the second time by " + model_.Describe(value.producer) : "");
    }
    if (value.scope != kMainScope) NoteShadowing(value);
    return id;
  }

  void NoteShadowing(const Value& value) {
    NodeId owner = model_[value.scope].owner;
    const ValueId outer = model_.Find(model_[owner].scope, value.name);
    if (!outer || !model_[outer].producer) return;
    while (model_[owner].scope != model_[outer].scope) owner = model_[model_[owner].scope].owner;
    const NodeId later = model_[outer].producer;
    if (model_[later].index > model_[owner].index) model_.shadowing_.push_back({owner, later});
  }

  void DefineGivenValues(ScopeId scope, const onnx::GraphProto& graph, bool continues) {
    const auto define_initializer = [&](Value value) {
      value.scope = scope;
      value.origin = Origin::kInitializer;
      Define(value);
    };
    for (const auto& tensor : graph.initializer()) {
      define_initializer({.name = tensor.name(), .dense = &tensor});
    }
    for (const auto& tensor : graph.sparse_initializer()) {
      define_initializer({.name = tensor.values().name(), .sparse = &tensor});
    }
    for (const onnx::ValueInfoProto& input : graph.input()) {
      ValueId id = Own(scope, input.name());
      const bool has_default = id && model_[id].origin == Origin::kInitializer;
      if (id && continues && !has_default) continue;
      if (!has_default)
        id = Define({.name = input.name(), .scope = scope, .origin = Origin::kInput});
      model_.values_[id].overridable = has_default && proto_.ir_version() >= 4;
      if (input.has_type()) model_.values_[id].declared = &input.type();
      model_.scopes_[scope].inputs.push_back(id);
    }
  }

  void AddNode(ScopeId scope, const onnx::NodeProto& proto) {
    const std::string_view domain = CanonicalDomain(proto.domain());
    const auto opset = opsets_.find(domain);
    const NodeId id = model_.nodes_.Add({.op_type = proto.op_type(),
                                         .domain = domain,
                                         .opset = opset != opsets_.end() ? opset->second : 0,
                                         .scope = scope,
                                         .index = static_cast<int32_t>(model_[scope].nodes.size()),
                                         .proto = &proto});
    model_.scopes_[scope].nodes.push_back(id);
    if (domain.empty() && opset == opsets_.end()) {
      Fail("{} is an ai.onnx operator, but the model does not import that opset",
           model_.Describe(id));
    }
    std::vector<ValueId>& slots = Tables(scope).slots;
    for (const std::string& name : proto.output()) {
      slots.push_back(name.empty() ? ValueId()
                                   : Define({.name = name, .scope = scope, .producer = id}));
    }
    model_.nodes_[id].outputs = std::span(slots).last(proto.output_size());
  }

  // Most inputs come from the node before, and in a large model its name is far nearer than the
  // table's entry.
  ValueId FindInput(NodeId id, std::string_view name) const {
    const Node& node = model_[id];
    if (node.index > 0) {
      const ValueId previous = model_[model_[node.scope].nodes[node.index - 1]].Output(0);
      if (previous && model_[previous].name == name) return previous;
    }
    return model_.Find(node.scope, name);
  }

  void Connect(NodeId id, int depth) {
    const ScopeId scope = model_[id].scope;
    onnx::NodeProto& proto = *model_.NodeSlot(scope, model_[id].index);
    std::vector<ValueId>& slots = Tables(scope).slots;
    for (const std::string& name : proto.input()) {
      slots.push_back(name.empty() ? ValueId() : FindInput(id, name));
      if (!name.empty() && !slots.back()) {
        Fail("{} reads {}, which no input, initializer or node in its scope defines",
             model_.Describe(id), Quoted(name));
      }
    }
    model_.nodes_[id].inputs = std::span(slots).last(proto.input_size());
    for (onnx::AttributeProto& attribute : *proto.mutable_attribute()) {
      if (attribute.has_g()) AddBody({id, attribute.name()}, attribute.mutable_g(), depth);
      for (int i = 0; i < attribute.graphs_size(); ++i) {
        AddBody({id, attribute.name(), i}, attribute.mutable_graphs(i), depth);
      }
    }
    std::vector<ValueId>& captures = model_.nodes_[id].captures;
    SortAndDropRepeats(captures);
  }

  void AddBody(const Scope& header, onnx::GraphProto* graph, int depth) {
    const ScopeId body = IndexScope(header, std::span(&graph, 1), depth + 1);
    Node& owner = model_.nodes_[header.owner];
    owner.bodies.push_back(body);
    const auto capture = [&](std::span<const ValueId> used) {
      for (const ValueId value : used) {
        if (value && model_[value].scope != body) owner.captures.push_back(value);
      }
    };
    for (const NodeId node : model_[body].nodes) {
      capture(model_[node].inputs);
      capture(model_[node].captures);
    }
    capture(model_[body].outputs);
  }

  void ReadOutputsAndHints(ScopeId scope, const onnx::GraphProto& graph) {
    const auto declare = [&](ValueId id, const onnx::ValueInfoProto& info) {
      const bool made_here = id && model_[id].scope == scope && model_[id].producer;
      if (made_here && info.has_type()) model_.values_[id].declared = &info.type();
    };
    for (const onnx::ValueInfoProto& hint : graph.value_info())
      declare(Own(scope, hint.name()), hint);
    for (const onnx::ValueInfoProto& output : graph.output()) {
      const ValueId id = model_.Find(scope, output.name());
      if (!id) Fail("nothing defines the graph output {}", Quoted(output.name()));
      if (model_[id].declared == nullptr || output.type().tensor_type().has_shape()) {
        declare(id, output);
      }
      model_.scopes_[scope].outputs.push_back(id);
    }
  }

  void BindUpdates() {
    for (const auto& binding : proto_.training_info(0).update_binding()) {
      const ValueId weight = Own(kMainScope, binding.key());
      const ValueId next = Own(kMainScope, binding.value());
      if (!weight || !next || model_[weight].origin != Origin::kInitializer ||
          model_[weight].updated) {
        Fail("the update_binding {} = {} must assign a value to an initializer, once",
             Quoted(binding.key()), Quoted(binding.value()));
      }
      model_.values_[weight].updated = true;
      model_.training_updates_.push_back({weight, next});
    }
  }

  Model& model_;
  onnx::ModelProto& proto_;
  boost::unordered_flat_map<std::string_view, int64_t> opsets_;
};

void IndexModel(Model& model) { ModelIndexer(model).Run(); }

}  // namespace onnx_memopt
