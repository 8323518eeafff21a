#include "onnx_memopt/base/platform/available_memory.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

#include "onnx_memopt/base/platform/system.h"
#include "onnx_memopt/base/text.h"

namespace onnx_memopt {
namespace {

namespace fs = std::filesystem;

// What one version of control groups calls things. Each figure covers the groups below too.
struct GroupVersion {
  std::string_view filesystem;
  std::string_view controller;
  const char* limits[2];
  const char* usage;
  std::string_view cached[3];  // In memory.stat. Files on tmpfs are in none.
};
// clang-format off
constexpr GroupVersion kGroupVersions[] = {
    // Past memory.high a process is not killed, but it all but stops.
    {"cgroup2", "", {"memory.max", "memory.high"}, "memory.current",
     {"active_file", "inactive_file", "slab_reclaimable"}},
    {"cgroup", "memory", {"memory.limit_in_bytes", "memory.stat"}, "memory.usage_in_bytes",
     {"total_active_file", "total_inactive_file"}},
};
// clang-format on

bool Lists(const std::string& list, std::string_view word) {
  return ("," + list + ",").find("," + std::string(word) + ",") != std::string::npos;
}

// As in "4:cpu,memory:/docker/f00d".
std::optional<fs::path> OwnGroup(const fs::path& root, const GroupVersion& version) {
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (Lists(controllers, version.controller)) return path;
  }
  return std::nullopt;
}

// The folders of this process's group and of those above it, as far as they are mounted.
std::vector<fs::path> GroupFolders(const fs::path& root, const GroupVersion& version) {
  const std::optional<fs::path> own = OwnGroup(root, version);
  std::vector<fs::path> folders;
  std::ifstream mounts(root / "proc/self/mountinfo");
  // As in "36 25 0:31 /docker/f00d /sys/fs/cgroup/memory rw shared:9 - cgroup cgroup rw,memory".
  for (std::string line; own && std::getline(mounts, line);) {
    std::istringstream stream(line);
    const std::vector<std::string> words(std::istream_iterator<std::string>(stream), {});
    const auto dash = std::ranges::find(words, "-");
    if (dash - words.begin() < 5 || words.end() - dash < 3 || dash[1] != version.filesystem ||
        !(version.controller.empty() || Lists(words.back(), version.controller)))
      continue;
    folders.push_back(root / fs::path(words[4]).relative_path());
    for (const fs::path& name : own->lexically_relative(words[3])) {
      if (name == "..") break;
      folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

std::optional<int64_t> LeftInGroup(const fs::path& folder, const GroupVersion& version) {
  std::optional<int64_t> limit;
  for (const std::string_view file : version.limits) {
    // That entry also knows the groups above a container's own, which the container cannot see.
    const auto one =
        NumberIn(folder / file, file == "memory.stat" ? "hierarchical_memory_limit" : "");
    if (one) limit = std::min(limit.value_or(INT64_MAX), *one);
  }
  if (!limit) return std::nullopt;
  int64_t used = NumberIn(folder / version.usage).value_or(0);
  for (const std::string_view key : version.cached)
    used -= key.empty() ? 0 : NumberIn(folder / "memory.stat", key).value_or(0);
  return *limit - std::max<int64_t>(used, 0);
}

}  // namespace

std::optional<int64_t> AvailableBytes(const fs::path& root) {
  std::optional<int64_t> least;
  const auto lower_to = [&](std::optional<int64_t> bytes) {
    if (bytes) least = std::clamp<int64_t>(*bytes, 0, least.value_or(INT64_MAX));
  };
  lower_to(NumberIn(root / "proc/meminfo", "MemAvailable:"));
  for (const GroupVersion& version : kGroupVersions) {
    for (const fs::path& folder : GroupFolders(root, version))
      lower_to(LeftInGroup(folder, version));
  }
  // Lambda shows no control group, and a machine that is larger than the function may use.
  const char* const lambda = std::getenv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE");
  if (const auto mebibytes = ParseCount(lambda != nullptr ? lambda : ""))
    lower_to((std::min<int64_t>(*mebibytes, INT32_MAX) << 20) -
             NumberIn(root / "proc/self/status", "VmRSS:").value_or(0));
  return least;
}

}  // namespace onnx_memopt
