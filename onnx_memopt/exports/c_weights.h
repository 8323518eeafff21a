#pragma once

#include <map>
#include <optional>
#include <string>

#include "onnx_memopt/runtime/array.h"

namespace onnx_memopt::c {

// The constant arrays of a header.
class Weights {
 public:
  Weights(std::string prefix, int64_t alignment)
      : prefix_(std::move(prefix)), alignment_(alignment) {}

  // Returns an expression for its address. Those with an `offset` lie there in one block.
  std::string Add(const runtime::Array& array, std::optional<int64_t> offset = {});
  std::string Definitions() const;

 private:
  struct Member {
    std::string declaration;
    std::string initializer;
    int64_t bytes = 0;
  };

  std::string prefix_;
  int64_t alignment_;
  int count_ = 0;
  std::string apart_;
  std::map<int64_t, Member> in_block_;
};

}  // namespace onnx_memopt::c
