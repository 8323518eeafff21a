#pragma once

#include "onnx_memopt/io/model.h"
#include "onnx_memopt/shapes/shapes.h"

namespace onnx_memopt::runtime {

// The type of the `seed` attribute of an operator that may draw random numbers.
enum class SeedKind : uint8_t { kNone, kFloat, kInt };
SeedKind SeedKindOf(const Node& node);

// Whether equal inputs may give other outputs on the next call.
bool IsStateful(const Model& model, const Shapes& shapes, const Node& node);

// Whether the executor runs the node's subgraphs itself. Any other node is one kernel, with its
// subgraphs inside it.
bool IsSteppedInto(const Model& model, const Shapes& shapes, const Node& node);

}  // namespace onnx_memopt::runtime
