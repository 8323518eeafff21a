#pragma once

#include <cstdint>

#include "onnx_memopt/io/model.h"
#include "onnx_memopt/shapes/shapes.h"

namespace onnx_memopt {

// A proven bound can be far above any real run, and then it decides the arena. Warns if one dwarfs
// every known size, and names the flag that tightens it. Symbols from `first_data_symbol` on stand
// for sizes that depend on the data.
void WarnOfLooseBound(const Model& model, int64_t first_data_symbol, Shapes& shapes);

}  // namespace onnx_memopt
