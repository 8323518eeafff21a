#pragma once

#include <optional>

#include "onnx_memopt/shapes/shapes.h"
#include "onnx_memopt/verify/plan_index.h"
#include "onnx_memopt/verify/write_log.h"

namespace onnx_memopt::verify {

using Addresses = IdVector<ValueId, std::optional<ByteRange>>;

// Plays the model on one layout's addresses. It knows nothing of lifetimes or alias groups: it logs
// each write, and requires at each read that no write has touched the value since it was made.
// Throws CheckFailed.
void Replay(const Model& model, const Shapes& shapes, const Plan& plan, const PlanIndex& index,
            const Addresses& addresses);

}  // namespace onnx_memopt::verify
