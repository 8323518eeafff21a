#pragma once

#include <optional>

#include "onnx_memopt/model/io/model.h"

namespace onnx_memopt::session {

// To fold a constant, ONNX Runtime's optimizer holds it three times. So the usual ways to spell a
// large weight are folded here, without reading it: a Constant node, an Identity, a Cast to float,
// and a Transpose that only products read. The model is an Original's. Nothing if it has none.
std::optional<Model> FoldLargeConstants(const Model& model);

}  // namespace onnx_memopt::session
