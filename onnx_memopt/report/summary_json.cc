
#include "onnx_memopt/base/json.h"
#include "onnx_memopt/ort/stock/prediction.h"
#include "onnx_memopt/report/range_summary.h"
#include "onnx_memopt/report/summary.h"

namespace onnx_memopt {
namespace {

OrderedJson PeakJson(const Model& model, const PlanResult& result, const Summary& summary) {
  OrderedJson peak = {{"bytes", result.live_bytes[summary.peak_step]},
                      {"where", summary.peak_place}};
  if (const NodeId id = summary.peak_node) {
    peak["node"] = model[id].index;
    peak["scope"] = model.ScopePath(model[id].scope);
    peak["op_type"] = model[id].op_type;
    peak["name"] = model[id].Name();
  }
  OrderedJson& tensors = peak["tensors"] = OrderedJson::array();
  for (const ValueId value : summary.peak_tensors) {
    tensors.push_back(
        {{"name", model[value].name}, {"bytes", result.schedule.index[value]->bytes}});
  }
  peak["scratch_bytes"] = summary.peak_scratch_bytes;
  return peak;
}

OrderedJson TargetJson(const Model& model, const PlanResult& result) {
  const Plan& plan = result.plan;
  if (!result.target) return {};
  OrderedJson json = {{"name", plan.target_name},
                      {"fused_groups", plan.fused.size()},
                      {"scratch_blocks", plan.scratch.size()},
                      {"read_count_ranges", plan.read_counts.size()},
                      {"memories", OrderedJson::array()}};
  if (result.target->is_onnxruntime)
    json["predicted_run_bytes"] = stock::Predict(model, result.shapes).run_bytes;
  for (size_t i = 0; i < result.target->memories.size(); ++i) {
    const Memory& memory = result.target->memories[i];
    json["memories"].push_back(
        {{"name", memory.name},
         {"bytes", plan.BytesIn(i)},
         {"capacity", memory.capacity ? OrderedJson(*memory.capacity) : OrderedJson()},
         {"traffic_bytes",
          result.traffic.empty() ? OrderedJson() : OrderedJson(result.traffic[i])}});
  }
  return json;
}

}  // namespace

std::string SummaryJson(const Model& model, const PlanResult& result,
                        std::optional<int64_t> budget) {
  const Plan& plan = result.plan;
  const Summary summary = Summarize(model, result);
  const auto gap = static_cast<double>(plan.arena_bytes - plan.lower_bound);
  OrderedJson json = {
      {"model", model.path().string()},
      {"strategy", plan.strategy},
      {"dims", plan.dims},
      {"nodes", model.nodes().size()},
      {"reordered", result.reordered},
      {"tensors", plan.tensors.size()},
      {"arena_bytes", plan.arena_bytes},
      {"no_reuse_bytes", summary.no_reuse_bytes},
      {"lower_bound", plan.lower_bound},
      {"gap_percent", gap > 0 ? 100 * gap / static_cast<double>(plan.lower_bound) : 0.0},
      {"least_packing", result.least_packing},
      {"any_order_bound",
       plan.any_order_bound ? OrderedJson(*plan.any_order_bound) : OrderedJson()},
      {"proven_least", plan.any_order_bound == plan.arena_bytes},
      {"storages", plan.storages.size()},
      {"storage_bytes", summary.storage_bytes},
      {"weight_bytes", summary.weight_bytes},
      {"folded_constant_bytes", summary.folded_bytes},
      {"state_bytes", summary.state_bytes},
      {"peak", PeakJson(model, result, summary)},
      {"target", TargetJson(model, result)},
      {"bounded_tensors", summary.bounded_tensors},
      {"bounds", plan.bounds},
      {"assumed_defaults", plan.assumed_defaults},
      {"unplanned", OrderedJson::array()},
      {"warnings", Collect(result.warnings, &Message::text)}};
  for (const UnplannedValue& value : plan.unplanned) {
    json["unplanned"].push_back(
        {{"name", value.name}, {"scope", value.scope}, {"reason", value.reason}});
  }
  if (plan.ranges) json["ranges"] = OrderedJson::parse(RangeSummaryJson(plan, budget));
  return PrettyJson(json);
}

}  // namespace onnx_memopt
