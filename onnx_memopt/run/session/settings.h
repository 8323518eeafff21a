#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "onnx_memopt/base/dim_range.h"
#include "onnx_memopt/ort/interface/ort_session.h"
#include "onnx_memopt/ort/interface/pool.h"

namespace onnx_memopt::session {

struct Settings {
  std::shared_ptr<runtime::Pool> pool;  // It has the limit, if there is one.
  bool least_memory = false;
  std::optional<int64_t> arena_budget;
  int threads = 1;
  runtime::ConfigEntries entries;
  int64_t block_channels = 0;
  std::vector<std::pair<std::string, std::string>> state;  // An input and its output.
  // A state starts at the low end of its dimensions, and is full at their high end.
  std::map<std::string, DimRange> sizes;
  // Makes and returns the folder in which processes share packed weights, if they have one.
  std::function<std::optional<std::filesystem::path>()> shared_folder;
  // Where other packed weights may wait that the limit has no room for.
  std::vector<std::filesystem::path> scratch_folders;
};

}  // namespace onnx_memopt::session
