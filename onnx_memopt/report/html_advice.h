#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "onnx_memopt/report/summary.h"

namespace onnx_memopt {

// One way to lower the peak.
struct Advice {
  std::string action;
  std::string reason;
  std::string command;          // What to type, if there is something.
  int64_t bytes_at_stake = 0;   // At this peak: another may then take its place. 0 if unknown.
  std::vector<ValueId> values;  // The tensors that it is about.
};

// Most bytes at stake first. It reads the plan, and does not plan again.
std::vector<Advice> Advise(const Model& model, const PlanResult& result, const Summary& summary);

}  // namespace onnx_memopt
