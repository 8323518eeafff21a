#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "onnx_memopt/io/model.h"

namespace onnx_memopt {

// Writes the model whole or not at all; `path` may be the model's own. In another folder its
// external data is copied along, under a new name if a different file has the old one. The model
// ends as it was. Returns warnings.
std::vector<std::string> SaveModel(Model& model, const std::filesystem::path& path);

std::string SerializeModel(const Model& model);

}  // namespace onnx_memopt
