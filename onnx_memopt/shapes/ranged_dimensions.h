#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "onnx_memopt/base/dim_range.h"
#include "onnx_memopt/base/id.h"
#include "onnx_memopt/shapes/expr.h"

namespace onnx_memopt {

// A dimension that may take any value in its range. Its symbol counts whole steps, so that a height
// of 64..256:16 is 16 times a symbol, and halves without a remainder.
struct FreeDimension {
  std::string name;
  DimRange range;
  Expr value;
};

// Why an expression must be zero. Without a node, it is the user's own condition.
struct Requirement {
  NodeId node;
  std::string what;
};

// Empty unless a dimension has a range.
struct RangedDimensions {
  std::vector<FreeDimension> free;  // By name. They have the first symbols, in this order.
  std::map<std::string, Expr> related;
  // The model is valid only where each of these is zero. Shapes hold only there.
  std::map<Expr, Requirement, ExprOrder> requirements;

  int64_t symbols() const { return static_cast<int64_t>(free.size()); }
};

}  // namespace onnx_memopt
