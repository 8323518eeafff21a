#pragma once

#include <optional>

#include "onnx_memopt/shrink/parts/work.h"

// The slow search for loops, for a room in which the quick one finds nothing cheap. It is a search
// for a shortest path: a state is the work that is left, an edge is a loop around the first step
// that needs too much, and its length is the time that the loop adds. It also tries tiles, and
// computes cheap tensors twice.
namespace onnx_memopt::parts {

// `spare` is the time that the loops may add. It gives up after about `looks`.
std::optional<OpOrder> SearchWidely(Work& work, const OpOrder& order, int64_t room, double spare,
                                    int64_t looks);

}  // namespace onnx_memopt::parts
