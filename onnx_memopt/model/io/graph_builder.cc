#include "onnx_memopt/model/io/graph_builder.h"

#include <onnx/onnx_pb.h>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/model/io/erase_if.h"

namespace onnx_memopt {

void FreshNames::ReserveValuesOf(const Model& model) {
  for (const Value& value : model.values()) Reserve(value.name);
}

std::string FreshNames::Fresh(std::string_view stem) {
  int64_t& count = counts_[std::string(stem)];
  while (true) {
    std::string name = Format("{}__{}{}", stem, tag_, count++);
    if (taken_.insert(name).second) return name;
  }
}

void SetAttribute(const IntAttribute& attribute, onnx::NodeProto& node) {
  EraseIf(*node.mutable_attribute(),
          [&](const onnx::AttributeProto& old) { return old.name() == attribute.name; });
  if (attribute.ints.empty()) return;
  onnx::AttributeProto& added = *node.add_attribute();
  added.set_name(attribute.name);
  added.set_type(attribute.is_list ? onnx::AttributeProto::INTS : onnx::AttributeProto::INT);
  if (attribute.is_list) {
    added.mutable_ints()->Add(attribute.ints.begin(), attribute.ints.end());
  } else {
    added.set_i(attribute.ints[0]);
  }
}

void DeclareTensor(std::string_view name, ElementType type, onnx::ValueInfoProto& info) {
  info.set_name(name);
  info.mutable_type()->mutable_tensor_type()->set_elem_type(static_cast<int32_t>(type));
}

void AddCopy(std::string_view from, std::string_view to, onnx::GraphProto& graph) {
  FreshNames unused;
  GraphBuilder(graph, unused).Add("Identity", {std::string(from)}, {}, std::string(to));
}

onnx::TensorProto& AddInitializer(std::string_view name, ElementType type,
                                  std::span<const int64_t> dims, onnx::GraphProto& graph) {
  onnx::TensorProto& tensor = *graph.add_initializer();
  tensor.set_name(name);
  tensor.set_data_type(static_cast<int32_t>(type));
  tensor.mutable_dims()->Add(dims.begin(), dims.end());
  return tensor;
}

void ForEachName(onnx::NodeProto& node, const NameVisitor& visit) {
  for (std::string& name : *node.mutable_input()) visit(name);
  for (std::string& name : *node.mutable_output()) visit(name);
  for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.has_g()) ForEachName(*attribute.mutable_g(), visit);
    for (onnx::GraphProto& graph : *attribute.mutable_graphs()) ForEachName(graph, visit);
  }
}

void ForEachName(onnx::GraphProto& graph, const NameVisitor& visit) {
  for (auto* list : {graph.mutable_input(), graph.mutable_output(), graph.mutable_value_info()}) {
    for (onnx::ValueInfoProto& value : *list) visit(*value.mutable_name());
  }
  for (onnx::TensorProto& tensor : *graph.mutable_initializer()) visit(*tensor.mutable_name());
  for (auto& sparse : *graph.mutable_sparse_initializer())
    visit(*sparse.mutable_values()->mutable_name());
  for (onnx::NodeProto& node : *graph.mutable_node()) ForEachName(node, visit);
}

std::string GraphBuilder::Add(std::string_view type, const std::vector<std::string>& inputs,
                              const IntAttribute& attribute, const std::string& output) {
  onnx::NodeProto& node = *graph_->add_node();
  node.set_op_type(type);
  node.mutable_input()->Add(inputs.begin(), inputs.end());
  node.add_output(output.empty() ? names_->Fresh(type) : output);
  SetAttribute(attribute, node);
  return node.output(0);
}

onnx::TensorProto& GraphBuilder::AddConstant() {
  Add("Constant", {});
  onnx::AttributeProto& value = *graph_->mutable_node()->rbegin()->add_attribute();
  value.set_name("value");
  value.set_type(onnx::AttributeProto::TENSOR);
  value.mutable_t()->set_data_type(onnx::TensorProto::INT64);
  return *value.mutable_t();
}

std::string GraphBuilder::Scalar(int64_t number) {
  AddConstant().add_int64_data(number);
  return graph_->node().rbegin()->output(0);
}

std::string GraphBuilder::List(const std::vector<int64_t>& numbers) {
  onnx::TensorProto& tensor = AddConstant();
  tensor.add_dims(std::ssize(numbers));
  tensor.mutable_int64_data()->Add(numbers.begin(), numbers.end());
  return graph_->node().rbegin()->output(0);
}

std::string GraphBuilder::SizeOf(const std::string& tensor, int64_t axis) {
  return Add("Gather", {Add("Shape", {tensor}), Scalar(axis)});
}

}  // namespace onnx_memopt
