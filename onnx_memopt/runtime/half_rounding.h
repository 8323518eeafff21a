#pragma once

#include "onnx_memopt/io/proto_fwd.h"

namespace onnx_memopt::runtime {

// ONNX Runtime runs most float16 operators in float, and between two of them it does not round,
// whereas a tensor in an arena is always rounded. This makes a session round an output of `node`,
// by passing it through nodes, added to `graph`, that ONNX Runtime keeps in float16.
void ForceRounding(onnx::GraphProto& graph, onnx::NodeProto& node, int slot);

}  // namespace onnx_memopt::runtime
