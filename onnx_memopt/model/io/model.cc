#include "onnx_memopt/model/io/model.h"

#include <onnx/onnx_pb.h>

#include <algorithm>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/erase_if.h"
#include "onnx_memopt/model/io/inline_functions.h"
#include "onnx_memopt/model/io/model_tables.h"

namespace onnx_memopt {
namespace {

std::filesystem::path FolderOf(const std::filesystem::path& file) {
  std::error_code current_folder_is_gone;
  return (std::filesystem::current_path(current_folder_is_gone) / file).parent_path();
}

}  // namespace

std::string_view Node::Name() const { return proto->name(); }

const onnx::AttributeProto* Node::Attribute(std::string_view name) const {
  for (const onnx::AttributeProto& attribute : proto->attribute()) {
    if (attribute.name() == name) return &attribute;
  }
  return nullptr;
}

int64_t Node::Int(std::string_view name, int64_t otherwise) const {
  const onnx::AttributeProto* found = Attribute(name);
  return found != nullptr ? found->i() : otherwise;
}

float Node::Float(std::string_view name, float otherwise) const {
  const onnx::AttributeProto* found = Attribute(name);
  return found != nullptr ? found->f() : otherwise;
}

std::string_view Node::String(std::string_view name, std::string_view otherwise) const {
  const onnx::AttributeProto* found = Attribute(name);
  return found != nullptr ? std::string_view(found->s()) : otherwise;
}

std::span<const int64_t> Node::Ints(std::string_view name) const {
  const onnx::AttributeProto* found = Attribute(name);
  if (found == nullptr || found->ints().empty()) return {};
  return {found->ints().data(), static_cast<size_t>(found->ints_size())};
}

std::span<const float> Node::Floats(std::string_view name) const {
  const onnx::AttributeProto* found = Attribute(name);
  if (found == nullptr || found->floats().empty()) return {};
  return {found->floats().data(), static_cast<size_t>(found->floats_size())};
}

Model::Model(std::shared_ptr<onnx::ModelProto> proto, std::filesystem::path path)
    : proto_(std::move(proto)),
      path_(std::move(path)),
      folder_(FolderOf(path_)),
      tables_(std::make_unique<Tables>()) {
  try {
    InlineFunctions(*proto_);
    IndexModel(*this);
  } catch (const Error& error) {
    Fail("{}: {}", name(), error);
  }
}

Model::Model(Model&&) noexcept = default;
Model& Model::operator=(Model&&) noexcept = default;
Model::~Model() = default;

size_t Model::inference_nodes() const { return proto_->graph().node_size(); }
size_t Model::inference_inputs() const { return proto_->graph().input_size(); }
size_t Model::inference_outputs() const { return proto_->graph().output_size(); }

bool Model::has_training_step() const {
  return proto_->training_info_size() == 1 && proto_->training_info(0).has_algorithm();
}

ValueId Model::Find(ScopeId scope, std::string_view name) const {
  while (true) {
    const auto& names = tables_->scopes[scope].names;
    if (const auto found = names.find(name); found != names.end()) return found->second;
    if (scope == kMainScope) return {};
    scope = nodes_[scopes_[scope].owner].scope;
  }
}

std::string Model::name() const { return Printable(path_.string()); }

std::vector<ValueId> Model::RequiredInputs(ScopeId scope) const {
  std::vector<ValueId> inputs = scopes_[scope].inputs;
  std::erase_if(inputs, [&](ValueId input) { return values_[input].origin != Origin::kInput; });
  return inputs;
}

std::vector<std::string> Model::NamesOf(std::span<const ValueId> values) const {
  return Collect(values, [&](ValueId value) { return std::string(values_[value].name); });
}

std::string Model::ScopePath(ScopeId scope) const {
  if (scope == kMainScope) return "";
  const Scope& inner = scopes_[scope];
  const Node& owner = nodes_[inner.owner];
  return Format("{}{}{}/{}{}", ScopePath(owner.scope), owner.scope == kMainScope ? "" : "/",
                owner.index, inner.attribute,
                inner.list_index < 0 ? "" : Format("[{}]", inner.list_index));
}

std::string Model::Describe(NodeId id) const {
  const Node& node = nodes_[id];
  return Format("node {} ({}{}){}", node.index, Printable(node.op_type),
                node.Name().empty() ? "" : " " + Quoted(node.Name()),
                node.scope == kMainScope ? "" : " in " + Printable(ScopePath(node.scope)));
}

std::optional<std::string_view> Model::Metadata(std::string_view key) const {
  for (const auto& entry : proto_->metadata_props()) {
    if (entry.key() == key) return entry.value();
  }
  return std::nullopt;
}

void Model::SetMetadata(std::string_view key, std::string value) {
  EraseIf(*proto_->mutable_metadata_props(), [&](const auto& entry) { return entry.key() == key; });
  auto& entry = *proto_->add_metadata_props();
  entry.set_key(key);
  entry.set_value(std::move(value));
}

onnx::NodeProto*& Model::NodeSlot(ScopeId scope, size_t index) {
  onnx::GraphProto& graph = *tables_->scopes[scope].graph;
  const size_t own_nodes = graph.node_size();
  onnx::GraphProto& home =
      index < own_nodes ? graph : *proto_->mutable_training_info(0)->mutable_algorithm();
  return home.mutable_node()->pointer_begin()[index < own_nodes ? index : index - own_nodes];
}

void Model::Reorder(ScopeId scope, std::span<const NodeId> order) {
  // Only the pointers move, so every view stays good.
  const std::vector<onnx::NodeProto*> moved =
      Collect(order, [&](NodeId node) { return NodeSlot(scope, nodes_[node].index); });
  for (size_t index = 0; index < order.size(); ++index) {
    nodes_[order[index]].index = static_cast<int32_t>(index);
    NodeSlot(scope, index) = moved[index];
  }
  scopes_[scope].nodes = std::vector<NodeId>(order.begin(), order.end());
}

ValueId InputNamed(const Model& model, std::string_view name) {
  const ValueId id = model.Find(kMainScope, name);
  if (id && (model[id].origin == Origin::kInput || model[id].overridable || model[id].updated))
    return id;
  const std::vector<std::string> names = model.NamesOf(model.RequiredInputs());
  std::string hint = Suggestion(name, names);
  if (hint.empty() && !names.empty()) hint = "; its first is " + Quoted(names[0]);
  Fail("the model has no input {}{}", Quoted(name), hint);
}

}  // namespace onnx_memopt
