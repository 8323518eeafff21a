#pragma once

#include <filesystem>

#include "onnx_memopt/io/model.h"

namespace onnx_memopt::runtime {

// The folder in which a session finds the external data of `part`, a copy of some of the model.
//
// In a Hugging Face cache a model and its data are links into one folder of blobs. ONNX Runtime
// follows those only for a model that it opens by path, so `part` is made to name the blobs. A link
// that leads anywhere else is left for ONNX Runtime to refuse.
std::filesystem::path FollowLinkedWeights(const Model& model, onnx::ModelProto& part);

}  // namespace onnx_memopt::runtime
