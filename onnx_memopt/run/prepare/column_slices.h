#pragma once

#include "onnx_memopt/model/io/model.h"

namespace onnx_memopt::session {

// A kernel packs all its weights at once, and a plan cannot cut what a kernel holds. So each large
// MatMulNBits becomes several, for some columns each, and a Concat. No weight is read: the slices
// name stretches of the same external data.
Model SliceLargeProducts(Model model);

// On some Arm processors a product of float16 stays one, and that kernel takes no transposed
// weight. With a large weight it is computed in float, as elsewhere, so that a plan can cut it.
Model WidenLargeProducts(Model model);

}  // namespace onnx_memopt::session
