#include "onnx_memopt/model/io/inline_functions.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/graph_builder.h"
#include "onnx_memopt/model/io/model.h"

namespace onnx_memopt {
namespace {

template <typename Visit>
void ForEachSubgraph(onnx::NodeProto& node, const Visit& visit) {
  for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.has_g()) visit(*attribute.mutable_g());
    for (onnx::GraphProto& graph : *attribute.mutable_graphs()) visit(graph);
  }
}

// Gives each attribute that refers to one of the function's the caller's value, or the default.
void BindAttributes(onnx::NodeProto& node, const onnx::NodeProto& call,
                    const onnx::FunctionProto& function) {
  ForEachSubgraph(node, [&](onnx::GraphProto& graph) {
    for (onnx::NodeProto& inner : *graph.mutable_node()) BindAttributes(inner, call, function);
  });
  auto& attributes = *node.mutable_attribute();
  for (int i = attributes.size(); i-- > 0;) {
    if (attributes[i].ref_attr_name().empty()) continue;
    const onnx::AttributeProto* value = nullptr;
    for (const auto* list : {&function.attribute_proto(), &call.attribute()}) {
      for (const onnx::AttributeProto& given : *list) {
        if (given.name() == attributes[i].ref_attr_name()) value = &given;
      }
    }
    if (value == nullptr) {
      attributes.DeleteSubrange(i, 1);
      continue;
    }
    const std::string name(attributes[i].name());
    attributes[i] = *value;
    attributes[i].set_name(name);
  }
}

class Inliner {
 public:
  explicit Inliner(onnx::ModelProto& model) : model_(model) {
    for (onnx::FunctionProto& function : *model.mutable_functions()) {
      const Key key{CanonicalDomain(function.domain()), function.name(), function.overload()};
      if (!functions_.try_emplace(key, Function{&function}).second) {
        Fail("the function {} is defined twice", Quoted(function.name()));
      }
    }
  }

  void Run() {
    std::vector<onnx::GraphProto*> graphs = {model_.mutable_graph()};
    for (onnx::TrainingInfoProto& training : *model_.mutable_training_info()) {
      if (training.has_initialization()) graphs.push_back(training.mutable_initialization());
      if (training.has_algorithm()) graphs.push_back(training.mutable_algorithm());
    }
    Size added;
    for (onnx::GraphProto* graph : graphs) {
      ForEachName(*graph, [&](const std::string& name) { taken_.insert(name); });
      for (onnx::NodeProto& node : *graph->mutable_node()) AddCalls(node, added, 0);
    }
    for (onnx::GraphProto* graph : graphs) ExpandGraph(*graph, 0);
    model_.clear_functions();
  }

 private:
  using Key = std::tuple<std::string_view, std::string_view, std::string_view>;

  struct Size {
    int64_t nodes = 0;
    int64_t bytes = 0;

    void Add(Size more) {
      nodes += more.nodes;
      bytes += more.bytes;
      if (nodes <= kMaxInlinedNodes && bytes <= kMaxInlinedBytes) return;
      Fail("its functions are too large when inlined: the limits are {} nodes and {}",
           kMaxInlinedNodes, HumanBytes(kMaxInlinedBytes));
    }
  };

  struct Function {
    onnx::FunctionProto* proto;
    bool entered = false;
    std::optional<Size> size;
  };

  static void RequireDepth(int depth) {
    if (depth > kMaxCallDepth)
      Fail("function calls and subgraphs nest too deep: the limit is {} levels", kMaxCallDepth);
  }

  Function* Callee(const onnx::NodeProto& node) {
    const auto found =
        functions_.find({CanonicalDomain(node.domain()), node.op_type(), node.overload()});
    return found != functions_.end() ? &found->second : nullptr;
  }

  // Measures before anything is copied, so that a file which would explode is refused at once.
  void AddCalls(onnx::NodeProto& node, Size& total, int depth) {
    RequireDepth(depth);
    ForEachSubgraph(node, [&](onnx::GraphProto& graph) {
      for (onnx::NodeProto& inner : *graph.mutable_node()) AddCalls(inner, total, depth + 1);
    });
    Function* function = Callee(node);
    if (function == nullptr) return;
    if (!function->size) {
      if (std::exchange(function->entered, true)) {
        Fail("the function {} is recursive: it calls itself, directly or through others",
             Quoted(node.op_type()));
      }
      Size size{function->proto->node_size(),
                static_cast<int64_t>(function->proto->ByteSizeLong())};
      for (onnx::NodeProto& inner : *function->proto->mutable_node())
        AddCalls(inner, size, depth + 1);
      function->size = size;
      for (const auto& opset : function->proto->opset_import()) Import(opset);
    }
    total.Add(*function->size);
  }

