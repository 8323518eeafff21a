#pragma once

#include <map>
#include <memory>
#include <set>

#include "onnx_memopt/model/io/graph_builder.h"
#include "onnx_memopt/model/io/model.h"

namespace onnx_memopt {

// The one way to edit a graph. A patch collects changes to a copy of a model, and Apply() gives the
// new model. The original stays as it is, so its IDs, names and analyses hold all the while.
//
//   ModelPatch patch(model);
//   const std::string cast = patch.Before(node).Add("Identity", {name});
//   patch.Edit(node).set_input(0, cast);
//   Model edited = std::move(patch).Apply();
//
// The original must outlive the patch. Weights that lie in the model's own file are copied.
class ModelPatch {
 public:
  // `names` holds any names to avoid besides the model's own.
  explicit ModelPatch(const Model& model, FreshNames names = FreshNames());
  // A copy holds the changes so far.
  ModelPatch(const ModelPatch& other);
  ModelPatch& operator=(const ModelPatch&) = delete;
  ~ModelPatch();

  // The node as the new model will have it.
  onnx::NodeProto& Edit(NodeId node);
  void Remove(NodeId node) { removed_.insert(node); }
  // New nodes go just before `node`, and new initializers into its graph. To replace a node, write
  // its outputs here and remove it.
  GraphBuilder Before(NodeId node);
  // New nodes go after all the others. The main scope's go into the inference graph.
  GraphBuilder AtEnd(ScopeId scope = kMainScope) { return {Graph(scope), names_}; }

  // For inputs, outputs, initializers and value_info. Nodes may only be appended.
  onnx::GraphProto& Graph(ScopeId scope = kMainScope);
  // The graph that holds the node, which may be the training step.
  onnx::GraphProto& HomeOf(NodeId node);
  // For what lies outside the graphs, such as opsets and metadata.
  onnx::ModelProto& proto() { return *proto_; }
  // Drops the main graph's nodes and dense initializers, so that they can be written anew. No node
  // can be edited after that.
  void ClearMainGraph();

  // Throws Error if the changes leave a graph that cannot run.
  Model Apply() &&;

 private:
  void Splice(onnx::GraphProto& graph, std::span<const NodeId> nodes);

  const Model& model_;
  std::shared_ptr<onnx::ModelProto> proto_;
  FreshNames names_;
  std::set<NodeId> removed_;
  std::map<NodeId, std::shared_ptr<onnx::GraphProto>> inserted_;
};

// A model in which the producer of each of these main-graph outputs writes a new tensor, which an
// Identity then copies into the output.
Model WithCopiedOutputs(const Model& model, std::span<const ValueId> outputs);

}  // namespace onnx_memopt
