#pragma once

#include "onnx_memopt/io/model.h"
#include "onnx_memopt/runtime/array.h"

namespace onnx_memopt::runtime {

// These throw Error if the data is corrupt, or in an external file that is absent.
Array ArrayOf(const Model& model, const onnx::TensorProto& tensor);
Array ArrayOfWeight(const Model& model, ValueId weight);
// Throws Error, naming the file, unless every external file that the weights need is there.
void RequireWeights(const Model& model);

void ToProto(const Array& array, onnx::TensorProto& into);

}  // namespace onnx_memopt::runtime
