#pragma once

#include <string>
#include <vector>

#include "onnx_memopt/run/check/driver.h"

namespace onnx_memopt::runtime {

struct CheckReport {
  size_t compared = 0;  // Values, in each step and layout.
  std::vector<std::string> notes;
  std::vector<std::string> warnings;  // Why equal outputs may prove less than they seem to.
};

// Runs the model inside the plan, under a Watchdog, and compares what it leaves bit for bit with a
// plain session. Without `only`, it does so in both layouts. It does not ask the verifier. Throws
// CheckFailed on a mismatch, and Error if ONNX Runtime cannot run the model.
CheckReport CheckPlan(const Model& model, const ShapedPlan& plan, const DriveOptions& options = {},
                      std::optional<MemoryLayout> only = std::nullopt);

// One sentence for each way in which this run uses memory that is not the plan's.
std::vector<std::string> Caveats(const Interpreter& interpreter);

}  // namespace onnx_memopt::runtime
