#include "onnx_memopt/report/target_summary.h"

#include <algorithm>

#include "onnx_memopt/base/count.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"

namespace onnx_memopt {

std::string TargetText(const PlanResult& result) {
  const Plan& plan = result.plan;
  if (!result.target) return "";
  std::string text = Format("Target {}", Quoted(plan.target_name));
  std::string_view separator = ": ";
  const auto add = [&](const std::string& fact) {
    text += Format("{}{}", std::exchange(separator, "; "), fact);
  };
  if (!plan.fused.empty()) add(Counted(plan.fused.size(), "fused group"));
  if (!plan.scratch.empty()) {
    add(Format("scratch for {}, up to {}, is in the arena", Counted(plan.scratch.size(), "node"),
               HumanBytes(std::ranges::max(plan.scratch, {}, &PlannedScratch::bytes).bytes)));
  }
  if (!plan.read_counts.empty()) add(Counted(plan.read_counts.size(), "range") + " of read counts");
  text += "\n";
  for (size_t i = 0; i < result.target->memories.size(); ++i) {
    const Memory& memory = result.target->memories[i];
    if (plan.memories.empty() && !memory.capacity) break;
    text += Format("  {:<15}{:>11}", Printable(memory.name), HumanBytes(plan.BytesIn(i)));
    if (memory.capacity) text += Format(" of {}", HumanBytes(*memory.capacity));
    if (!result.traffic.empty())
      text += Format(", {} moved in a run", HumanBytes(result.traffic[i]));
    text += "\n";
  }
  return text;
}

std::string KernelsText(const Model& model, const Plan& plan) {
  std::string text;
  for (const FusedGroup& group : plan.fused) {
    text += Format("Fused at node {}:", group.nodes.back());
    for (const int32_t position : group.nodes)
      text += Format(" {}", Printable(model[model[kMainScope].nodes[position]].op_type));
    text += "\n";
  }
  for (const PlannedScratch& scratch : plan.scratch) {
    text += Format("Scratch of node {}{}{}: {} bytes at {}\n", Printable(scratch.scope),
                   scratch.scope.empty() ? "" : "/", scratch.node, scratch.bytes, scratch.offset);
  }
  return text;
}

std::string ReadCountsText(const Plan& plan) {
  std::string text =
      Format("{:<12} {:>14} {:>14} {:>6}\n", "Read counts", "Offset", "Bytes", "Count");
  for (const ReadCount& range : plan.read_counts) {
    const std::string space = range.weights           ? "weights"
                              : plan.memories.empty() ? "arena"
                                                      : Printable(plan.memories[range.memory].name);
    text += Format("{:<12} {:>14} {:>14} {:>6}\n", space, range.offset, range.bytes, range.count);
  }
  return text;
}

}  // namespace onnx_memopt
