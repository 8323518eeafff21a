#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "onnx_memopt/model/shapes/shapes.h"

// The values of small tensors, from which exporters compute shapes.
namespace onnx_memopt {

inline constexpr int64_t kMaxWeightElements = 1024;
inline constexpr int64_t kMaxFoldedElements = 128;
inline constexpr int64_t kMaxReals = 16;
// An integer tensor up to this size gets a symbol for each element that only a run can tell.
inline constexpr int64_t kMaxUnknownElements = 8;

// A floating-point value: `number`, or a dimension on its way through floating point.
struct Real {
  double number = 0;
  // If `denominator` is positive, the value is the float nearest to this fraction.
  Expr numerator;
  int64_t denominator = 0;

  bool IsNumber() const { return denominator == 0; }
};

// Bool counts as an integer type; those below a byte do not.
bool IsInteger(ElementType type);
Interval RangeOf(ElementType integer_type);
// The nearest value of a real type.
double RoundedTo(ElementType type, double value);

// How many elements of this type are worth knowing.
int64_t MaxKnownElements(ElementType type, bool weight);
// Fills `elements` or `reals` from data laid out as ONNX's raw_data.
void DecodeElements(std::string_view bytes, ValueShape& shape);
void SetReals(ValueShape& shape, std::vector<Real> reals);

}  // namespace onnx_memopt
