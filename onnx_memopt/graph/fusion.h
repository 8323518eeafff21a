#pragma once

#include <span>
#include <vector>

#include "onnx_memopt/target/target.h"

namespace onnx_memopt {

struct Fusion {
  // Each in running order. A group runs as one kernel where its last node stands. Only a
  // DequantizeLinear at the head of a chain can be in several.
  std::vector<std::vector<NodeId>> groups;
  IdVector<NodeId, int32_t> group_ended;  // The group whose last node this is, or -1.
  IdVector<NodeId, char> is_absorbed;  // Only its groups read its output, so it never runs alone.
};

// Finds the target's chains in the main graph, longest first. `exposed` values must exist.
Fusion FindFusion(const Model& model, const Shapes& shapes, const Target& target,
                  std::span<const ValueId> exposed);

}  // namespace onnx_memopt
