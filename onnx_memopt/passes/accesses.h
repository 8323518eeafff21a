#pragma once

#include <cstdint>
#include <vector>

#include "onnx_memopt/passes/alias.h"

namespace onnx_memopt {

// A kernel, or the caller, reads or writes part of a value.
struct Access {
  ValueId value;
  int64_t offset = 0;
  int64_t bytes = 0;
  bool writes = false;
};

// All that one run moves, in order, constants included. A view and a placed Concat move nothing. A
// subgraph counts as running once, and a kernel as reading each operand once and whole.
std::vector<Access> FindAccesses(const Dataflow& dataflow, const Liveness& liveness,
                                 const Aliases& aliases);

}  // namespace onnx_memopt
