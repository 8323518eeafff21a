#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace onnx_memopt {

// Nothing unless all of `text` is a whole number from 0 up.
inline std::optional<int64_t> ParseCount(std::string_view text) {
  int64_t count = -1;
  const bool whole = std::from_chars(text.begin(), text.end(), count).ptr == text.end();
  return whole && count >= 0 ? std::optional(count) : std::nullopt;
}

// "1 tensor", "3 tensors".
inline std::string Counted(size_t count, std::string_view noun) {
  return std::to_string(count).append(" ").append(noun).append(count == 1 ? "" : "s");
}

}  // namespace onnx_memopt
