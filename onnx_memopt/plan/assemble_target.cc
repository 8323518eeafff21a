#include "onnx_memopt/plan/assemble_target.h"

#include <algorithm>
#include <set>

namespace onnx_memopt {
namespace {

int32_t MemoryAt(const Plan& plan, int64_t offset) {
  const auto found = std::ranges::find_if(plan.memories, [&](const PlannedMemory& memory) {
    return memory.base <= offset && offset < memory.base + memory.bytes;
  });
  return found != plan.memories.end() ? static_cast<int32_t>(found - plan.memories.begin()) : 0;
}

void AddGroups(const Model& model, const Fusion& fusion, const Layout& arena,
               const Layout& storages, Plan& plan) {
  if (fusion.groups.empty()) return;
  std::set<std::string> inplace_ops(plan.inplace_ops.begin(), plan.inplace_ops.end());
  for (const Layout* layout : {&arena, &storages}) {
    for (const NodeId node : layout->aliases.inplace_nodes) {
      if (fusion.group_ended[node] < 0) continue;
      for (const NodeId member : fusion.groups[fusion.group_ended[node]])
        inplace_ops.emplace(model[member].op_type);
    }
  }
  plan.inplace_ops.assign(inplace_ops.begin(), inplace_ops.end());
  for (const NodeId node : model[kMainScope].nodes) {
    if (fusion.is_absorbed[node]) plan.skipped_nodes.push_back(model[node].index);
    if (fusion.group_ended[node] < 0) continue;
    std::vector<int32_t>& positions = plan.fused.emplace_back().nodes;
    for (const NodeId member : fusion.groups[fusion.group_ended[node]])
      positions.push_back(model[member].index);
    std::ranges::sort(positions);
  }
  std::ranges::sort(plan.skipped_nodes);
}

void AddScratch(const Model& model, const Dataflow& dataflow, const Layout& arena,
                const Layout& storages, Plan& plan) {
  for (const NodeId node : arena.liveness->node_at) {
    const ValueId scratch = node ? dataflow[node].scratch : ValueId();
    if (!scratch || !dataflow[scratch].TakesBytes()) continue;
    const int64_t offset = arena.group_offsets[arena.aliases[scratch].group];
    plan.scratch.push_back(
        {model[node].index, model.ScopePath(model[node].scope), dataflow[scratch].bytes, offset,
         storages.storages->of_group[storages.aliases[scratch].group], MemoryAt(plan, offset)});
  }
}

}  // namespace

void AssembleTargetFields(const Model& model, const Dataflow& dataflow,
                          const DataflowOptions& options, const ChosenLayout& chosen,
                          const Placement& placement, Plan& plan) {
  const Layout& storages = chosen.for_storages ? *chosen.for_storages : chosen.layout;
  plan.target = options.target->json;
  plan.target_name = options.target->name;
  plan.memories = placement.memories;
  plan.read_counts = placement.read_counts;
  for (PlannedTensor& tensor : plan.tensors) tensor.memory = MemoryAt(plan, tensor.offset);
  AddGroups(model, options.fusion, chosen.layout, storages, plan);
  AddScratch(model, dataflow, chosen.layout, storages, plan);
  for (const auto& [weight, offset] : placement.weight_offsets) {
    plan.weight_layout.push_back({std::string(model[weight].name),
                                  model.ScopePath(model[weight].scope), offset,
                                  dataflow[weight].bytes});
  }
}

Fusion FusionOfPlan(const Model& model, const Plan& plan) {
  Fusion fusion;
  if (plan.fused.empty()) return fusion;
  fusion.group_ended.assign(model.nodes().size(), -1);
  fusion.is_absorbed.resize(model.nodes().size());
  const std::set<int32_t> skipped(plan.skipped_nodes.begin(), plan.skipped_nodes.end());
  for (const FusedGroup& stored : plan.fused) {
    std::vector<NodeId>& group = fusion.groups.emplace_back();
    for (const int32_t position : stored.nodes) {
      group.push_back(model[kMainScope].nodes[position]);
      fusion.is_absorbed[group.back()] = skipped.contains(position);
    }
    fusion.group_ended[group.back()] = static_cast<int32_t>(fusion.groups.size() - 1);
  }
  return fusion;
}

}  // namespace onnx_memopt
