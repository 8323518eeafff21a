#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "onnx_memopt/model/io/element_type.h"
#include "onnx_memopt/model/io/model.h"

// Helpers for the code that writes new nodes into an ONNX graph.
namespace onnx_memopt {

// Hands out names that nothing else has, such as "conv__3".
class FreshNames {
 public:
  // Two sources of names with different tags never give the same name.
  explicit FreshNames(std::string tag = "") : tag_(std::move(tag)) {}

  void Reserve(std::string_view name) { taken_.emplace(name); }
  void ReserveValuesOf(const Model& model);
  std::string Fresh(std::string_view stem);

 private:
  std::string tag_;
  boost::unordered_flat_set<std::string> taken_;
  boost::unordered_flat_map<std::string, int64_t> counts_;
};

struct IntAttribute {
  std::string_view name;
  std::vector<int64_t> ints;  // Empty removes the attribute.
  bool is_list = true;
};

inline IntAttribute AxisAttribute(int64_t axis) { return {"axis", {axis}, /*is_list=*/false}; }
void SetAttribute(const IntAttribute& attribute, onnx::NodeProto& node);

// Declares a tensor of unknown rank.
void DeclareTensor(std::string_view name, ElementType type, onnx::ValueInfoProto& info);

// Appends an Identity.
void AddCopy(std::string_view from, std::string_view to, onnx::GraphProto& graph);
// Appends an initializer that has no data yet.
onnx::TensorProto& AddInitializer(std::string_view name, ElementType type,
                                  std::span<const int64_t> dims, onnx::GraphProto& graph);

// Visits each name of a value, in subgraphs too.
using NameVisitor = std::function<void(std::string& name)>;
void ForEachName(onnx::NodeProto& node, const NameVisitor& visit);
void ForEachName(onnx::GraphProto& graph, const NameVisitor& visit);

// Appends nodes to a graph. Each function returns the name of its node's output.
class GraphBuilder {
 public:
  GraphBuilder(onnx::GraphProto& graph, FreshNames& names) : graph_(&graph), names_(&names) {}

  // Without `output`, the output gets a new name.
  std::string Add(std::string_view type, const std::vector<std::string>& inputs,
                  const IntAttribute& attribute = {}, const std::string& output = "");
  // Constants of type int64, of rank 0 and of rank 1.
  std::string Scalar(int64_t number);
  std::string List(const std::vector<int64_t>& numbers);
  // The size of one axis, as a scalar.
  std::string SizeOf(const std::string& tensor, int64_t axis);

  onnx::GraphProto& graph() const { return *graph_; }
  FreshNames& names() const { return *names_; }

 private:
  onnx::TensorProto& AddConstant();

  onnx::GraphProto* graph_;
  FreshNames* names_;
};

}  // namespace onnx_memopt
