#pragma once

#include <cstdint>
#include <string_view>

namespace onnx_memopt {

// The numbers are those of ONNX's TensorProto.DataType. A newer model may hold others.
enum class ElementType : int32_t {
  kUndefined = 0,
  kFloat,
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kInt32,
  kInt64,
  kString,
  kBool,
  kFloat16,
  kDouble,
  kUint32,
  kUint64,
  kComplex64,
  kComplex128,
  kBfloat16,
  kFloat8E4M3Fn,
  kFloat8E4M3Fnuz,
  kFloat8E5M2,
  kFloat8E5M2Fnuz,
  kUint4,
  kInt4,
  kFloat4E2M1,
  kFloat8E8M0,
  kUint2,
  kInt2,
};

// 0 for a type with no fixed layout: strings, and types unknown to us.
int BitsOf(ElementType type);

// The four floating-point types of 16 bits or more.
bool IsReal(ElementType type);
// The value of one of those, from its low bits.
double DecodeReal(ElementType type, uint64_t bits);

// As ONNX's text syntax spells it: "float", "int4".
std::string_view NameOf(ElementType type);

// Rounds up once, over the whole tensor. Throws Overflow.
int64_t BytesOf(ElementType type, int64_t elements);

}  // namespace onnx_memopt
