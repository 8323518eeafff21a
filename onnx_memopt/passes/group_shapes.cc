#include "onnx_memopt/passes/group_shapes.h"

#include <numeric>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/pack/first_fit.h"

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

pack::Problem ProblemOf(const GroupShapes& shapes, const Groups& groups, int64_t alignment,
                        std::span<const int64_t> fixed) {
  pack::Problem problem;
  int32_t rigid = 0;
  for (size_t i = 0; i < groups.size(); ++i) {
    const int32_t number = shapes[groups[i]].size() > 1 ? rigid++ : pack::kNoGroup;
    for (pack::Buffer piece : shapes[groups[i]]) {
      piece.size = AlignUp(piece.size, alignment);
      piece.group = number;
      if (i < fixed.size()) piece.fixed_offset = fixed[i] + piece.offset_in_group;
      problem.buffers.push_back(piece);
    }
  }
  return problem;
}

std::vector<int64_t> FirstFitAsListed(const pack::Problem& problem) {
  std::vector<int32_t> order(problem.buffers.size());
  std::iota(order.begin(), order.end(), 0);
  return pack::PlaceInOrder(problem, order);
}

std::vector<int64_t> OffsetsOf(const GroupShapes& shapes, const Groups& groups,
                               const std::vector<int64_t>& of_buffers) {
  std::vector<int64_t> offsets;
  size_t buffer = 0;
  for (const int32_t group : groups) {
    offsets.push_back(of_buffers[buffer] - shapes[group][0].offset_in_group);
    buffer += shapes[group].size();
  }
  return offsets;
}

}  // namespace onnx_memopt
