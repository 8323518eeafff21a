#include "onnx_memopt/base/platform/pages.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <new>
#include <sstream>
#include <string>

#include "onnx_memopt/base/file.h"

namespace onnx_memopt {

int64_t PageBytes() {
  static const int64_t bytes = sysconf(_SC_PAGESIZE);
  return bytes;
}

std::byte* MapPages(int64_t bytes) {
  void* const address =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) throw std::bad_alloc();
  // Where the system has huge pages, they take a tenth of the time to bring in.
  madvise(address, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(address);
}

std::byte* MapAlignedPages(int64_t bytes) {
  // One page of a page table maps this much.
  const int64_t huge = PageBytes() / 8 * PageBytes();
  if (bytes < huge) return MapPages(bytes);
  std::byte* const start = MapPages(bytes + huge);
  const auto before = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(start) % huge);
  if (before > 0) UnmapPages(start, before);
  UnmapPages(start + before + bytes, huge - before);
  return start + before;
}

bool MapIfSame(const std::filesystem::path& path, std::span<std::byte> pages) {
  const InputFile file(path);
  if (file.size() != std::ssize(pages)) return false;
  void* const mapped = mmap(nullptr, pages.size(), PROT_READ, MAP_SHARED, file.descriptor(), 0);
  if (mapped == MAP_FAILED) return false;
  // A fault then reads the file in large pieces, which are many times quicker to map and release.
  madvise(mapped, pages.size(), MADV_HUGEPAGE);
  const bool is_moved = std::memcmp(mapped, pages.data(), pages.size()) == 0 &&
                        madvise(mapped, pages.size(), MADV_DONTNEED) == 0 &&
                        mremap(mapped, pages.size(), pages.size(), MREMAP_MAYMOVE | MREMAP_FIXED,
                               pages.data()) != MAP_FAILED;
  if (!is_moved) munmap(mapped, pages.size());
  return is_moved;
}

void ReadAhead(std::span<const std::byte> pages) {
  auto* const start = const_cast<std::byte*>(pages.data());
  unsigned char is_cached = 0;
  if (mincore(start, 1, &is_cached) == 0 && (is_cached & 1) == 0)
    madvise(start, pages.size(), MADV_WILLNEED);
}

void UnmapPages(std::byte* address, int64_t bytes) { munmap(address, bytes); }

std::optional<std::filesystem::path> FileMappedAt(const void* address) {
  const auto wanted = reinterpret_cast<uintptr_t>(address);
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    uintptr_t begin = 0;
    uintptr_t end = 0;
    char dash = 0;
    std::istringstream(line) >> std::hex >> begin >> dash >> end;
    const size_t path = line.find('/');
    if (begin <= wanted && wanted < end && path != std::string::npos) return line.substr(path);
  }
  return std::nullopt;
}

void AroundFork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

}  // namespace onnx_memopt
