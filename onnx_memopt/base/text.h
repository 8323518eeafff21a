#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace onnx_memopt {

// Text from a file, with control characters and invalid UTF-8 escaped, for a terminal.
std::string Printable(std::string_view text);

// Printable(text) in single quotes, for messages.
std::string Quoted(std::string_view text);

// One word that a POSIX shell reads back as `text`, for flags that the user is told to add.
std::string ShellWord(std::string_view text);

// "512 B", "3.83 MiB".
std::string HumanBytes(int64_t bytes);

// Reads "4096", "512KiB", "1.5 MB". `what` names the flag or key in the error.
int64_t ParseBytes(std::string_view text, std::string_view what);

// "; did you mean 'batch'?", or nothing if no candidate is close.
std::string Suggestion(std::string_view word, std::span<const std::string> candidates);

}  // namespace onnx_memopt
