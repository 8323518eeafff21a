#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace onnx_memopt {

// How much more memory this process can take without swapping or being killed. That is the least
// that is left of the machine, of each control group that the process is in, and of an AWS Lambda
// function's size. The page cache counts as free. Nothing if the system says none of this.
// `root` is the folder that has /proc and /sys.
std::optional<int64_t> AvailableBytes(const std::filesystem::path& root = "/");

}  // namespace onnx_memopt
