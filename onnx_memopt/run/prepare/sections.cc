#include "onnx_memopt/run/prepare/sections.h"

#include <onnx/onnx_pb.h>

#include <algorithm>

#include "onnx_memopt/model/io/constants.h"
#include "onnx_memopt/model/io/uses.h"
#include "onnx_memopt/ort/interface/one_node.h"
#include "onnx_memopt/ort/interface/seeds.h"
#include "onnx_memopt/run/prepare/stand_in_filters.h"
#include "onnx_memopt/run/session/program.h"

namespace onnx_memopt::session {
namespace {

constexpr int64_t kLeastHiddenBytes = 256 << 10;
constexpr int64_t kMostRewrittenBytes = 3 << 20;
// A section starts only at a node with weights like these, so no fusion is cut in two.
constexpr int64_t kLeastBytesToStart = 64 << 10;
// A model may have none so large, so less will do once a section is overfull.
constexpr int64_t kLeastBytesToStartLate = 8 << 10;

int64_t WeightBytes(const Model& model, ValueId weight) {
  const ConstantHeader header = HeaderOf(model, weight);
  return BytesOf(header.type, header.Elements());
}

// Of a node that is not folded. Only filters are rewritten, and only quantized weights must be
// constant for a fusion.
bool IgnoresValues(const Node& node) {
  return node.bodies.empty() &&
         (!node.op_type.ends_with("Conv") && node.op_type != "DequantizeLinear" &&
          node.op_type != "ConvInteger");
}

class Cutter {
 public:
  explicit Cutter(const Model& model)
      : model_(model),
        uses_(model),
        follows_(model.nodes().size()),
        home_(model.nodes().size(), SIZE_MAX) {}

  std::vector<Section> Cut(int64_t most_bytes) && {
    const Scope& main = model_[kMainScope];
    const std::span nodes = std::span(main.nodes).first(model_.inference_nodes());
    for (const NodeId id : nodes) follows_[id] = static_cast<char>(FollowsItsReaders(model_[id]));
    for (const NodeId id : nodes) {
      if (follows_[id] != 0) continue;
      Section alone;
      const int64_t own_bytes = Add(id, alone);
      const int64_t bytes = sections_.back().bytes;
      const int64_t least =
          bytes > most_bytes + most_bytes / 2 ? kLeastBytesToStartLate : kLeastBytesToStart;
      if ((own_bytes >= least || !alone.stood_in.empty()) && bytes > 0 &&
          bytes + own_bytes > most_bytes)
        sections_.emplace_back();
      sections_.back().bytes += Add(id, sections_.back());
      home_[id] = sections_.size() - 1;
    }
    for (const ValueId output : std::span(main.outputs).first(model_.inference_outputs())) {
      const NodeId maker = model_[output].producer;
      const bool has_home = maker && follows_[maker] == 0;
      if (!has_home) Need(output, sections_.back());
      Export(output, has_home ? sections_[home_[maker]] : sections_.back());
    }
    for (Section& section : sections_) {
      std::erase_if(section.inputs, [&](ValueId input) {
        const NodeId maker = model_[input].producer;
        if (maker && &sections_[home_[maker]] != &section) Export(input, sections_[home_[maker]]);
        return maker && &sections_[home_[maker]] == &section;
      });
      std::ranges::sort(section.nodes, {}, [&](NodeId id) { return model_[id].index; });
    }
    return std::move(sections_);
  }

 private:
  // The optimizer folds the first kind, and fuses the second into its reader.
  bool FollowsItsReaders(const Node& node) {
    const auto is_constant = [&](ValueId input) {
      const NodeId maker = input ? model_[input].producer : NodeId();
      return !input ||
             (maker ? is_constant_.contains(maker) : model_[input].origin == Origin::kInitializer);
    };
    if (node.bodies.empty() && runtime::SeedKindOf(node) == runtime::SeedKind::kNone &&
        std::ranges::all_of(node.inputs, is_constant)) {
      is_constant_.emplace(&node - model_.nodes().data());
      return true;
    }
    return node.op_type == "DequantizeLinear";
  }

  // The convolution then keeps its plain layout, and whatever follows it stays a node of its own.
  bool AreTooLargeToRewrite(const Node& node, ValueId filters) const {
    return node.Is("Conv") && !ReadsCodes(model_, node) &&
           WeightBytes(model_, filters) > kMostRewrittenBytes &&
           !BytesOfStandIn(model_, uses_, filters);
  }

