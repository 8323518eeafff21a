#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "onnx_memopt/base/id.h"
#include "onnx_memopt/error.h"
#include "onnx_memopt/model/io/element_type.h"
#include "onnx_memopt/model/io/model.h"
#include "onnx_memopt/model/shapes/assumptions.h"
#include "onnx_memopt/model/shapes/expr.h"

namespace onnx_memopt {

using Dims = std::vector<Expr>;

struct Contents;
struct Real;

// What is known of one value before a run.
struct ValueShape {
  // kUndefined if unknown, and for a sequence, map or optional.
  ElementType type = ElementType::kUndefined;
  // Absent if the rank is unknown, and for what is not a tensor.
  std::optional<Dims> dims;
  // Enough for every run under the assumptions. Absent if there is no such number. A value of
  // unknown rank may have it too.
  std::optional<int64_t> bytes;
  // A small integer or bool tensor's elements. Those that weights and bound shapes decide are
  // numbers; the others hold symbols.
  std::optional<std::vector<Expr>> elements;
  // The same for a small floating-point tensor.
  std::shared_ptr<const std::vector<Real>> reals;
  // The element count, where more is known of it than of the dimensions.
  std::shared_ptr<const Expr> count;
  // What a sequence, optional or map holds.
  std::shared_ptr<const Contents> contents;

  // Whether every dimension is a number, so that `bytes` is no mere bound.
  bool IsExact() const;
  // Only with `dims` or `count`.
  Expr ElementCount() const;
};

// Why values have no size. One cause serves all that follow from it.
struct UnsizedCause {
  enum class Kind : uint8_t {
    kNoLayout,
    kUnknownOperator,
    kUnknownShape,
    kUnbounded,
    kInvalid,
  };

  Kind kind = Kind::kUnknownShape;
  ValueId origin;
  int32_t axis = -1;
  std::string detail;
};

class Shapes {
 public:
  IdVector<ValueId, ValueShape> values;
  // False for a branch or body that cannot run under the assumptions.
  IdVector<ScopeId, bool> may_run;
  // As the plan records them: inferring again from these gives the same result. Whatever --shape
  // said of an input's named or unnamed dimensions is in `dims` here.
  Assumptions assumptions;
  RangedDimensions ranged;
  // The weights whose values decided a shape, directly or not. In order of ID.
  std::vector<ValueId> constants_used;
  std::vector<Message> warnings;
  std::vector<UnsizedCause> causes;
  IdVector<ValueId, int32_t> cause_of;  // An index into `causes`, or -1.

  const ValueShape& operator[](ValueId value) const { return values[value]; }
  // For a value without `bytes`: the node that caused it, and the flag that would fix it. It names
  // nodes by their positions at the time of the call.
  Message WhyUnsized(const Model& model, ValueId value) const;
  // The weights from which the `elements` of these values were worked out. In order of ID.
  std::vector<ValueId> WeightsBehind(const Model& model, std::span<const ValueId> folded) const;
};

// The dimensions, if each is a number.
std::optional<std::vector<int64_t>> ExactShape(const ValueShape& shape);

// "[1, 3, n+1]".
std::string ToString(const Dims& dims);

}  // namespace onnx_memopt
