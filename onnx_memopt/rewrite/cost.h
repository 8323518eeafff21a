#pragma once

#include <span>

#include "onnx_memopt/rewrite/net.h"

namespace onnx_memopt::rewrite {

// Time is counted in the multiplications and additions that a processor could have done instead.
// Starting a node takes some five microseconds, with its threads and its changes of layout.
inline constexpr double kTimePerNode = 400'000;

struct Cost {
  double arithmetic = 0;
  double time = 0;  // Arithmetic, memory traffic, and starting each node.

  friend Cost operator+(Cost a, Cost b) { return {a.arithmetic + b.arithmetic, a.time + b.time}; }
  friend Cost operator-(Cost a, Cost b) { return {a.arithmetic - b.arithmetic, a.time - b.time}; }
};

Cost CostOf(const Net& net, const Op& op);
Cost CostOf(const Net& net, std::span<const OpId> ops);

}  // namespace onnx_memopt::rewrite
