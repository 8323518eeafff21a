#include "onnx_memopt/run/interpreter/kernels.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <array>
#include <deque>
#include <set>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/constants.h"
#include "onnx_memopt/model/io/external_data.h"
#include "onnx_memopt/model/io/uses.h"
#include "onnx_memopt/model/shapes/contents.h"
#include "onnx_memopt/model/tensor/array_file.h"
#include "onnx_memopt/ort/interface/ort_library.h"
#include "onnx_memopt/ort/interface/session_model.h"
#include "onnx_memopt/verify/kernel_facts.h"

namespace onnx_memopt::runtime {
namespace {

// Up to here a weight is written out in the session's model, so equal ones share a session.
constexpr int64_t kSmallWeightBytes = 1024;

// Biases and gains are fed to the kernels that never pack them, so that all layers share a session.
bool IsFedWeight(const Model& model, const KernelCall& call, ValueId weight) {
  constexpr std::array kNeverPack = {"Add", "Sub", "Mul", "Div", "LayerNormalization"};
  const Node& node = model[call.nodes[0]];
  const ConstantHeader header = HeaderOf(model, weight);
  return call.nodes.size() == 1 && header.type == ElementType::kFloat && header.dims.size() == 1 &&
         std::ranges::any_of(kNeverPack, [&](const char* op_type) { return node.Is(op_type); });
}

// A session refuses to write into an output that has another shape than it has inferred.
bool Contradicts(const Session& session, size_t output, const ValueShape& shape) {
  onnx::ValueInfoProto info;
  session.DescribeOutput(output, info);
  const auto inferred = ReadDeclared(&info.type()).dims;
  const auto agree = [](const DeclaredDim& size, const Expr& dim) {
    return size.number < 0 || dim == size.number;
  };
  return inferred && shape.IsExact() && !std::ranges::equal(*inferred, *shape.dims, agree);
}

}  // namespace

InputType TypeOf(const ValueShape& shape, const ValueRef& value) {
  InputType type{.element = value.type(),
                 .in_sequence = value.kind() == ValueKind::kSequence,
                 .in_optional = shape.contents && shape.contents->kind == ValueKind::kOptional};
  if (value.kind() == ValueKind::kTensor && shape.dims) type.rank = std::ssize(*shape.dims);
  if (value.kind() != ValueKind::kOptional) return type;
  type.in_optional = true;
  // An empty one has no type of its own, and any will do for the operators that accept it.
  type.element = ElementType::kFloat;
  const Hull* held = shape.contents ? shape.contents->element.get() : nullptr;
  type.in_sequence = held != nullptr && held->kind == ValueKind::kSequence;
  if (type.in_sequence) held = held->inner.get();
  if (held != nullptr) type.element = held->type;
  return type;
}

KernelCall CallOf(const Model& model, std::vector<NodeId> nodes) {
  KernelCall call{std::move(nodes)};
  std::set<ValueId> seen = {ValueId()};
  for (const NodeId id : call.nodes) {
    const Node& node = model[id];
    for (const auto used : {node.inputs, std::span(node.captures)}) {
      for (const ValueId value : used) {
        if (seen.insert(value).second &&
            (!IsFixedWeight(model, value) || IsFedWeight(model, call, value))) {
          call.inputs.push_back(value);
        }
      }
    }
    seen.insert(node.outputs.begin(), node.outputs.end());
  }
  for (const ValueId output : model[call.nodes.back()].outputs) {
    if (output) call.outputs.push_back(output);
  }
  return call;
}

bool IsStateful(const Model& model, const Shapes& shapes, std::span<const NodeId> nodes) {
  const auto has_state = [&](ScopeId body) { return IsStateful(model, shapes, model[body].nodes); };
  return std::ranges::any_of(nodes, [&](NodeId id) {
    const Node& node = model[id];
    if (node.Is("Dropout")) return verify::IsRandom(node, shapes);
    return SeedKindOf(node) != SeedKind::kNone || std::ranges::any_of(node.bodies, has_state);
  });
}

// The model of one call.
class Kernels::Builder {
 public:
  Builder(const Model& model, const KernelCall& call, std::span<const InputType> types,
          const Shapes& shapes, Seeds& seeds)
      : model_(model),
        seeds_(seeds),
        proto_(KernelModelLike(model)),
        graph_(*proto_.mutable_graph()) {
    keeps_names_ =
        std::ranges::any_of(call.nodes, [&](NodeId node) { return !model[node].bodies.empty(); });
    for (size_t i = 0; i < call.inputs.size(); ++i) AddInput(call.inputs[i], types[i]);
    for (const NodeId node : call.nodes) AddNode(model[node], node != call.nodes.back(), shapes);
    for (const ValueId output : call.outputs) graph_.add_output()->set_name(NameOf(output));
  }

  onnx::ModelProto& proto() { return proto_; }
  // Large weights that the file holds. They go to the session directly, to save copies.
  const std::map<ValueId, std::string>& lent() const { return lent_; }

 private:
  std::string NameOf(ValueId value, bool is_fed = false) {
    if (!value) return "";
    const auto [entry, is_new] = names_.try_emplace(value);
    if (!is_new) return entry->second;
    entry->second = keeps_names_ ? std::string(model_[value].name) : Format("v{}", names_.size());
    if (!is_fed && IsFixedWeight(model_, value)) AddWeight(value, entry->second);
    return entry->second;
  }

  void AddInput(ValueId value, const InputType& type) {
    onnx::ValueInfoProto& input = *graph_.add_input();
    input.set_name(NameOf(value, true));
    if (type.element == ElementType::kUndefined && model_[value].declared != nullptr) {
      *input.mutable_type() = *model_[value].declared;
    } else {
      Declare(type, input.mutable_type());
    }
  }

