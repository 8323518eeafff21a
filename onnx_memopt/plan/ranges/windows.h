#pragma once

#include <cstdint>
#include <optional>

#include "onnx_memopt/graph/operator_traits.h"
#include "onnx_memopt/shapes/shapes.h"

namespace onnx_memopt::ranges {

// False for an axis that is out of range. A negative one counts from the end.
bool HasOnlyOnesBefore(const Dims& dims, int64_t axis);

// If an output is a contiguous window on the node's first input at every binding: where it starts.
// The outputs before it take `earlier_bytes`. All of them and that input have known dimensions.
std::optional<Expr> ProvenWindowShift(const Node& node, WindowRule rule, const Shapes& shapes,
                                      const Expr& earlier_bytes);

}  // namespace onnx_memopt::ranges
