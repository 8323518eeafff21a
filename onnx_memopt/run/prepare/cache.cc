#include "onnx_memopt/run/prepare/cache.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cstdlib>

#include "onnx_memopt/base/json.h"
#include "onnx_memopt/base/platform/system.h"
#include "onnx_memopt/ort/interface/ort_library.h"

namespace onnx_memopt::session {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kDefaultCacheBytes = int64_t{10} << 30;
// A smaller model is prepared in no time.
constexpr int64_t kLeastCachedBytes = 256 << 10;
// A file that no entry has is still being written, unless it has not changed for this long.
constexpr std::chrono::minutes kAbandonedAfter{10};

fs::path WeightsOf(const fs::path& entry) { return entry.string() + ".data"; }

bool IsEntry(const fs::path& file) {
  return file.extension() == ".onnx" || file.extension() == kPackedExtension;
}

std::vector<fs::path> FilesIn(const fs::path& folder) {
  std::error_code absent;
  std::vector<fs::path> files;
  for (const fs::directory_entry& file : fs::directory_iterator(folder, absent))
    files.push_back(file.path());
  return files;
}

}  // namespace

fs::path CacheFolder() {
  for (const auto& [variable, below] : {std::pair("XDG_CACHE_HOME", ""), {"HOME", ".cache"}}) {
    const char* const folder = std::getenv(variable);
    if (folder != nullptr && folder[0] == '/') return fs::path(folder) / below / "onnx_memopt";
  }
  return {};
}

std::optional<fs::path> UsableCacheFolder() {
  fs::path folder = CacheFolder();
  if (folder.empty() || !MakePrivateFolder(folder) || LiesInMemory(folder)) return std::nullopt;
  return folder;
}

int64_t MostCacheBytes() {
  constexpr const char* kVariable = "ONNX_MEMOPT_CACHE_SIZE";
  const char* const size = std::getenv(kVariable);
  return size != nullptr && *size != '\0' ? ParseBytes(size, Message{kVariable})
                                          : kDefaultCacheBytes;
}

bool HasRoomFor(const fs::path& folder, int64_t bytes) {
  std::error_code unknown;
  return fs::space(folder, unknown).available >= static_cast<uintmax_t>(bytes);
}

std::optional<fs::path> CachePathOf(const Original& original, const PreparerOptions& options) {
  // Bytes may have been decrypted, so they must not outlast the process on a disk.
  if (original.is_in_memory() || original.weight_bytes() < kLeastCachedBytes ||
      original.weight_bytes() > MostCacheBytes())
    return std::nullopt;
  const std::optional<fs::path> folder = UsableCacheFolder();
  if (!folder) return std::nullopt;
  Json key = {kPreparedFormat,           ONNX_MEMOPT_VERSION, runtime::OrtVersion(),
              ProcessorFeatures(),       original.Digest(),   options.optimizer.level.value_or(-1),
              options.optimizer.entries, options.last_token};
  for (const onnx::ValueInfoProto& input : original.model().proto().graph().input())
    key.push_back(DigestOf(input.SerializeAsString()));
  if (options.last_token) key.push_back({options.assumptions.dims, options.assumptions.shapes});
  return *folder / (DigestOf(key.dump(-1, ' ', false, Json::error_handler_t::replace)) + ".onnx");
}

std::optional<fs::path> PackedFolderOf(const WeightFile& weights) {
  const int64_t bytes = weights.mapping->size() / 2 * 3;
  const std::optional<fs::path> cache =
      bytes <= MostCacheBytes() ? UsableCacheFolder() : std::nullopt;
  if (!cache) return std::nullopt;
  fs::path folder =
      *cache /
      (DigestOf(weights.digest + runtime::OrtVersion() + ProcessorFeatures()) += kPackedExtension);
  if (FilesIn(folder).empty() && !HasRoomFor(*cache, bytes)) return std::nullopt;
  if (FilesIn(folder).empty()) ShrinkCacheTo(MostCacheBytes() - bytes);
  if (!MakePrivateFolder(folder)) return std::nullopt;
  MarkAsUsed(folder);
  return folder;
}

std::vector<CacheEntry> CacheEntries() {
  std::vector<CacheEntry> entries;
  for (const fs::path& file : FilesIn(CacheFolder())) {
    std::error_code gone;
    CacheEntry entry{file, 0, fs::last_write_time(file, gone)};
    if (gone || !IsEntry(file)) continue;
    for (const fs::path& part : file.extension() == kPackedExtension
                                    ? FilesIn(file)
                                    : std::vector{file, WeightsOf(file)}) {
      if (const uintmax_t bytes = fs::file_size(part, gone); !gone)
        entry.bytes += static_cast<int64_t>(bytes);
    }
    entries.push_back(std::move(entry));
  }
  std::ranges::sort(entries, std::greater(), &CacheEntry::last_used);
  return entries;
}

void MarkAsUsed(const fs::path& entry) {
  std::error_code read_only;
  fs::last_write_time(entry, fs::file_time_type::clock::now(), read_only);
}

// A process that has an entry open keeps its files, whatever becomes of their names.
void ShrinkCacheTo(int64_t bytes) {
  const bool is_clearing = bytes == 0;
  std::error_code gone;
  for (const CacheEntry& entry : CacheEntries()) {
    bytes -= entry.bytes;
    if (bytes >= 0 && !is_clearing) continue;
    fs::remove_all(entry.path, gone);
    fs::remove(WeightsOf(entry.path), gone);
  }
  std::vector<fs::path> files = FilesIn(CacheFolder());
  for (const fs::path& folder : FilesIn(CacheFolder())) {
    // A whole file of packed weights has a name without an extension.
    if (folder.extension() == kPackedExtension)
      std::ranges::copy_if(FilesIn(folder), std::back_inserter(files), &fs::path::has_extension);
  }
  for (const fs::path& file : files) {
    const bool has_entry = IsEntry(file) || fs::exists(fs::path(file).replace_extension(), gone);
    if (!has_entry &&
        fs::last_write_time(file, gone) + kAbandonedAfter < fs::file_time_type::clock::now())
      fs::remove(file, gone);
  }
}

}  // namespace onnx_memopt::session