  void AddWeight(ValueId value, const std::string& name) {
    onnx::TensorProto& weight = *graph_.add_initializer();
    const onnx::TensorProto* const stored = StoredTensor(model_, value);
    const ConstantHeader header = HeaderOf(model_, value);
    if (stored == nullptr || BytesOf(header.type, header.Elements()) <= kSmallWeightBytes) {
      ToProto(ArrayOfWeight(model_, value), weight);
    } else if (header.external) {
      weight = *stored;
    } else {
      weight.set_data_type(stored->data_type());
      *weight.mutable_dims() = stored->dims();
      weight.set_data_location(onnx::TensorProto::EXTERNAL);
      onnx::StringStringEntryProto& location = *weight.add_external_data();
      location.set_key("location");
      location.set_value(Format("weight{}", value.index()));
      lent_[value] = name;
    }
    weight.set_name(name);
  }

  void AddNode(const Node& node, bool is_inner, const Shapes& shapes) {
    onnx::NodeProto& copy = *graph_.add_node();
    copy.set_op_type(node.op_type);
    copy.set_domain(node.domain);
    *copy.mutable_attribute() = node.proto->attribute();
    seeds_.Give(node, copy);
    for (const ValueId captured : node.captures) NameOf(captured);
    for (const ValueId input : node.inputs) copy.add_input(NameOf(input));
    for (const ValueId output : node.outputs) {
      copy.add_output(NameOf(output));
      if (is_inner && output && shapes[output].type == ElementType::kFloat16) {
        ForceRounding(graph_, copy, copy.output_size() - 1);
      }
    }
  }

  const Model& model_;
  Seeds& seeds_;
  onnx::ModelProto proto_;
  onnx::GraphProto& graph_;
  bool keeps_names_ = false;  // A subgraph finds what it captures by name.
  std::map<ValueId, std::string> names_;
  std::map<ValueId, std::string> lent_;
};

Kernels::Kernels(const Model& model, int threads) : model_(model), threads_(threads) {
  RequireWeights(model);
  ExpectThreads(threads);
}

void Kernels::ConsumeWeights(Model& model, const Plan& plan) {
  // A node may belong to two fused groups, and a kept weight is read after the run.
  if (!plan.fused.empty() || !plan.kept.empty()) return;
  const Uses uses(model);
  std::set<const onnx::TensorProto*> read_once;
  for (const ValueId value : model.values().ids()) {
    // A Concat that is a kernel at one binding may copy from the weight at the next.
    const NodeId reader = uses.OnlyReader(value);
    if (reader && !model[reader].Is("Concat") && IsWeight(model, value))
      read_once.insert(StoredTensor(model, value));
  }
  ForEachTensor(model.mutable_proto(), [&](onnx::TensorProto& tensor) {
    if (read_once.contains(&tensor)) consumable_[&tensor] = &tensor;
  });
}

std::shared_ptr<const Session> Kernels::For(const KernelCall& call,
                                            std::span<const InputType> types,
                                            const Shapes& shapes) try {
  return Make(call, types, shapes);
} catch (const Error&) {
  // Some operators need ranks. Given ranks but no sizes, ONNX's inference wrongly refuses others,
  // such as a Resize of opset 11, or makes up sizes for their outputs, as for a 3-D Attention.
  std::vector<InputType> unranked(types.begin(), types.end());
  for (InputType& type : unranked) type.rank = -1;
  return Make(call, unranked, shapes);
}

std::shared_ptr<const Session> Kernels::Make(const KernelCall& call,
                                             std::span<const InputType> types,
                                             const Shapes& shapes) {
  Builder builder(model_, call, types, shapes, seeds_);
  SessionOptions options{.threads = threads_,
                         .data_folder = FollowLinkedWeights(model_, builder.proto())};
  std::string serialized = builder.proto().SerializeAsString();
  if (const auto found = sessions_.find(serialized); found != sessions_.end()) return found->second;

  std::deque<Array> unpacked;  // Weights from typed fields, such as float_data.
  for (const auto& [value, name] : builder.lent()) {
    std::string_view raw = StoredTensor(model_, value)->raw_data();
    const ConstantHeader header = HeaderOf(model_, value);
    if (std::ssize(raw) != BytesOf(header.type, header.Elements()))
      raw = unpacked.emplace_back(ArrayOfWeight(model_, value)).bytes;
    options.initializers.emplace_back(
        name, ValueRef::At(std::as_bytes(std::span(raw)).data(), header.type, header.Shape()));
  }
  std::shared_ptr<const Session> session = Open(builder.proto(), std::move(options));
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    if (Contradicts(*session, i, shapes[call.outputs[i]])) {
      Fail("ONNX Runtime expects another shape for {}", Quoted(model_[call.outputs[i]].name));
    }
  }
  if (IsStateful(model_, shapes, call.nodes)) return session;

  for (const auto& [value, name] : builder.lent()) {
    const auto found = consumable_.find(StoredTensor(model_, value));
    if (found != consumable_.end()) std::string().swap(*found->second->mutable_raw_data());
  }
  return sessions_[std::move(serialized)] = std::move(session);
}

std::shared_ptr<const Session> Kernels::Adder(ElementType type) {
  std::shared_ptr<const Session>& session = sessions_[std::string(NameOf(type))];
  if (!session) session = Open(OneNodeModel("Add", {type, type}), {.threads = threads_});
  return session;
}

}  // namespace onnx_memopt::runtime
