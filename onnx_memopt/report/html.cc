#include "onnx_memopt/report/html.h"

#include "onnx_memopt/base/json.h"
#include "onnx_memopt/report/html_advice.h"

namespace onnx_memopt {
namespace {

constexpr std::string_view kDataMark = "{{data}}";

// The page tells tensors apart by position in this list, since names repeat across subgraphs.
struct TensorList {
  Json rows = Json::array();
  IdVector<ValueId, int32_t> positions;
};

std::string_view RoleOf(const Model& model, ValueId value, const PlannedTensor& tensor,
                        bool is_output) {
  if (model[value].scope == kMainScope && (is_output || !model[value].producer)) return "io";
  return NameOf(tensor.reuse);
}

// Rows, as objects would triple the file. model.js names the columns.
TensorList ListTensors(const Model& model, const PlanResult& result) {
  const PlanIndex& index = result.schedule.index;
  IdVector<ValueId, bool> is_output(model.values().size());
  for (const ValueId value : model[kMainScope].outputs) is_output[value] = true;
  TensorList list;
  list.positions.resize(model.values().size(), -1);
  for (const ValueId value : model.values().ids()) {
    if (index[value] == nullptr) continue;
    const PlannedTensor& tensor = *index[value];
    const StepRange life = result.schedule[value].life;
    const NodeId producer = model[value].producer;
    list.positions[value] = static_cast<int32_t>(list.rows.size());
    list.rows.push_back(
        Json::array({tensor.name, tensor.scope, life.begin, life.end, tensor.offset, tensor.bytes,
                     tensor.storage, NameOf(static_cast<ElementType>(tensor.element_type)),
                     tensor.shape ? Json(*tensor.shape) : Json(), tensor.bound,
                     RoleOf(model, value, tensor, is_output[value]), NameOf(tensor.reuse),
                     tensor.of, producer ? result.schedule[producer].steps.begin : -1}));
  }
  return list;
}

// A kernel's scratch is drawn as a tensor that lives for its node alone.
void ListScratch(const Model& model, const PlanResult& result, Json& rows) {
  for (const NodeId node : result.schedule.node_at) {
    if (!node || result.schedule.index.scratch[node] == nullptr) continue;
    const PlannedScratch& scratch = *result.schedule.index.scratch[node];
    const StepRange life = result.schedule[node].steps;
    rows.push_back(Json::array({"scratch of " + model.Describe(node), scratch.scope, life.begin,
                                life.end, scratch.offset, scratch.bytes, scratch.storage, "",
                                Json(), false, "scratch", "", "", life.begin}));
  }
}

// DescribeStep searches the scopes, which would be quadratic in a model of many subgraphs.
std::vector<std::string> DescribeSteps(const Model& model, const PlanResult& result) {
  const Schedule& schedule = result.schedule;
  std::vector<std::string> steps(schedule.steps());
  for (const ScopeId scope : schedule.scopes.ids()) {
    steps[schedule.scopes[scope].begin] = DescribeEndOfScope(model, scope, true);
    steps[schedule.scopes[scope].end - 1] = DescribeEndOfScope(model, scope, false);
  }
  for (int32_t step = 0; step < schedule.steps(); ++step) {
    if (schedule.node_at[step]) steps[step] = DescribeStep(model, result, step);
  }
  return steps;
}

Json PageData(const Model& model, const PlanResult& result) {
  const Plan& plan = result.plan;
  const Summary summary = Summarize(model, result);
  TensorList tensors = ListTensors(model, result);
  ListScratch(model, result, tensors.rows);
  Json data = {{"model", model.path().filename().string()},
               {"nodes", model.nodes().size()},
               {"strategy", plan.strategy},
               {"alignment", plan.alignment},
               {"arena", plan.arena_bytes},
               {"lowerBound", plan.lower_bound},
               {"anyOrderBound", plan.any_order_bound ? Json(*plan.any_order_bound) : Json()},
               {"noReuse", summary.no_reuse_bytes},
               {"constants", summary.weight_bytes + summary.folded_bytes},
               {"peakStep", summary.peak_step},
               {"live", result.live_bytes},
               {"steps", DescribeSteps(model, result)},
               {"dims", plan.dims},
               {"tensors", std::move(tensors.rows)},
               {"target", plan.target_name},
               {"ranged", plan.ranges.has_value()},
               {"memories", Json::array()},
               {"advice", Json::array()},
               {"unplanned", Json::array()}};
  for (const Advice& advice : Advise(model, result, summary)) {
    std::vector<int32_t> about =
        Collect(advice.values, [&](ValueId value) { return tensors.positions[value]; });
    data["advice"].push_back({{"action", advice.action},
                              {"reason", WithShortNames(advice.reason)},
                              {"command", advice.command},
                              {"bytes", advice.bytes_at_stake},
                              {"tensors", about}});
  }
  for (const PlannedMemory& memory : plan.memories) {
    data["memories"].push_back(
        {{"name", memory.name}, {"base", memory.base}, {"bytes", memory.bytes}});
  }
  for (const UnplannedValue& value : plan.unplanned) {
    data["unplanned"].push_back({{"name", value.name}, {"reason", value.reason}});
  }
  return data;
}

}  // namespace

std::string HtmlReport(const Model& model, const PlanResult& result) {
  const std::string_view page = kHtmlPage;
  const size_t mark = page.find(kDataMark);
  std::string html(page.substr(0, mark));
  // Only a `<` can end a script element or open a comment in one, and JSON has it in strings alone.
  for (const char letter :
       PageData(model, result).dump(-1, ' ', true, Json::error_handler_t::replace)) {
    letter == '<' ? html += "\\u003c" : html += letter;
  }
  return html.append(page.substr(mark + kDataMark.size()));
}

}  // namespace onnx_memopt
