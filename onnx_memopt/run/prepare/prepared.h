#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "onnx_memopt/base/dim_range.h"
#include "onnx_memopt/model/io/model.h"

// What `prepare` stores in a model's metadata. docs/reference/prepared-format.md describes each
// field.
namespace onnx_memopt::session {

inline constexpr std::string_view kPreparedKey = "onnx_memopt.prepared";
inline constexpr int kPreparedFormat = 2;
inline constexpr int64_t kAllBytes = int64_t{1} << 60;

struct Prepared {
  std::string weights_digest;
  std::string onnxruntime;
  std::string processor;       // Empty in a file that is older than this field.
  int64_t block_channels = 0;  // 0 if no node works on blocks of channels.
  std::map<std::string, std::string> entries;

  std::optional<int64_t> memory;
  bool least_memory = false;
  bool auto_memory = false;
  std::optional<int64_t> arena_budget;
  std::vector<std::pair<std::string, std::string>> state;
  std::map<std::string, DimRange> sizes;
};

// Nothing for an ordinary model. Throws Error if the entry is damaged or of a later format, and
// CheckFailed if the model was edited after it was prepared.
std::optional<Prepared> ReadPrepared(const Model& model);
void EmbedPrepared(Model& model, const Prepared& prepared);

}  // namespace onnx_memopt::session
