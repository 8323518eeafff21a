#include "onnx_memopt/passes/group_shapes.h"

namespace onnx_memopt {

GroupShapes ShapesOfGroups(const Interference& interference) {
  const std::vector<pack::Buffer>& buffers = interference.arena.buffers;
  GroupShapes shapes(interference.groups.size());
  std::vector<size_t> owners(shapes.size());
  for (size_t group = 0; group < shapes.size(); ++group) {
    const pack::Buffer& first = buffers[interference.groups[group].first_buffer];
    if (first.group == pack::kNoGroup) {
      shapes[group] = {first};
    } else {
      owners[first.group] = group;
    }
  }
  for (const pack::Buffer& buffer : buffers) {
    if (buffer.group != pack::kNoGroup) shapes[owners[buffer.group]].push_back(buffer);
  }
  return shapes;
}

}  // namespace onnx_memopt