  bool IsHidden(ValueId weight) const {
    const auto ignores = [&](NodeId reader) {
      return follows_[reader] == 0 &&
             (IgnoresValues(model_[reader]) || AreTooLargeToRewrite(model_[reader], weight));
    };
    return model_[weight].dense != nullptr && !uses_.IsOutput(weight) &&
           WeightBytes(model_, weight) >= kLeastHiddenBytes &&
           (model_[weight].overridable || std::ranges::all_of(uses_.Readers(weight), ignores));
  }

  // These two return the bytes of weights that the section shows more than before.
  int64_t Add(NodeId id, Section& section) {
    std::vector<NodeId> pending = {id};
    int64_t bytes = 0;
    while (!pending.empty()) {
      const Node& node = model_[section.nodes.emplace_back(pending.back())];
      pending.pop_back();
      if (node.Is("Constant") && node.Output(0)) bytes += WeightBytes(model_, node.Output(0));
      for (const ValueId operand : OperandsOf(node)) bytes += Note(operand, section, pending);
    }
    return bytes;
  }

  int64_t Note(ValueId value, Section& section, std::vector<NodeId>& pending) {
    if (!value) return 0;
    const NodeId maker = model_[value].producer;
    if (maker && follows_[maker] != 0) {
      if (section.followers.insert(maker).second) pending.push_back(maker);
    } else if (model_[value].origin != Origin::kInitializer) {
      section.inputs.insert(value);
    } else if (IsHidden(value)) {
      section.hidden.insert(value);
    } else if (section.shown.insert(value).second) {
      const NodeId reader = uses_.OnlyReader(value);
      const std::optional<int64_t> less =
          reader && follows_[reader] == 0 ? BytesOfStandIn(model_, uses_, value) : std::nullopt;
      if (less) section.stood_in.push_back(value);
      return less.value_or(WeightBytes(model_, value));
    }
    return 0;
  }

  void Need(ValueId value, Section& section) {
    std::vector<NodeId> pending;
    Note(value, section, pending);
    if (!pending.empty()) Add(pending[0], section);
  }

  static void Export(ValueId value, Section& section) {
    if (std::ranges::count(section.outputs, value) == 0) section.outputs.push_back(value);
  }

  const Model& model_;
  Uses uses_;
  std::set<NodeId> is_constant_;
  IdVector<NodeId, char> follows_;
  IdVector<NodeId, size_t> home_;
  std::vector<Section> sections_{1};
};

}  // namespace

std::vector<Section> CutIntoSections(const Model& model, int64_t bytes) {
  return Cutter(model).Cut(bytes);
}

onnx::ModelProto ModelOfSection(const Model& model, const Section& section,
                                const std::map<std::string, onnx::ValueInfoProto>& types) {
  onnx::ModelProto proto = runtime::KernelModelLike(model);
  *proto.mutable_functions() = model.proto().functions();
  onnx::GraphProto& graph = *proto.mutable_graph();
  const auto declare = [&](ValueId value, onnx::ValueInfoProto& info) {
    info.set_name(model[value].name);
    if (model[value].declared != nullptr) *info.mutable_type() = *model[value].declared;
  };
  for (const ValueId input : section.inputs)
    *graph.add_input() = types.at(std::string(model[input].name));
  for (const ValueId weight : section.shown) {
    if (model[weight].dense != nullptr) *graph.add_initializer() = *model[weight].dense;
    if (model[weight].sparse != nullptr) *graph.add_sparse_initializer() = *model[weight].sparse;
    if (model[weight].overridable) declare(weight, *graph.add_input());
  }
  for (const ValueId weight : section.hidden) {
    onnx::ValueInfoProto& input = *graph.add_input();
    declare(weight, input);
    if (model[weight].overridable) continue;
    const ConstantHeader header = HeaderOf(model, weight);
    input.clear_type();
    DeclareTensor(model[weight].name, header.type, input);
    for (const int64_t dim : header.dims)
      input.mutable_type()->mutable_tensor_type()->mutable_shape()->add_dim()->set_dim_value(dim);
  }
  for (const NodeId id : section.nodes) {
    *graph.add_node() = *model[id].proto;
    for (const ValueId output : model[id].outputs) {
      if (output && model[output].declared != nullptr &&
          std::ranges::count(section.outputs, output) == 0)
        declare(output, *graph.add_value_info());
    }
  }
  for (const ValueId output : section.outputs) declare(output, *graph.add_output());
  return proto;
}

}  // namespace onnx_memopt::session
