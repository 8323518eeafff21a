#pragma once

#include <cstdint>
#include <vector>

#include "onnx_memopt/passes/interference.h"

namespace onnx_memopt {

// For each alias group, the rectangles that it occupies, from its lowest byte.
using GroupShapes = std::vector<std::vector<pack::Buffer>>;

GroupShapes ShapesOfGroups(const Interference& interference);

// Where each group lies: in which memory, and how far from its start.
struct GroupPlaces {
  std::vector<int32_t> memory;
  std::vector<int64_t> offset;
  std::vector<int64_t> heights;  // Of each memory.
};

}  // namespace onnx_memopt