  void Import(const onnx::OperatorSetIdProto& opset) {
    const auto same_domain = [&](const onnx::OperatorSetIdProto& other) {
      return CanonicalDomain(other.domain()) == CanonicalDomain(opset.domain());
    };
    if (std::ranges::none_of(model_.opset_import(), same_domain))
      *model_.add_opset_import() = opset;
  }

  // New nodes are appended, and then only pointers move.
  void ExpandGraph(onnx::GraphProto& graph, int depth) {
    std::vector<onnx::NodeProto*> order;
    std::vector<onnx::NodeProto*> calls;
    for (int i = 0, count = graph.node_size(); i < count; ++i) {
      ExpandNode(graph, *graph.mutable_node(i), order, calls, depth);
    }
    std::ranges::copy(calls, std::ranges::copy(order, graph.mutable_node()->pointer_begin()).out);
    graph.mutable_node()->DeleteSubrange(static_cast<int>(order.size()),
                                         static_cast<int>(calls.size()));
  }

  void ExpandNode(onnx::GraphProto& graph, onnx::NodeProto& node,
                  std::vector<onnx::NodeProto*>& order, std::vector<onnx::NodeProto*>& calls,
                  int depth) {
    RequireDepth(depth);
    const Function* function = Callee(node);
    if (function == nullptr) {
      ForEachSubgraph(node, [&](onnx::GraphProto& body) { ExpandGraph(body, depth + 1); });
      order.push_back(&node);
      return;
    }
    calls.push_back(&node);
    const int first = graph.node_size();
    AppendBody(graph, node, *function->proto);
    for (int i = first, end = graph.node_size(); i < end; ++i) {
      // A caller's attributes may be large, and used many times.
      copied_.Add({1, static_cast<int64_t>(graph.node(i).ByteSizeLong())});
      ExpandNode(graph, *graph.mutable_node(i), order, calls, depth + 1);
    }
  }

  void AppendBody(onnx::GraphProto& graph, const onnx::NodeProto& call,
                  const onnx::FunctionProto& function) {
    if (call.input_size() > function.input_size() || call.output_size() > function.output_size()) {
      Fail("a call of the function {} has more inputs or outputs than the function",
           Quoted(function.name()));
    }
    const std::string prefix = Format("{}_{}/", function.name(), calls_++);
    std::unordered_map<std::string, std::string> names = {{"", ""}};
    for (int i = 0; i < function.input_size(); ++i) {
      names[function.input(i)] = i < call.input_size() ? call.input(i) : "";
    }
    std::vector<int> passed_on;  // Outputs that are inputs, or that are listed twice.
    for (int i = 0; i < call.output_size(); ++i) {
      if (call.output(i).empty()) continue;
      if (!names.try_emplace(function.output(i), call.output(i)).second) passed_on.push_back(i);
    }
    for (const onnx::NodeProto& original : function.node()) {
      onnx::NodeProto& node = *graph.add_node() = original;
      ForEachName(node, [&](std::string& name) {
        const auto [entry, added] = names.try_emplace(name);
        if (added) entry->second = Unused(prefix + name);
        name = entry->second;
      });
      if (!node.name().empty()) node.set_name(prefix + std::string(node.name()));
      BindAttributes(node, call, function);
    }
    for (const int i : passed_on) {
      AddCopy(names[function.output(i)], call.output(i), graph);
    }
  }

  std::string Unused(std::string name) {
    while (!taken_.insert(name).second) name += '_';
    return name;
  }

  onnx::ModelProto& model_;
  std::map<Key, Function> functions_;
  std::unordered_set<std::string> taken_;
  Size copied_;
  int64_t calls_ = 0;
};

}  // namespace

void InlineFunctions(onnx::ModelProto& model) {
  if (model.functions_size() > 0 && model.has_graph()) Inliner(model).Run();
}

}  // namespace onnx_memopt
