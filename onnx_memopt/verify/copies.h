#pragma once

#include <utility>
#include <vector>

#include "onnx_memopt/io/model.h"
#include "onnx_memopt/shapes/shapes.h"

namespace onnx_memopt::verify {

// What a runtime copies into, around and out of the subgraphs that may run, as (from, to).
std::vector<std::pair<ValueId, ValueId>> Copies(const Model& model, const Shapes& shapes);

}  // namespace onnx_memopt::verify
