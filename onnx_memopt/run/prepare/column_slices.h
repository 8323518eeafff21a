#pragma once

#include "onnx_memopt/model/io/model.h"

namespace onnx_memopt::session {

// A kernel packs all its weights at once, and a plan cannot cut what a kernel holds. So each large
// MatMulNBits becomes several, for some columns each, and a Concat. No weight is read: the slices
// name stretches of the same external data.
Model SliceLargeProducts(Model model);

}  // namespace onnx_memopt::session
