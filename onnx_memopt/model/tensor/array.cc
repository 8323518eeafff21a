#include "onnx_memopt/model/tensor/array.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/base/fail.h"

namespace onnx_memopt::runtime {
namespace {

using enum ElementType;

// Rounds to the nearest, and a tie to the even one.
struct Half {
  Half() = default;
  explicit Half(double number) {
    // The bits for 2^16 are those of infinity, and the ones above them are NaNs.
    const double size = std::isnan(number) ? 0x1.8p16 : std::min(std::abs(number), 0x1p16);
    const int exponent = size < 0x1p-14 ? -14 : std::ilogb(size);
    const int fraction = static_cast<int>(std::nearbyint(std::ldexp(size, 10 - exponent)));
    bits = (std::signbit(number) ? 0x8000 : 0) | (((exponent + 14) << 10) + fraction);
  }
  explicit operator double() const { return DecodeReal(kFloat16, bits); }

  uint16_t bits;
};

// Rounds towards zero.
struct BrainHalf {
  BrainHalf() = default;
  explicit BrainHalf(double number)
      : bits(std::bit_cast<uint32_t>(static_cast<float>(number)) >> 16) {}
  explicit operator double() const { return DecodeReal(kBfloat16, bits); }

  uint16_t bits;
};

// Calls `visit` with a value of the C++ type that holds one number. False if there is none.
template <typename Visit>
bool WithNumberType(ElementType type, Visit visit) {
  const auto with = [&](auto zero) {
    visit(zero);
    return true;
  };
  switch (type) {
    case kFloat:
    case kComplex64:
      return with(float{});
    case kDouble:
    case kComplex128:
      return with(double{});
    case kFloat16:
      return with(Half{});
    case kBfloat16:
      return with(BrainHalf{});
    case kInt8:
      return with(int8_t{});
    case kUint8:
    case kBool:
      return with(uint8_t{});
    case kInt16:
      return with(int16_t{});
    case kUint16:
      return with(uint16_t{});
    case kInt32:
      return with(int32_t{});
    case kUint32:
      return with(uint32_t{});
    case kInt64:
      return with(int64_t{});
    case kUint64:
      return with(uint64_t{});
    default:
      return false;
  }
}

}  // namespace

int64_t ElementCount(std::span<const int64_t> shape) {
  if (std::ranges::count(shape, 0) > 0) return 0;
  int64_t count = 1;
  for (const int64_t dim : shape) count = CheckedMul(count, dim);
  return count;
}

std::string Describe(ElementType type, std::span<const int64_t> shape) {
  return fmt::format("{}[{}]", NameOf(type), fmt::join(shape, ","));
}

bool IsFloatingPoint(ElementType type) {
  return IsReal(type) || type == kComplex64 || type == kComplex128;
}

std::vector<double> Numbers(const Array& array) {
  std::vector<double> numbers;
  WithNumberType(array.type, [&](auto number) {
    numbers.resize(array.bytes.size() / sizeof number);
    for (size_t i = 0; i < numbers.size(); ++i) {
      std::memcpy(&number, &array.bytes[i * sizeof number], sizeof number);
      numbers[i] = static_cast<double>(number);
    }
  });
  return numbers;
}

double Difference(const Array& expected, const Array& found) {
  if (expected == found) return 0;
  const std::vector<double> wanted = Numbers(expected);
  const std::vector<double> got = Numbers(found);
  if (expected.type != found.type || expected.shape != found.shape || wanted.empty())
    return INFINITY;
  double largest = 0;
  double worst = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (std::isfinite(wanted[i])) largest = std::max(largest, std::abs(wanted[i]));
    if (wanted[i] == got[i] || (std::isnan(wanted[i]) && std::isnan(got[i]))) continue;
    if (!std::isfinite(wanted[i] - got[i])) return INFINITY;
    worst = std::max(worst, std::abs(wanted[i] - got[i]));
  }
  return worst == 0 ? 0 : worst / largest;
}

void AppendNumber(ElementType type, double number, std::string& bytes) {
  const bool known = WithNumberType(type, [&]<typename T>(T element) {
    if constexpr (std::is_integral_v<T>) {
      const double end = type == kBool ? 2 : std::ldexp(1.0, std::numeric_limits<T>::digits);
      if (number != std::trunc(number) || number < std::numeric_limits<T>::min() || number >= end) {
        Fail("{} cannot hold {}", NameOf(type), number);
      }
    }
    element = static_cast<T>(number);
    bytes.append(reinterpret_cast<const char*>(&element), sizeof element);
  });
  if (!known) Fail("{} cannot hold {}", NameOf(type), number);
}

}  // namespace onnx_memopt::runtime
