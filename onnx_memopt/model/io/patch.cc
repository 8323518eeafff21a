#include "onnx_memopt/model/io/patch.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <utility>

#include "onnx_memopt/base/fail.h"

namespace onnx_memopt {

ModelPatch::ModelPatch(const Model& model, FreshNames names)
    : model_(model),
      proto_(std::make_shared<onnx::ModelProto>(model.proto())),
      names_(std::move(names)) {
  names_.ReserveValuesOf(model);
}

ModelPatch::ModelPatch(const ModelPatch& other)
    : model_(other.model_),
      proto_(std::make_shared<onnx::ModelProto>(std::as_const(*other.proto_))),
      names_(other.names_),
      removed_(other.removed_) {
  for (const auto& [node, graph] : other.inserted_)
    inserted_[node] = std::make_shared<onnx::GraphProto>(std::as_const(*graph));
}

ModelPatch::~ModelPatch() = default;

onnx::GraphProto& ModelPatch::Graph(ScopeId id) {
  if (id == kMainScope) return *proto_->mutable_graph();
  const Scope& scope = model_[id];
  onnx::AttributeProto& attribute = *std::ranges::find(
      *Edit(scope.owner).mutable_attribute(), scope.attribute, &onnx::AttributeProto::name);
  return scope.list_index < 0 ? *attribute.mutable_g()
                              : *attribute.mutable_graphs(scope.list_index);
}

onnx::GraphProto& ModelPatch::HomeOf(NodeId node) {
  return model_.IsTraining(node) ? *proto_->mutable_training_info(0)->mutable_algorithm()
                                 : Graph(model_[node].scope);
}

onnx::NodeProto& ModelPatch::Edit(NodeId node) {
  const auto first = static_cast<int>(model_.IsTraining(node) ? model_.inference_nodes() : 0);
  return *HomeOf(node).mutable_node(model_[node].index - first);
}

GraphBuilder ModelPatch::Before(NodeId node) {
  std::shared_ptr<onnx::GraphProto>& graph = inserted_[node];
  if (!graph) graph = std::make_shared<onnx::GraphProto>();
  return {*graph, names_};
}

void ModelPatch::ClearMainGraph() {
  Graph().clear_node();
  Graph().clear_initializer();
  // Clearing keeps the memory, and a copy does not.
  proto_ = std::make_shared<onnx::ModelProto>(std::as_const(*proto_));
}

// `nodes` are the graph's first nodes. Any others were appended.
void ModelPatch::Splice(onnx::GraphProto& graph, std::span<const NodeId> nodes) {
  auto old = std::move(*graph.mutable_node());
  graph.clear_node();
  for (int index = 0; index < old.size(); ++index) {
    const NodeId node = index < std::ssize(nodes) ? nodes[index] : NodeId();
    if (const auto added = inserted_.find(node); added != inserted_.end())
      graph.MergeFrom(*added->second);
    if (!removed_.contains(node)) *graph.add_node() = std::move(old[index]);
  }
}

Model ModelPatch::Apply() && {
  // A subgraph has a higher ID than its owner's scope, so it is found before its owner moves.
  std::set<ScopeId, std::greater<>> changed;
  for (const NodeId node : removed_) changed.insert(model_[node].scope);
  for (const auto& [node, graph] : inserted_) changed.insert(model_[node].scope);
  for (const ScopeId scope : changed) {
    const std::span<const NodeId> nodes = model_[scope].nodes;
    const size_t own = scope == kMainScope ? model_.inference_nodes() : nodes.size();
    Splice(Graph(scope), nodes.first(own));
    if (own < nodes.size()) Splice(HomeOf(nodes[own]), nodes.subspan(own));
  }
  return {std::move(proto_), model_.path(), model_.folder()};
}

Model WithCopiedOutputs(const Model& model, std::span<const ValueId> outputs) {
  ModelPatch patch(model);
  std::map<std::pair<bool, std::string_view>, std::string> renames;  // In the training step or not.
  for (const ValueId output : outputs) {
    const Value& value = model[output];
    std::string& made = renames[{value.training, value.name}] =
        Format("{}_before_copy", value.name);
    while (std::ranges::count(model.values(), made, &Value::name) > 0) made += '_';
    // The copies come last, after every node that reads a state's current value.
    onnx::GraphProto& graph = value.training
                                  ? *patch.proto().mutable_training_info(0)->mutable_algorithm()
                                  : patch.Graph();
    AddCopy(made, value.name, graph);
    // An unknown operator's output has only its declared shape.
    if (value.declared == nullptr) continue;
    onnx::ValueInfoProto& info = *graph.add_value_info();
    info.set_name(made);
    *info.mutable_type() = *value.declared;
  }
  // A subgraph that defines the same name for itself has that renamed throughout.
  for (const NodeId node : model[kMainScope].nodes) {
    ForEachName(patch.Edit(node), [&](std::string& name) {
      const auto found = renames.find({model.IsTraining(node), name});
      if (found != renames.end()) name = found->second;
    });
  }
  return std::move(patch).Apply();
}

}  // namespace onnx_memopt
