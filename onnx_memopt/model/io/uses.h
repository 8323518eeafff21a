#pragma once

#include <functional>
#include <span>
#include <vector>

#include "onnx_memopt/model/io/model.h"

// Analyses of a model's graph: who reads each value, and which values are the same in every run.
namespace onnx_memopt {

// A node inside a subgraph is the reader of what it takes from outside, and its owner is not.
class Uses {
 public:
  explicit Uses(const Model& model);

  // In the order of their IDs. A node that takes the value in several slots is listed once.
  std::span<const NodeId> Readers(ValueId value) const {
    return std::span(readers_).subspan(starts_[value.index()],
                                       starts_[value.index() + 1] - starts_[value.index()]);
  }
  // Whether it is an output of the main graph or of a subgraph.
  bool IsOutput(ValueId value) const { return is_output_[value] != 0; }
  bool IsUsed(ValueId value) const { return IsOutput(value) || !Readers(value).empty(); }
  // The ID that names nothing, unless one node reads the value and it is no output.
  NodeId OnlyReader(ValueId value) const {
    return !IsOutput(value) && Readers(value).size() == 1 ? Readers(value)[0] : NodeId();
  }

 private:
  std::vector<int32_t> starts_;
  std::vector<NodeId> readers_;
  IdVector<ValueId, char> is_output_;
};

// How many operands name each value, as a runtime counts them that frees a tensor after its last
// read. Here the owner of a subgraph reads what that captures, once. Nodes for which `reads_bytes`
// is false are left out.
IdVector<ValueId, int32_t> CountOperands(const Model& model, bool (*reads_bytes)(const Node&));

// A weight that neither the caller nor a training step can replace.
bool IsFixedWeight(const Model& model, ValueId value);

// How a node's outputs depend on a run.
enum class Varies : uint8_t { kWithInputs, kAlways, kNever };

// Marks the values that may differ from run to run: inputs, weights that a training step updates,
// the outputs of nodes with subgraphs, and whatever is computed from these. `rule` is asked about
// every other node. It can say that a random operator always varies, or that Shape never does.
// Without `with_training_step`, no weight is updated.
IdVector<ValueId, char> FindVarying(const Model& model,
                                    const std::function<Varies(const Node&)>& rule,
                                    bool with_training_step = true);

}  // namespace onnx_memopt
