#pragma once

#include "onnx_memopt/plan/ranges/drafter.h"

namespace onnx_memopt::ranges {

// The model holds one order for all bindings. Of those that are best at some corner of the range,
// this is the one whose peak strays least from the best at any probe.
Order ChooseOrder(Drafter& drafter);

}  // namespace onnx_memopt::ranges
