#include "onnx_memopt/runtime/half_rounding.h"

#include <onnx/onnx_pb.h>

namespace onnx_memopt::runtime {

// One Identity would not do: a lone float16 node between two float ones is run in float as well.
void ForceRounding(onnx::GraphProto& graph, onnx::NodeProto& node, int slot) {
  const std::string name(node.output(slot));
  const std::string names[] = {name + "/onnx_memopt/made", name + "/onnx_memopt/rounded", name};
  node.set_output(slot, names[0]);
  for (int i = 0; i < 2; ++i) {
    onnx::NodeProto& copy = *graph.add_node();
    copy.set_op_type("Identity");
    copy.add_input(names[i]);
    copy.add_output(names[i + 1]);
  }
}

}  // namespace onnx_memopt::runtime
