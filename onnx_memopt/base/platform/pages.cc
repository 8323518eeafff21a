#include "onnx_memopt/base/platform/pages.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <fstream>
#include <new>
#include <sstream>
#include <string>
#include <thread>

#include "onnx_memopt/base/file.h"

namespace onnx_memopt {
namespace {

constexpr int kMostReaders = 4;
constexpr int kPopulateForReading = 22;  // MADV_POPULATE_READ, which older headers lack.
// A file is read in pieces of this size, which is that of a huge page where a page has 4 KiB.
constexpr int64_t kPieceBytes = 2 << 20;

std::byte* PageOf(const std::byte* address) {
  return const_cast<std::byte*>(address) - reinterpret_cast<uintptr_t>(address) % PageBytes();
}

// The system says so of any page of a file that the user may not write to.
bool IsCached(const std::byte* address) {
  unsigned char state = 1;
  mincore(PageOf(address), 1, &state);
  return (state & 1) != 0;
}

// Advice to read ahead fills the cache with single pages, which are many times slower to read, map
// and release than the huge ones that a fault reads. A fault in a mapping of one page maps no more.
void ReadInHugePieces(std::span<std::byte> pages) {
  for (int64_t at = 0; at < std::ssize(pages); at += kPieceBytes) {
    void* const page =
        IsCached(&pages[at]) ? MAP_FAILED : mremap(&pages[at], 0, PageBytes(), MREMAP_MAYMOVE);
    if (page == MAP_FAILED) continue;
    madvise(page, PageBytes(), MADV_NORMAL);
    madvise(page, PageBytes(), kPopulateForReading);
    munmap(page, PageBytes());
    // This reads the rest where the system has no huge pages for files.
    madvise(&pages[at], std::min(kPieceBytes, std::ssize(pages) - at), MADV_WILLNEED);
  }
}

// It reads a little at a time, since the process has no room for a second copy.
bool HasContents(const InputFile& file, std::span<const std::byte> bytes) {
  std::string buffer(64 << 10, '\0');
  for (int64_t at = 0; at < file.size(); at += std::ssize(buffer)) {
    const int64_t length = std::min(std::ssize(buffer), file.size() - at);
    file.Read(at, length, buffer.data());
    if (std::memcmp(buffer.data(), &bytes[at], length) != 0) return false;
  }
  return true;
}

}  // namespace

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
  if (bytes < kPieceBytes) return MapPages(bytes);
  std::byte* const start = MapPages(bytes + kPieceBytes);
  const auto before = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(start) % kPieceBytes);
  if (before > 0) UnmapPages(start, before);
  UnmapPages(start + before + bytes, kPieceBytes - before);
  return start + before;
}

// A huge page is what one page of a page table maps. With pages of 16 or 64 KiB that is 32 or
// 512 MiB, and a fault that reads so much would push all else out of a small machine.
void PreferHugeReads(void* mapping, int64_t bytes) {
  if (PageBytes() / 8 * PageBytes() <= kPieceBytes) madvise(mapping, bytes, MADV_HUGEPAGE);
}

bool MapIfSame(const std::filesystem::path& path, std::span<std::byte> pages) {
  const InputFile file(path);
  if (file.size() != std::ssize(pages)) return false;
  void* const mapped = mmap(nullptr, pages.size(), PROT_READ, MAP_SHARED, file.descriptor(), 0);
  if (mapped == MAP_FAILED) return false;
  PreferHugeReads(mapped, std::ssize(pages));
  ReadInHugePieces({static_cast<std::byte*>(mapped), pages.size()});
  const bool is_moved =
      HasContents(file, pages) && mremap(mapped, pages.size(), pages.size(),
                                         MREMAP_MAYMOVE | MREMAP_FIXED, pages.data()) != MAP_FAILED;
  if (!is_moved) munmap(mapped, pages.size());
  return is_moved;
}

bool ReadAhead(std::span<const std::byte> mapped) {
  static std::atomic<int> readers = 0;
  if (mapped.empty() || (IsCached(mapped.data()) && IsCached(&mapped.back())) ||
      readers >= kMostReaders)
    return false;
  // A second mapping of the same pages, which the thread can keep whatever becomes of the first.
  std::byte* const first = PageOf(mapped.data());
  const int64_t bytes = PageOf(&mapped.back()) + PageBytes() - first;
  void* const twin = mremap(first, 0, bytes, MREMAP_MAYMOVE);
  if (twin == MAP_FAILED) return false;
  const auto finish = [=] {
    munmap(twin, bytes);
    --readers;
  };
  ++readers;
  try {
    std::thread([=] {
      ReadInHugePieces({static_cast<std::byte*>(twin), static_cast<size_t>(bytes)});
      finish();
    }).detach();
    return true;
  } catch (const std::system_error&) {
    finish();
    return false;
  }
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
