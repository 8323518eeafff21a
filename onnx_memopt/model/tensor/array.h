#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "onnx_memopt/model/io/element_type.h"

namespace onnx_memopt::runtime {

// A tensor that owns its elements.
struct Array {
  ElementType type = ElementType::kUndefined;
  std::vector<int64_t> shape;
  std::string bytes;  // As ONNX's raw_data would hold them.
  std::vector<std::string> strings;

  bool operator==(const Array&) const = default;
};

// Any value: one array for a tensor, the elements of a sequence, the keys and then the values of a
// map, and nothing for an empty optional.
using Datum = std::vector<Array>;

// Inputs by name. For an input that is a sequence, the first axis runs over its elements.
using Feeds = std::map<std::string, Array>;

// Throws Overflow.
int64_t ElementCount(std::span<const int64_t> shape);
// "float[1,3,224,224]".
std::string Describe(ElementType type, std::span<const int64_t> shape);

// Real or complex.
bool IsFloatingPoint(ElementType type);
// The elements, for types of 16 bits or more and for 8-bit integers; else nothing. A complex
// element gives two.
std::vector<double> Numbers(const Array& array);
// As a share of the largest finite value that is expected. Infinite if they are unlike.
double Difference(const Array& expected, const Array& found);
// Throws Error on a type that Numbers does not cover, or that cannot hold the number.
void AppendNumber(ElementType type, double number, std::string& bytes);

}  // namespace onnx_memopt::runtime
