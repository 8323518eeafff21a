#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "onnx_memopt/ort/interface/ort_session.h"
#include "onnx_memopt/run/prepare/original.h"
#include "onnx_memopt/run/prepare/weight_layout.h"

namespace onnx_memopt::session {

// How many channels ONNX Runtime puts in a block on this processor; 0 if it has no such layout.
int64_t BlockChannels();

struct OptimizerOptions {
  std::optional<int> level;
  runtime::ConfigEntries entries;
  std::function<void(std::string_view line)> progress;
  // What the machine has left. Work that would take more is refused with CheckFailed.
  std::optional<int64_t> available_bytes;
};

// The graph that a default ONNX Runtime session would run, with its fused and blocked kernels.
// `writer` gets its weights.
Model Optimize(const Original& original, const OptimizerOptions& options, WeightWriter& writer);

}  // namespace onnx_memopt::session
