#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "onnx_memopt/model/io/model.h"
#include "onnx_memopt/model/shapes/shapes.h"
#include "onnx_memopt/ort/interface/one_node.h"
#include "onnx_memopt/ort/interface/seeds.h"
#include "onnx_memopt/plan/format/plan.h"

namespace onnx_memopt::runtime {

// From the value where it can tell, since inference may know less.
InputType TypeOf(const ValueShape& shape, const ValueRef& value);

// One node, or a fused group, as a function from `inputs` to `outputs`.
struct KernelCall {
  std::vector<NodeId> nodes;
  std::vector<ValueId> inputs;  // No repeats. Most weights are part of the session instead.
  std::vector<ValueId> outputs;
};

KernelCall CallOf(const Model& model, std::vector<NodeId> nodes);

// Whether equal inputs may give other outputs on the next call.
bool IsStateful(const Model& model, const Shapes& shapes, std::span<const NodeId> nodes);

// Makes a small ONNX Runtime session for each call, and shares it among calls that differ only in
// their tensors.
class Kernels {
 public:
  // Throws Error if a file of weights is absent.
  Kernels(const Model& model, int threads);

  // From now on, empties each large weight of the model once a session has taken it in, unless the
  // plan may need it again. The model is then no longer fit for other uses.
  void ConsumeWeights(Model& model, const Plan& plan);

  // Throws Error if ONNX Runtime has no such kernel.
  std::shared_ptr<const Session> For(const KernelCall& call, std::span<const InputType> types,
                                     const Shapes& shapes);
  std::shared_ptr<const Session> Adder(ElementType type);

 private:
  class Builder;

  std::shared_ptr<const Session> Make(const KernelCall& call, std::span<const InputType> types,
                                      const Shapes& shapes);

  const Model& model_;
  int threads_;
  Seeds seeds_;
  std::map<const onnx::TensorProto*, onnx::TensorProto*> consumable_;
  std::map<std::string, std::shared_ptr<const Session>> sessions_;
};

}  // namespace onnx_memopt::runtime
