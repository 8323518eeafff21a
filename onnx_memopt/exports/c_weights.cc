#include "onnx_memopt/exports/c_weights.h"

#include <algorithm>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/exports/c_syntax.h"

namespace onnx_memopt::c {

std::string Weights::Add(const runtime::Array& array, std::optional<int64_t> offset) {
  if (array.bytes.empty()) return "NULL";
  const std::string name = Format("{}_data{}", prefix_, count_++);
  Data data = DataOf(array, name);
  if (offset && *offset % data.width == 0 && !in_block_.contains(*offset)) {
    in_block_[*offset] = {std::move(data.declaration), std::move(data.initializer),
                          std::ssize(array.bytes)};
    return Format("&{}_weights.{}", prefix_, name);
  }
  apart_ += Format("MEMOPT_ALIGNED({}) static const {} = {};\n\n",
                   std::max<int64_t>(alignment_, data.width), data.declaration, data.initializer);
  return "&" + name;
}

std::string Weights::Definitions() const {
  if (in_block_.empty()) return apart_;
  std::string members;
  std::string initializers;
  int64_t end = 0;
  for (const auto& [offset, member] : in_block_) {
    if (offset > end) {
      members += Format("  uint8_t gap{}[{}];\n", end, offset - end);
      initializers += "{0}, ";
    }
    members += Format("  {};\n", member.declaration);
    initializers += member.initializer + ", ";
    end = offset + member.bytes;
  }
  return apart_ + Format("MEMOPT_ALIGNED({}) static const struct {{\n{}}} {}_weights = {{{}}};\n\n",
                         std::max<int64_t>(alignment_, sizeof(int64_t)), members, prefix_,
                         initializers);
}

}  // namespace onnx_memopt::c
