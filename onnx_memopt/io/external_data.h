#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "onnx_memopt/io/proto_fwd.h"

namespace onnx_memopt {

struct ExternalData {
  std::string location;  // Relative to the model's folder, and inside it.
  int64_t offset = 0;
  std::optional<int64_t> length;
};

// Nothing for a tensor held in the model. Throws Error on a location outside the model's folder.
std::optional<ExternalData> ExternalDataOf(const onnx::TensorProto& tensor);

void SetLocation(onnx::TensorProto& tensor, const std::string& location);

// Every tensor anywhere in the model: initializers, attributes, functions and training graphs.
void ForEachTensor(onnx::ModelProto& model, const std::function<void(onnx::TensorProto&)>& visit);

}  // namespace onnx_memopt
