#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>

namespace onnx_memopt::fuzz {

// Each target defines this. It may throw nothing: a refusal of the input is caught where it is due.
void TestOneInput(std::string_view bytes);

inline void Require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", what);
  std::abort();
}

// For readers that take a path. The file is in memory, and the next call replaces it.
inline std::filesystem::path AsFile(std::string_view bytes) {
  static const int descriptor = memfd_create("input", 0);
  Require(ftruncate(descriptor, 0) == 0 &&
              pwrite(descriptor, bytes.data(), bytes.size(), 0) == std::ssize(bytes),
          "the input can be written");
  return "/proc/self/fd/" + std::to_string(descriptor);
}

}  // namespace onnx_memopt::fuzz
