#pragma once

#include "onnx_memopt/shrink/parts/work.h"

namespace onnx_memopt::parts {

// A large tensor that is quickly made from small ones need not wait for a distant reader, as the
// first features of an upscaler do for the end of its trunk. Where such a wait passes a step that
// needs more than `room`, the tensor is made again just before that reader.
OpOrder RecomputeCheapTensors(Work& work, OpOrder order, int64_t room);

}  // namespace onnx_memopt::parts
