#pragma once

#include <string_view>

#include "onnx_memopt/io/model.h"

// A flag for all models must not fail those that lack what it names.
namespace onnx_memopt::zoo {

// For --dim: a name in a declared shape, or INPUT:AXIS where that axis is dynamic.
bool HasDimension(const Model& model, std::string_view name);

// For --shape and --bound: TENSOR or TENSOR:AXIS.
bool HasTensor(const Model& model, std::string_view name);

}  // namespace onnx_memopt::zoo
