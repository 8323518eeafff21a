#include "onnx_memopt/shrink/last_token.h"

#include <onnx/onnx_pb.h>

#include <map>
#include <ranges>
#include <set>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/erase_if.h"
#include "onnx_memopt/model/io/patch.h"
#include "onnx_memopt/model/io/uses.h"
#include "onnx_memopt/model/ops/operator.h"
#include "onnx_memopt/model/shapes/declared.h"
#include "onnx_memopt/model/shapes/elements.h"
#include "onnx_memopt/shrink/build_net.h"
#include "onnx_memopt/shrink/chunk_loop.h"

namespace onnx_memopt::rewrite {
namespace {

constexpr int32_t kPositionAxis = 1;
// The first in which Slice takes operands.
constexpr int64_t kFirstOpsetForLastToken = 10;

// Only the graph's structure matters here, so any binding with several positions will do.
PlannerOptions AtASmallBinding(const Assumptions& assumptions) {
  return {.assumptions = NearLowEnd(assumptions, 3),
          .strategy = Strategy::kNaive,
          .reorder = false,
          .effort = 0};
}

ValueId FindLogits(const Model& model, const Shapes& shapes) {
  std::vector<ValueId> outputs = model[kMainScope].outputs;
  const ValueId named = model.Find(kMainScope, "logits");
  if (std::ranges::count(outputs, named) > 0) outputs = {named};
  std::erase_if(outputs, [&](ValueId output) {
    const ValueShape& shape = shapes[output];
    return !model[output].producer || !shape.dims || shape.dims->size() != 3 || !IsReal(shape.type);
  });
  if (outputs.empty())
    Fail("{}: {} needs logits of the shape [batch, sequence, vocabulary]", model.name(),
         Option("--last-token"));
  if (outputs.size() > 1)
    Fail("{}: {} cannot tell whether {} or {} holds the logits; name that output 'logits'",
         model.name(), Option("--last-token"), Quoted(model[outputs[0]].name),
         Quoted(model[outputs[1]].name));
  return outputs[0];
}

// The axis of the node's first input that counts positions, if the node is attention or recurrent.
std::optional<int32_t> SequenceAxisOf(const Node& node, const Net& net, ValueId logits) {
  if (!node.Input(0) || !net[TensorOf(node.inputs[0])].exact) return std::nullopt;
  const NetTensor& input = net[TensorOf(node.inputs[0])];
  if (input.rank() < 3) return std::nullopt;
  if (node.Is("LSTM") || node.Is("GRU") || node.Is("RNN"))
    return node.Int("layout", 0) != 0 ? 1 : 0;
  // Scores are [..., queries, keys]. A softmax over the vocabulary says nothing.
  const bool takes_scores = node.Is("Softmax") && input.dims != net[TensorOf(logits)].dims;
  const bool is_attention = Recognize(node) != nullptr && node.op_type.ends_with("Attention");
  return takes_scores || is_attention ? std::optional(input.rank() - 2) : std::nullopt;
}

// Whether attention or a recurrent layer runs along an axis with the size of this one.
bool IsMixedAlong(const Model& model, const Net& net, ValueId logits, int32_t axis) {
  const DimSet behind = net.DimsBehind(TensorOf(logits), axis);
  return std::ranges::any_of(model.nodes(), [&](const Node& node) {
    const std::optional<int32_t> mixed = SequenceAxisOf(node, net, logits);
    if (!mixed) return false;
    const TensorId input = TensorOf(node.inputs[0]);
    const DimSet other = net.DimsBehind(input, *mixed);
    return net[input].dims[*mixed] == net[TensorOf(logits)].dims[axis] &&
           (behind == other || (behind & other) != 0);
  });
}

// Whether one of these words is in the axis's declared name, or in those of its dimensions.
bool IsNamed(const Model& model, const Net& net, ValueId logits, int32_t axis,
             std::initializer_list<std::string_view> words) {
  std::vector<std::string> names = net.open_dims.Names(net.DimsBehind(TensorOf(logits), axis));
  if (names.size() > 1) names.clear();
  const DeclaredType declared = ReadDeclared(model[logits].declared);
  if (declared.dims && declared.dims->size() == 3) names.emplace_back((*declared.dims)[axis].name);
  return std::ranges::any_of(names, [&](const std::string& name) {
    // An axis without a name goes by its input's, as in "tokens:0", which says nothing about it.
    return name.find(':') == std::string::npos &&
           std::ranges::any_of(words, [&](std::string_view word) {
             return LowerCase(name).find(word) != std::string::npos;
           });
  });
}

// A model may also be [sequence, batch, vocabulary], and then the cut would drop samples. The graph
// decides. Where it cannot, the axes' names do, and after those a first axis that is fixed at 1.
void RequireBatchFirst(const Model& model, const Net& net, ValueId logits) {
  const auto is_batch = [&](int32_t axis) { return IsNamed(model, net, logits, axis, {"batch"}); };
  const auto is_sequence = [&](int32_t axis) {
    return IsNamed(model, net, logits, axis, {"seq", "token", "time"});
  };
  const std::array<std::pair<bool, bool>, 3> for_and_against = {{
      {IsMixedAlong(model, net, logits, 1), IsMixedAlong(model, net, logits, 0)},
      {is_batch(0) || is_sequence(1), is_batch(1) || is_sequence(0)},
      {net[TensorOf(logits)].dims[0] == 1 && net.DimsBehind(TensorOf(logits), 0) == 0, false},
  }};
  for (const auto& [says_yes, says_no] : for_and_against) {
    if (says_yes && !says_no) return;
    if (says_no && !says_yes)
      Fail("{}: {} needs the batch first, but the first axis of {} is its sequence", model.name(),
           Option("--last-token"), Quoted(model[logits].name));
  }
  Fail(
      "{}: {} cannot tell which axis of {} is the sequence; if it is the second, name the first "
      "'batch'",
      model.name(), Option("--last-token"), Quoted(model[logits].name));
}

class Cutter {
 public:
  Cutter(Model& model, const Assumptions& assumptions) : model_(model), uses_(model) {
    const PlannerOptions options = AtASmallBinding(assumptions);
    const PlannerResult planned = MakePlan(model, options);
    BuildNet(model, planned, options, net_);
    logits_ = FindLogits(model, planned.shapes);
    if (net_.opset < kFirstOpsetForLastToken)
      Fail("{}: {} needs opset {} or later", model.name(), Option("--last-token"),
           kFirstOpsetForLastToken);
    if (!net_[TensorOf(logits_)].exact)
      Fail("{}: {} needs {} to have a known shape", model.name(), Option("--last-token"),
           Quoted(model[logits_].name));
    RequireBatchFirst(model, net_, logits_);
    wanted_[logits_] = {kPositionAxis};
    // The net's first operations are the main graph's nodes, in order.
    for (auto index = std::ssize(model[kMainScope].nodes) - 1; index >= 0; --index)
      TryToCut(net_[OpId(index)]);
  }

