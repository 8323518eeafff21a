#pragma once

#include "onnx_memopt/io/model.h"
#include "onnx_memopt/shapes/shapes.h"

// What subgraphs need of the arena beyond their values' own sizes. Both run after the sweep, so
// that no shape downstream suffers from them.
namespace onnx_memopt {

class Sweep;

// A runtime copies values into, around and out of subgraphs. Gives each target the bytes of
// whatever may be copied into it, so a Loop's result also holds its state at any earlier trip.
void MakeRoomForCopies(Sweep& sweep, Shapes& shapes);

// Takes the bytes from a subgraph that never runs, unless they come free: if a branch that does
// run has one tensor as large as all of them, they can lie where that does.
void DropSubgraphsThatNeverRun(const Model& model, Shapes& shapes);

}  // namespace onnx_memopt
