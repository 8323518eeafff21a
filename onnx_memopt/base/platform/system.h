#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

// All that needs Linux, beyond POSIX.
namespace onnx_memopt {

// From a file of the kernel's: the number on the line that starts with the word `key`, or else the
// file's only number. One that is given in kB comes back in bytes.
std::optional<int64_t> NumberIn(const std::filesystem::path& file, std::string_view key = "");

// Of this process, now and at most so far.
int64_t ResidentBytes();
int64_t PeakResidentBytes();

// The processor time of this thread so far.
double ProcessorSeconds();

// Among the processors that this process may run on.
int PhysicalCores();

// With those extensions of Arm for which ONNX Runtime has kernels of another kind.
struct Processor {
  std::string architecture;
  bool has_fp16 = false;
  bool has_sme = false;

  // "x86-64", "aarch64+fp16".
  std::string Name() const {
    return architecture + (has_fp16 ? "+fp16" : "") + (has_sme ? "+sme" : "");
  }
};
Processor ThisProcessor();

// All the instruction sets that the processor has, as the system lists them.
std::string ProcessorFeatures();

// Gives the heap's free pages back to the system.
void TrimHeap();

// Takes the whole pages within these bytes out of the process. Those of a mapped file come back
// from it when they are next read; any others come back as zeros.
void ReleasePages(std::span<const std::byte> bytes);

// Reading one page of a mapped file may bring up to 2 MiB around it into the process. That stops
// where a stretch that is marked as in use ends. Marking one also reads ahead from the disk.
void MarkInUse(std::span<const std::byte> mapped, bool in_use);

// Has this process killed when its parent ends.
void EndWithParent();

}  // namespace onnx_memopt
