#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "onnx_memopt/run/prepare/prepare.h"

// Prepared models, kept for the next process. An entry is a prepared model and its weights, named
// after all that they depend on. Both files appear whole or not at all, and two processes that make
// the same entry write the same bytes, so they need no lock.
namespace onnx_memopt::session {

// Under XDG_CACHE_HOME, or else under the home folder. Empty if neither is set.
std::filesystem::path CacheFolder();
// Makes it if need be. Nothing unless it is on a disk, and the user's alone.
std::optional<std::filesystem::path> UsableCacheFolder();
// ONNX_MEMOPT_CACHE_SIZE, or the default.
int64_t MostCacheBytes();
bool HasRoomFor(const std::filesystem::path& folder, int64_t bytes);

// Where the model's entry is or would be. Nothing if it is not to have one.
std::optional<std::filesystem::path> CachePathOf(const Original& original,
                                                 const PreparerOptions& options);

// Makes the folder in which processes share what kernels pack from these weights. It is an entry of
// its own. Nothing if the cache cannot take it.
std::optional<std::filesystem::path> PackedFolderOf(const WeightFile& weights);
inline constexpr std::string_view kPackedExtension = ".packed";

struct CacheEntry {
  std::filesystem::path path;
  int64_t bytes = 0;
  std::filesystem::file_time_type last_used;
};

// The last used is first.
std::vector<CacheEntry> CacheEntries();
void MarkAsUsed(const std::filesystem::path& entry);
// Removes the entries that were used longest ago, and what killed processes have left.
void ShrinkCacheTo(int64_t bytes);

}  // namespace onnx_memopt::session
