#pragma once

#include <vector>

#include "onnx_memopt/model/io/model.h"

namespace onnx_memopt::session {

// What holds of a prepared model at every shape. It never changes, so runs may share it.
class Program {
 public:
  Program(const Model& model, int64_t block_channels);

  // As LazyOrder gives it.
  const std::vector<NodeId>& OrderOf(ScopeId scope) const { return orders_[scope]; }
  // Whether the node at `position` of the value's own scope, or a later one, needs the value.
  bool IsNeededFrom(ValueId value, size_t position) const { return uses_end_[value] > position; }
  // Whether the session runs the node's subgraphs itself.
  bool IsSteppedInto(NodeId node) const { return is_stepped_into_[node] != 0; }
  // 0 unless the value is an image in blocks of channels.
  int32_t BlockOf(ValueId value) const {
    return layouts_[value] == Layout::kBlocked ? block_channels_ : 0;
  }

 private:
  enum class Layout : uint8_t { kPlain, kBlocked, kSpeltOut };

  Layout LayoutMadeBy(const Node& node) const;
  void AddScope(const Model& model, ScopeId scope);

  IdVector<ScopeId, std::vector<NodeId>> orders_;
  IdVector<ValueId, size_t> uses_end_;
  IdVector<NodeId, char> is_stepped_into_;
  IdVector<ValueId, Layout> layouts_;
  int32_t block_channels_;
};

// The nodes that run. What is computed from weights alone waits until it is needed.
std::vector<NodeId> LazyOrder(const Model& model, ScopeId scope);

// The values that a node reads: its inputs, and then what its subgraphs take from outside.
std::vector<ValueId> OperandsOf(const Node& node);

}  // namespace onnx_memopt::session
