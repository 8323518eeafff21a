#pragma once

#include "onnx_memopt/format/reuse.h"
#include "onnx_memopt/graph/dataflow.h"
#include "onnx_memopt/graph/operator_traits.h"
#include "onnx_memopt/io/model.h"
#include "onnx_memopt/shapes/shapes.h"

namespace onnx_memopt {

// Whether they are proven to have equally many elements.
bool SameCount(const ValueShape& a, const ValueShape& b);

// Whether a Dropout may change its input.
bool DropsOut(const Node& node, const Shapes& shapes);

// Records in `dataflow` each way, of the `allowed` kinds, in which the node's outputs could share
// bytes with its inputs. Sizes and residences must be there already.
void AddReuseChances(NodeId id, const Node& node, const OperatorTraits& traits,
                     const Shapes& shapes, ReuseSet allowed, Dataflow& dataflow);

}  // namespace onnx_memopt
