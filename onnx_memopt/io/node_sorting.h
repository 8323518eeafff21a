#pragma once

#include <optional>
#include <vector>

#include "onnx_memopt/io/model.h"

namespace onnx_memopt {

// The scope's nodes with each after those that it needs, and otherwise as they were; nothing if
// they are so already. Throws Error on a cycle.
std::optional<std::vector<NodeId>> OrderThatCanRun(const Model& model, ScopeId scope);

}  // namespace onnx_memopt
