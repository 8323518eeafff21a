#include "onnx_memopt/model/io/element_type.h"

#include <array>
#include <bit>
#include <cmath>

#include "onnx_memopt/base/checked.h"

namespace onnx_memopt {
namespace {

struct TypeFacts {
  std::string_view name;
  int bits;
};

constexpr auto kTypes = std::to_array<TypeFacts>({
    {"undefined", 0},      {"float", 32},       {"uint8", 8},          {"int8", 8},
    {"uint16", 16},        {"int16", 16},       {"int32", 32},         {"int64", 64},
    {"string", 0},         {"bool", 8},         {"float16", 16},       {"double", 64},
    {"uint32", 32},        {"uint64", 64},      {"complex64", 64},     {"complex128", 128},
    {"bfloat16", 16},      {"float8e4m3fn", 8}, {"float8e4m3fnuz", 8}, {"float8e5m2", 8},
    {"float8e5m2fnuz", 8}, {"uint4", 4},        {"int4", 4},           {"float4e2m1", 4},
    {"float8e8m0", 8},     {"uint2", 2},        {"int2", 2},
});

const TypeFacts& FactsOf(ElementType type) {
  const auto index = static_cast<size_t>(type);
  return kTypes[index < kTypes.size() ? index : 0];
}

}  // namespace

int BitsOf(ElementType type) { return FactsOf(type).bits; }

bool IsReal(ElementType type) {
  using enum ElementType;
  return type == kFloat || type == kDouble || type == kFloat16 || type == kBfloat16;
}

double DecodeReal(ElementType type, uint64_t bits) {
  if (type == ElementType::kDouble) return std::bit_cast<double>(bits);
  if (type != ElementType::kFloat16)
    return std::bit_cast<float>(static_cast<uint32_t>(bits << (32 - BitsOf(type))));
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<double>(bits & 1023);
  double magnitude = std::ldexp(exponent == 0 ? 2 * fraction : 1024 + fraction, exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? HUGE_VAL : std::nan("");
  return (bits >> 15) != 0 ? -magnitude : magnitude;
}

std::string_view NameOf(ElementType type) { return FactsOf(type).name; }

int64_t BytesOf(ElementType type, int64_t elements) {
  const int bits = BitsOf(type);
  return CheckedAdd(CheckedMul(elements / 8, bits), (elements % 8 * bits + 7) / 8);
}

}  // namespace onnx_memopt