  ValueId logits() const { return logits_; }
  bool CutsLogits() const { return cut_.contains(logits_); }

  // With `only_at_end`, the node that makes the logits must be an Identity, and it alone is cut.
  Model Write(bool only_at_end) {
    if (only_at_end) {
      cut_ = {logits_};
      axes_ = {{&model_[model_[logits_].producer], {kPositionAxis}}};
    }
    ModelPatch patch(model_);
    std::map<std::pair<ValueId, int32_t>, std::string> slices;
    for (const NodeId id : model_[kMainScope].nodes) {
      for (int slot = 0; const int32_t axis : axes_[&model_[id]]) {
        const ValueId input = model_[id].Input(slot++);
        if (axis < 0 || cut_.contains(input)) continue;
        GraphBuilder builder = patch.Before(id);
        std::string& last = slices[{input, axis}];
        if (last.empty())
          last = builder.Add("Slice", {std::string(model_[input].name), builder.List({-1}),
                                       builder.List({INT64_MAX}), builder.List({axis})});
        patch.Edit(id).set_input(slot - 1, last);
      }
    }
    onnx::GraphProto& graph = patch.Graph();
    EraseIf(*graph.mutable_value_info(), [&](const onnx::ValueInfoProto& info) {
      return cut_.contains(model_.Find(kMainScope, info.name()));
    });
    for (onnx::ValueInfoProto& output : *graph.mutable_output()) {
      if (output.name() == model_[logits_].name &&
          output.type().tensor_type().shape().dim_size() == 3)
        output.mutable_type()
            ->mutable_tensor_type()
            ->mutable_shape()
            ->mutable_dim(kPositionAxis)
            ->set_dim_value(1);
    }
    return std::move(patch).Apply();
  }

