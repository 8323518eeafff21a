#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

namespace onnx_memopt {

// Words of --dim where each must give one number. Throws Error.
std::map<std::string, int64_t> ParseBinding(std::span<const std::string> words);

}  // namespace onnx_memopt
