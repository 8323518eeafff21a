#pragma once

#include <cstdint>
#include <string>

namespace onnx_memopt {

struct RandomGraphOptions {
  int nodes = 12;
  bool parts = true;   // Concat, Slice and Split too.
  bool state = false;  // The output `next` has the size of the input `v0`.
};

// ONNX text of a graph of float rows, [1, n], in multiples of 16 bytes. Apart from `nodes`, it has
// one ConstantOfShape for each MatMul.
std::string RandomGraph(uint32_t seed, const RandomGraphOptions& options);

}  // namespace onnx_memopt
