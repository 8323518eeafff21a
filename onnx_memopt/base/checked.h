#pragma once

#include <cstdint>

#include "onnx_memopt/error.h"

namespace onnx_memopt {

// Caught where the tensor or buffer at fault can be named.
class Overflow : public Error {
 public:
  Overflow() : Error("a size is too large: it overflows 64 bits") {}
};

inline int64_t CheckedAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw Overflow();
  return sum;
}

inline int64_t CheckedMul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) throw Overflow();
  return product;
}

// For value >= 0 and alignment > 0.
inline int64_t AlignUp(int64_t value, int64_t alignment) {
  return CheckedAdd(value, alignment - 1) / alignment * alignment;
}

}  // namespace onnx_memopt
