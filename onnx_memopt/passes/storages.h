#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "onnx_memopt/passes/interference.h"

namespace onnx_memopt {

// Whole buffers, each holding one alias group at a time.
struct Storages {
  std::vector<int32_t> of_group;
  std::vector<int64_t> sizes;

  int64_t Total() const;
};

// Each takes the groups in order of birth.
using Footprints = std::span<const Footprint>;

Storages OneStorageEach(Footprints groups);

// Paddle's pool: a freed buffer goes to a later tensor of the same type and shape.
Storages PoolByShape(Footprints groups);

// MXNet's: the smallest free block that is large enough, else the largest smaller one, which grows;
// in both cases within a factor of 16.
Storages MatchFreeBlocks(Footprints groups);

// Colours the intervals, largest first, each with the lowest storage ID that is free for it.
Storages ColourLargestFirst(Footprints groups);

// The least total of the last two and of `tries` colourings in perturbed orders. It stops on
// reaching `enough`.
Storages SmallestStorages(Footprints groups, int64_t enough, int tries);

}  // namespace onnx_memopt
