#pragma once

#include <filesystem>
#include <vector>

namespace onnx_memopt::zoo {

// In upper or lower case.
bool HasEnding(const std::filesystem::path& file, const char* ending);

// Every *.onnx under `folder`, relative to it and sorted. Links are followed. Throws Error if there
// is none. A subfolder that cannot be read is listed too, so that it fails as a bad model does.
std::vector<std::filesystem::path> FindModels(const std::filesystem::path& folder);

}  // namespace onnx_memopt::zoo
