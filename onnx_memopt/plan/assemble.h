#pragma once

#include "onnx_memopt/format/plan.h"
#include "onnx_memopt/graph/build_dataflow.h"
#include "onnx_memopt/plan/best_layout.h"

namespace onnx_memopt {

// Writes a layout out in the format's terms. The model must already be in the layout's order.
Plan AssemblePlan(const Model& model, const Shapes& shapes, const Dataflow& dataflow,
                  const DataflowOptions& options, const ChosenLayout& chosen);

}  // namespace onnx_memopt
