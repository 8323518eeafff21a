#include "onnx_memopt/model/shapes/elements.h"

#include <cmath>
#include <cstring>

namespace onnx_memopt {
namespace {

using enum ElementType;

constexpr int64_t kMaxByteWeightElements = 16;

bool IsSigned(ElementType type) {
  return type == kInt8 || type == kInt16 || type == kInt32 || type == kInt64;
}

}  // namespace

bool IsInteger(ElementType type) {
  return IsSigned(type) || type == kBool || type == kUint8 || type == kUint16 || type == kUint32 ||
         type == kUint64;
}

Interval RangeOf(ElementType integer_type) {
  if (integer_type == kBool) return {0, 1};
  const bool is_signed = IsSigned(integer_type);
  const int bits = BitsOf(integer_type) - (is_signed ? 1 : 0);
  const int64_t high = bits >= 63 ? Interval::kNoHigh : (int64_t{1} << bits) - 1;
  return {is_signed ? -high - 1 : 0, high};
}

double RoundedTo(ElementType type, double value) {
  if (type == kDouble || !std::isfinite(value) || value == 0) return value;
  const int digits = type == kFloat ? 24 : type == kFloat16 ? 11 : 8;
  const int least_exponent = type == kFloat16 ? -14 : -126;
  const int shift = std::max(std::ilogb(value), least_exponent) - digits + 1;
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -shift)), shift);
  const bool overflows = std::abs(rounded) >= std::ldexp(1.0, 2 - least_exponent);
  return overflows ? std::copysign(HUGE_VAL, value) : rounded;
}

int64_t MaxKnownElements(ElementType type, bool weight) {
  // Quantized models have many such weights, and no shape comes from them.
  if (weight && (type == kInt8 || type == kUint8)) return kMaxByteWeightElements;
  if (IsInteger(type)) return weight ? kMaxWeightElements : kMaxFoldedElements;
  return IsReal(type) ? kMaxReals : -1;
}

void DecodeElements(std::string_view bytes, ValueShape& shape) {
  const size_t width = BitsOf(shape.type) / 8;
  const auto bits_at = [&](size_t index) {
    uint64_t bits = 0;
    std::memcpy(&bits, &bytes[index * width], width);
    return bits;
  };
  const size_t count = bytes.size() / width;
  if (IsReal(shape.type)) {
    std::vector<Real> reals(count);
    for (size_t i = 0; i < count; ++i) reals[i].number = DecodeReal(shape.type, bits_at(i));
    SetReals(shape, std::move(reals));
    return;
  }
  const size_t spare = IsSigned(shape.type) ? 64 - width * 8 : 0;
  std::vector<Expr> elements;
  elements.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    const int64_t value = static_cast<int64_t>(bits_at(i) << spare) >> spare;
    if (shape.type == kUint64 && value < 0) return;
    elements.emplace_back(shape.type == kBool && value != 0 ? 1 : value);
  }
  shape.elements = std::move(elements);
}

void SetReals(ValueShape& shape, std::vector<Real> reals) {
  shape.reals = std::make_shared<const std::vector<Real>>(std::move(reals));
}

}  // namespace onnx_memopt
