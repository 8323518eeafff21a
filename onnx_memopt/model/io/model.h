#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onnx_memopt/base/id.h"
#include "onnx_memopt/base/lists.h"
#include "onnx_memopt/error.h"
#include "onnx_memopt/model/io/proto_fwd.h"

namespace onnx_memopt {

inline constexpr int kMaxSubgraphDepth = 64;
inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";
// ONNX Runtime's operators on images in blocks of channels.
inline constexpr std::string_view kBlockedDomain = "com.microsoft.nchwc";
inline constexpr std::string_view kBlockAttribute = "__block_channels";

// The standard domain has two names, of which this gives the empty one.
inline std::string_view CanonicalDomain(std::string_view domain) {
  return domain == "ai.onnx" ? std::string_view() : domain;
}

enum class Origin : uint8_t { kInput, kInitializer, kNodeOutput };

struct Value {
  std::string_view name;
  ScopeId scope;
  Origin origin = Origin::kNodeOutput;
  // An initializer that is also an input, from IR 4 on: the caller may give another value.
  bool overridable = false;
  // An initializer that the training step assigns to, and so no constant.
  bool updated = false;
  // Defined by the training step, not by the inference graph.
  bool training = false;
  NodeId producer;
  // From the graph's inputs, outputs or value_info. Only an input's is more than a hint.
  const onnx::TypeProto* declared = nullptr;
  const onnx::TensorProto* dense = nullptr;
  const onnx::SparseTensorProto* sparse = nullptr;
};

struct Node {
  std::string_view op_type;
  std::string_view domain;  // Empty for ai.onnx.
  int64_t opset = 0;        // Of that domain; 0 if the model does not import it.
  ScopeId scope;
  int32_t index = 0;  // Its position in the scope.
  // An omitted optional slot holds the ID that names nothing.
  std::span<const ValueId> inputs;
  std::span<const ValueId> outputs;
  std::vector<ScopeId> bodies;
  // Values from outside the node that its subgraphs name, at any depth. No repeats.
  std::vector<ValueId> captures;
  const onnx::NodeProto* proto = nullptr;

  bool Is(std::string_view standard_op) const { return domain.empty() && op_type == standard_op; }
  ValueId Input(size_t slot) const { return slot < inputs.size() ? inputs[slot] : ValueId(); }
  ValueId Output(size_t slot) const { return slot < outputs.size() ? outputs[slot] : ValueId(); }

  std::string_view Name() const;
  const onnx::AttributeProto* Attribute(std::string_view name) const;
  int64_t Int(std::string_view name, int64_t otherwise) const;
  float Float(std::string_view name, float otherwise) const;
  std::string_view String(std::string_view name, std::string_view otherwise) const;
  // Empty if the attribute is absent.
  std::span<const int64_t> Ints(std::string_view name) const;
  std::span<const float> Floats(std::string_view name) const;
};

// The main graph or a subgraph. A training step continues the main graph, as ONNX defines it.
struct Scope {
  NodeId owner;
  std::string_view attribute;
  int32_t list_index = -1;  // Its position in an attribute of type GRAPHS.
  std::vector<NodeId> nodes;
  std::vector<ValueId> inputs;  // As listed: some may be initializers.
  std::vector<ValueId> outputs;
};

// `first` must run before `second`, though no value flows between them.
struct Precedence {
  NodeId first;
  NodeId second;
};

// `next` becomes the value of `current` for the following run.
struct StatePair {
  ValueId current;
  ValueId next;
};

// An ONNX model with every name resolved and every scope in an order that can run. It owns the
// protobuf, which its views point into. IDs stay the same when nodes are reordered.
class Model {
 public:
  // `path` names the model in errors and locates its external data. Throws Error on a bad graph.
  Model(std::shared_ptr<onnx::ModelProto> proto, std::filesystem::path path);
  // For a model whose external data lies in another folder than `path`.
  Model(std::shared_ptr<onnx::ModelProto> proto, std::filesystem::path path,
        std::filesystem::path folder)
      : Model(std::move(proto), std::move(path)) {
    folder_ = std::move(folder);
  }
  Model(Model&&) noexcept;
  Model& operator=(Model&&) noexcept;
  ~Model();

  const IdVector<ValueId, Value>& values() const { return values_; }
  const IdVector<NodeId, Node>& nodes() const { return nodes_; }
  const IdVector<ScopeId, Scope>& scopes() const { return scopes_; }
  const Value& operator[](ValueId id) const { return values_[id]; }
  const Node& operator[](NodeId id) const { return nodes_[id]; }
  const Scope& operator[](ScopeId id) const { return scopes_[id]; }

  const onnx::ModelProto& proto() const { return *proto_; }
  const std::filesystem::path& path() const { return path_; }
  // The path, for messages.
  std::string name() const;
  // Where its external data lies. Absolute, so that a change of folder brings no other weights.
  const std::filesystem::path& folder() const { return folder_; }
  const std::vector<Message>& warnings() const { return warnings_; }
  // A name used inside a subgraph and again by a later outer node keeps that node later.
  const std::vector<Precedence>& shadowing() const { return shadowing_; }

  // The main scope's nodes, inputs and outputs past these counts belong to the training step.
  size_t inference_nodes() const;
  size_t inference_inputs() const;
  size_t inference_outputs() const;
  bool has_training_step() const;
  bool IsTraining(NodeId node) const {
    return nodes_[node].scope == kMainScope && nodes_[node].index >= inference_nodes();
  }
  const std::vector<StatePair>& training_updates() const { return training_updates_; }

  // The value that `name` means in `scope`, looking outwards; or the ID that names nothing.
  ValueId Find(ScopeId scope, std::string_view name) const;
  // The inputs of the scope that have no default.
  std::vector<ValueId> RequiredInputs(ScopeId scope = kMainScope) const;
  std::vector<std::string> NamesOf(std::span<const ValueId> values) const;
  NodeId IdOf(const Node& node) const { return NodeId(&node - nodes_.data()); }
  // "" for the main graph, else as in a plan: "7/body/2/then_branch".
  std::string ScopePath(ScopeId scope) const;
  // For messages: "node 12 (Conv 'stem')".
  std::string Describe(NodeId node) const;

  std::optional<std::string_view> Metadata(std::string_view key) const;
  // Replaces every entry with this key.
  void SetMetadata(std::string_view key, std::string value);
  // `order` is a permutation of the scope's nodes that can run, with training nodes last.
  void Reorder(ScopeId scope, std::span<const NodeId> order);
  // For changes that leave names, nodes and the graph's structure alone. Others take a ModelPatch.
  onnx::ModelProto& mutable_proto() { return *proto_; }

 private:
  friend class ModelIndexer;
  struct Tables;

  // Where the graph, or its training step, holds the pointer to the node at `index`.
  onnx::NodeProto*& NodeSlot(ScopeId scope, size_t index);

  std::shared_ptr<onnx::ModelProto> proto_;
  std::filesystem::path path_;
  std::filesystem::path folder_;
  IdVector<ValueId, Value> values_;
  IdVector<NodeId, Node> nodes_;
  IdVector<ScopeId, Scope> scopes_;
  std::vector<Precedence> shadowing_;
  std::vector<StatePair> training_updates_;
  std::vector<Message> warnings_;
  std::unique_ptr<Tables> tables_;
};

// An input, with or without a default, or a weight that training updates. Throws Error.
ValueId InputNamed(const Model& model, std::string_view name);

}  // namespace onnx_memopt
