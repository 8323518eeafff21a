#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

// Memory that comes straight from the system.
namespace onnx_memopt {

int64_t PageBytes();

// `bytes` is a whole number of pages. Throws std::bad_alloc.
std::byte* MapPages(int64_t bytes);
// The same, at an address where a file that is mapped later can have huge pages.
std::byte* MapAlignedPages(int64_t bytes);
// Any whole pages that were mapped, also a part of one mapping or several that adjoin.
void UnmapPages(std::byte* address, int64_t bytes);

// Has a fault in this mapping of a file read a huge page, which is many times quicker to map and
// release than single ones.
void PreferHugeReads(void* mapping, int64_t bytes);
// If the file holds just what these pages do, maps it in their place for reading, and returns true.
// Throws Error if it cannot be opened.
bool MapIfSame(const std::filesystem::path& path, std::span<std::byte> pages);
// If these bytes of a shared mapping seem to be only on the disk, has another thread read them into
// the system's cache, and returns true. That brings nothing into the process.
bool ReadAhead(std::span<const std::byte> mapped);

// The file that is mapped at this address, if there is one.
std::optional<std::filesystem::path> FileMappedAt(const void* address);

// Has the functions called around each fork: before it, and then in the parent and in the child.
void AroundFork(void (*before)(), void (*in_parent)(), void (*in_child)());

}  // namespace onnx_memopt
