#pragma once

#include <vector>

#include "onnx_memopt/plan/ranges/drafter.h"
#include "onnx_memopt/plan/ranges/relation.h"

namespace onnx_memopt::ranges {

struct Candidate {
  Draft draft;
  Relation relation;
  PerProbe arenas;
};

// The first layout is packed at `fixed` and holds everywhere. More are packed wherever those so far
// lie furthest above the live peak, and the few that matter are kept.
std::vector<Candidate> SearchLayouts(Drafter& drafter, const Order& order, const Sample& fixed);

}  // namespace onnx_memopt::ranges