 private:
  struct Want {
    int32_t axis = -1;  // Negative if readers disagree.
    std::set<const Node*> readers = {};
  };

  // The axis of which all readers want only the last position; negative if there is none.
  int32_t WantedAxis(const Node& node) const {
    std::set<int32_t> axes;
    for (const ValueId output : node.outputs) {
      if (!output || !uses_.IsUsed(output)) continue;
      const auto found = wanted_.find(output);
      const bool all_agree = found != wanted_.end() &&
                             (output == logits_ || !uses_.IsOutput(output)) &&
                             found->second.readers.size() == uses_.Readers(output).size();
      axes.insert(all_agree ? found->second.axis : -1);
    }
    return axes.size() == 1 ? *axes.begin() : -1;
  }

  // An operand that is broadcast at this binding may have all the positions at another.
  bool MayStopBeingBroadcast(TensorId operand, TensorId output, int32_t axis) const {
    const int32_t aligned = axis - (net_[output].rank() - net_[operand].rank());
    return aligned >= 0 && aligned < net_[operand].rank() && net_[operand].dims[aligned] == 1 &&
           net_.DimsBehind(operand, aligned) != 0;
  }

  void TryToCut(const Op& op) {
    const int32_t axis = WantedAxis(*op.node);
    const std::optional<SliceMap> map = axis >= 0 ? MapOfSlices(net_, op, {axis}) : std::nullopt;
    if (!map || map->length_bias || !RunsOnAnyWindow(op, *map, {axis})) return;
    for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
      if (op.inputs[slot] && !map->inputs[slot].cut &&
          MayStopBeingBroadcast(op.inputs[slot], op.outputs[0], axis))
        return;
    }
    cut_.insert(op.node->outputs.begin(), op.node->outputs.end());
    cut_.erase(ValueId());
    for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
      const int32_t input_axis = axes_[op.node].emplace_back(map->inputs[slot].cut.axis);
      Want& want = wanted_.try_emplace(op.node->Input(slot), input_axis).first->second;
      if (want.axis != input_axis) want.axis = -1;
      want.readers.insert(op.node);
    }
  }

  const Model& model_;
  Uses uses_;
  Net net_;
  ValueId logits_;
  std::map<ValueId, Want> wanted_;
  std::set<ValueId> cut_;
  std::map<const Node*, std::vector<int32_t>> axes_;  // For each input of a node that is cut.
};

}  // namespace

LastTokenCut CutToLastToken(Model& model, const Assumptions& assumptions) {
  Cutter cutter(model, assumptions);
  const std::string output(model[cutter.logits()].name);
  if (cutter.CutsLogits()) return {cutter.Write(/*only_at_end=*/false), output};
  model = WithCopiedOutputs(model, std::vector{cutter.logits()});
  return {Cutter(model, assumptions).Write(/*only_at_end=*/true), output};
}

}  // namespace onnx_memopt::rewrite
