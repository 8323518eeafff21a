#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "onnx_memopt/base/id.h"
#include "onnx_memopt/io/element_type.h"
#include "onnx_memopt/io/model.h"
#include "onnx_memopt/shapes/assumptions.h"
#include "onnx_memopt/shapes/expr.h"

namespace onnx_memopt {

using Dims = std::vector<Expr>;

// What is known of one value before a run.
struct ValueShape {
  // kUndefined if unknown, and for a sequence, map or optional.
  ElementType type = ElementType::kUndefined;
  // Absent if the rank is unknown, and for what is not a tensor.
  std::optional<Dims> dims;
  // Enough for every run under the assumptions. Absent if there is no such number.
  std::optional<int64_t> bytes;
  // A small integer or bool tensor's elements, where weights and shapes alone decide them.
  std::optional<std::vector<Expr>> elements;

  // Whether every dimension is a number, so that `bytes` is no mere bound.
  bool IsExact() const;
  // Only with `dims`.
  Expr ElementCount() const;
};

class Shapes {
 public:
  IdVector<ValueId, ValueShape> values;
  // False for a branch or body that cannot run under the assumptions.
  IdVector<ScopeId, bool> may_run;
  // As the plan records them: inferring again from these gives the same result. Whatever --shape
  // said of an input's named or unnamed dimensions is in `dims` here.
  Assumptions assumptions;
  // The weights whose values decided a shape, directly or not. In order of ID.
  std::vector<ValueId> constants_used;
  std::vector<std::string> warnings;

  const ValueShape& operator[](ValueId value) const { return values[value]; }
  // For a value without `bytes`: the node that caused it, and the flag that would fix it. It names
  // nodes by their positions at the time of the call.
  std::string WhyUnsized(const Model& model, ValueId value) const;
};

// Throws Error on an unbound or unknown dimension, and on sizes at which the model is invalid.
Shapes InferShapes(const Model& model, const Assumptions& assumptions);

}  // namespace onnx_memopt
