#include "onnx_memopt/run/check/plain_session.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <map>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/erase_if.h"
#include "onnx_memopt/model/io/patch.h"
#include "onnx_memopt/model/tensor/array_file.h"
#include "onnx_memopt/ort/interface/ort_session.h"
#include "onnx_memopt/ort/interface/seeds.h"
#include "onnx_memopt/ort/interface/session_model.h"
#include "onnx_memopt/run/interpreter/control_flow.h"

namespace onnx_memopt::runtime {
namespace {

void RoundHalves(const Model& model, const Shapes& shapes, ScopeId scope, ModelPatch& patch) {
  for (const NodeId id : model[scope].nodes) {
    const Node& node = model[id];
    if (IsSteppedInto(model, node, [&](ValueId value) { return shapes[value].type; })) {
      for (const ScopeId body : node.bodies) RoundHalves(model, shapes, body, patch);
    }
    for (int slot = 0; slot < std::ssize(node.outputs) && !node.Is("Constant"); ++slot) {
      const ValueId output = node.outputs[slot];
      if (output && shapes[output].type == ElementType::kFloat16)
        ForceRounding(patch.HomeOf(id), patch.Edit(id), slot);
    }
  }
}

// Unless these are outputs, ONNX Runtime harms its own results. It hands a packed tensor's buffer
// on to an 8-bit tensor of the same shape, which overflows it; and it writes a BatchNormalization's
// new statistics over the old ones, whoever still reads those.
bool NeedsOwnBuffer(const Model& model, const Shapes& shapes, ValueId value) {
  const Node& producer = model[model[value].producer];
  const int bits = BitsOf(shapes[value].type);
  return (bits > 0 && bits < 8) ||
         (producer.Is("BatchNormalization") && producer.Output(0) != value);
}

void AppendTrainingStep(const Model& model, const onnx::GraphProto& step, onnx::GraphProto& graph) {
  graph.mutable_node()->MergeFrom(step.node());
  graph.mutable_initializer()->MergeFrom(step.initializer());
  graph.mutable_sparse_initializer()->MergeFrom(step.sparse_initializer());
  for (const onnx::ValueInfoProto& input : step.input()) {
    if (model[model.Find(kMainScope, input.name())].training) *graph.add_input() = input;
  }
}

// The weights that the step updates become inputs, as they are in an arena.
void MakeFeedable(const Model& model, const Shapes& shapes, ValueId weight,
                  onnx::GraphProto& graph) {
  const auto is_it = [&](const auto& entry) { return entry.name() == model[weight].name; };
  EraseIf(*graph.mutable_initializer(), is_it);
  if (std::ranges::none_of(graph.input(), is_it))
    DeclareTensor(model[weight].name, shapes[weight].type, *graph.add_input());
}

}  // namespace

PlainSession::PlainSession(const Model& model, const Shapes& shapes,
                           const std::vector<std::string>& names, int threads)
    : model_(model), threads_(threads) {
  RequireWeights(model);
  bool training = false;
  std::map<std::string_view, size_t> positions;
  for (const std::string& name : names) {
    const ValueId value = model.Find(kMainScope, name);
    if (!value) Fail("the main graph has no tensor {}", Quoted(name));
    training = training || model[value].training;
    const auto [entry, is_new] = positions.try_emplace(name, outputs_.size());
    if (is_new) outputs_.push_back(name);
    output_of_name_.push_back(entry->second);
  }
  for (const ValueId id : model.values().ids()) {
    const Value& value = model[id];
    if (value.producer && value.scope == kMainScope && (training || !value.training) &&
        NeedsOwnBuffer(model, shapes, id) && !positions.contains(value.name)) {
      outputs_.emplace_back(value.name);
    }
  }
  ModelPatch patch(model);
  RoundHalves(model, shapes, kMainScope, patch);
  onnx::GraphProto& graph = patch.Graph();
  if (training) AppendTrainingStep(model, patch.proto().training_info(0).algorithm(), graph);
  patch.proto().clear_training_info();
  patch.proto().clear_metadata_props();
  for (const StatePair& update : model.training_updates())
    MakeFeedable(model, shapes, update.current, graph);
  for (const onnx::ValueInfoProto& input : graph.input()) {
    inputs_.push_back(model.Find(kMainScope, input.name()));
  }
  // A stale hint would make ONNX Runtime reuse a buffer of the wrong size.
  graph.clear_value_info();
  graph.clear_output();
  for (const std::string& name : outputs_) {
    const Value& value = model[model.Find(kMainScope, name)];
    onnx::ValueInfoProto& output = *graph.add_output();
    output.set_name(name);
    if (value.declared == nullptr) continue;
    *output.mutable_type() = *value.declared;
    if (value.producer && output.type().has_tensor_type())
      output.mutable_type()->mutable_tensor_type()->clear_shape();
  }
  data_folder_ = FollowLinkedWeights(model, patch.proto());
  if (!std::move(patch).Apply().proto().SerializeToString(&serialized_)) {
    Fail("{}: it is too large for one session; keep its weights as external data", model.name());
  }
}

PlainSession::~PlainSession() = default;

std::vector<Datum> PlainSession::Run(const Feeds& feeds) try {
  std::vector<std::string> names;
  std::vector<ValueRef> values;
  for (const ValueId input : inputs_) {
    const Value& value = model_[input];
    if (const auto feed = feeds.find(std::string(value.name)); feed != feeds.end()) {
      values.push_back(ValueRef::OfFeed(feed->second, value.declared));
    } else if (value.updated) {
      values.push_back(ValueRef::Of(ArrayOfWeight(model_, input)));
    } else {
      continue;
    }
    names.emplace_back(value.name);
  }
  if (!session_ || names != fed_) {
    session_ =
        std::make_unique<Session>(serialized_, fed_ = names, outputs_,
                                  SessionOptions{.threads = threads_, .data_folder = data_folder_});
  }
  const std::vector<ValueRef> outputs = session_->Run(values);
  return Collect(output_of_name_, [&](size_t output) { return outputs[output].ToDatum(); });
} catch (const Error& error) {
  Fail("{}: a plain session cannot run it: {}", model_.name(), error);
}

std::optional<Model> WithSeeds(const Model& model) {
  if (std::ranges::none_of(model.nodes(), LacksSeed)) return std::nullopt;
  ModelPatch patch(model);
  int seed = 0;
  for (const NodeId id : model.nodes().ids()) {
    if (LacksSeed(model[id])) SetSeed(model[id], ++seed, patch.Edit(id));
  }
  return std::move(patch).Apply();
}

}  // namespace onnx_memopt::runtime
