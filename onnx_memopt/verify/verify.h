#pragma once

#include "onnx_memopt/format/plan.h"
#include "onnx_memopt/io/model.h"
#include "onnx_memopt/shapes/shapes.h"

namespace onnx_memopt {

// Proves that a runtime which follows the plan, in either layout, never reads a damaged value.
// `shapes` are those inferred under the plan's assumptions. Throws CheckFailed with the first
// fault.
void VerifyPlan(const Model& model, const Shapes& shapes, const Plan& plan);

struct VerifiedPlan {
  Plan plan;
  Shapes shapes;
};

// Reads the embedded plan and verifies it from scratch. Throws Error if there is none or it is
// damaged, and CheckFailed if it is stale or unsafe.
VerifiedPlan ReadVerifiedPlan(const Model& model);

// The embedded plan, checked only for form. Throws Error.
Plan ReadEmbeddedPlan(const Model& model);

}  // namespace onnx_memopt
