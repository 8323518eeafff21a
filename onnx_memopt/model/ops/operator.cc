#include "onnx_memopt/model/ops/operator.h"

#include <onnx/onnx_pb.h>

#include <boost/unordered/unordered_flat_map.hpp>
#include <ranges>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/ops/infer_shapes.h"
#include "onnx_memopt/model/ops/table/table.h"
#include "onnx_memopt/model/shapes/declared.h"
#include "onnx_memopt/model/shapes/sweep.h"

namespace onnx_memopt {
namespace {

using OperatorKey = std::pair<std::string_view, std::string_view>;

// Each prefix with its domain.
constexpr OperatorKey kDomains[] = {{"ms.", kMicrosoftDomain},
                                    {"nchwc.", kBlockedDomain},
                                    {"ml.", "ai.onnx.ml"},
                                    {"training.", "ai.onnx.preview.training"},
                                    {"preview.", "ai.onnx.preview"}};

OperatorKey KeyOf(std::string_view name) {
  for (const auto& [prefix, domain] : kDomains) {
    if (name.starts_with(prefix)) return {domain, name.substr(prefix.size())};
  }
  return {"", name};
}

const Operator* FindEntry(const Node& node) {
  static const auto index = [] {
    const auto all = AllOperators();
    return boost::unordered_flat_map<OperatorKey, const Operator*>(all.begin(), all.end());
  }();
  const auto found = index.find(OperatorKey(node.domain, node.op_type));
  return found != index.end() ? found->second : nullptr;
}

bool Lists(std::string_view words, std::string_view wanted) {
  return std::ranges::any_of(std::views::split(words, ' '),
                             [&](auto word) { return std::ranges::equal(word, wanted); });
}

bool UsesSlotsFrom(size_t first, std::span<const ValueId> slots) {
  return first < slots.size() &&
         std::ranges::any_of(slots.subspan(first), [](ValueId value) { return bool{value}; });
}

std::string UnknownPart(const Node& node, const Signature& known) {
  if (node.opset > LastKnownOpset(node.domain)) return Format(" of opset {}", node.opset);
  if (UsesSlotsFrom(known.inputs, node.inputs))
    return Format(" with {} inputs", node.inputs.size());
  if (UsesSlotsFrom(known.outputs, node.outputs))
    return Format(" with {} outputs", node.outputs.size());
  if (node.proto == nullptr) return "";
  for (const onnx::AttributeProto& attribute : node.proto->attribute()) {
    const std::string& name = attribute.name();
    // Runtimes ignore a hint of opset 1, and the names with two underscores that ONNX leaves to
    // tools.
    if (!Lists(known.attributes, name) && name != "consumed_inputs" && !name.starts_with("__"))
      return " with the attribute " + Quoted(name);
  }
  return "";
}

bool Covers(const Operator& entry, const Node& node) {
  return entry.shape.infer != nullptr && UnknownPart(node, entry.signature).empty();
}

}  // namespace

std::map<OperatorKey, const Operator*> AllOperators() {
  std::map<OperatorKey, const Operator*> all;
  for (const auto family :
       {AttentionOperators, ClassicalOperators, ControlFlowOperators, ElementwiseOperators,
        GeneratingOperators, IndexingOperators, NetworkOperators, ReducingOperators,
        ReshapingOperators, SequenceOperators, WindowOperators}) {
    for (const Operator& entry : family()) {
      for (const auto name : std::views::split(entry.names, ' '))
        all.emplace(KeyOf({name.begin(), name.end()}), &entry);
    }
  }
  return all;
}

const Operator* Recognize(const Node& node) {
  const Operator* entry = FindEntry(node);
  return entry != nullptr && Covers(*entry, node) ? entry : nullptr;
}

RuleLookup FindShapeRule(const Node& node) {
  const Operator* entry = FindEntry(node);
  if (entry == nullptr || entry->shape.infer == nullptr) return {};
  return {&entry->shape, UnknownPart(node, entry->signature)};
}

Aliasing AliasingOf(const Node& node) {
  const Operator* entry = FindEntry(node);
  if (entry == nullptr) return {};
  const Aliasing& aliasing = entry->aliasing;
  if (Covers(*entry, node)) return aliasing;
  return {.random = aliasing.random, .holds_inputs = aliasing.holds_inputs};
}

bool IsRandom(const Node& node, const Aliasing& aliasing, const Shapes& shapes) {
  return aliasing.random == Randomness::kAlways ||
         (aliasing.random == Randomness::kInTraining && views::IsTraining(node, shapes));
}

Shapes InferShapes(const Model& model, const Assumptions& assumptions) {
  try {
    return Sweep(model, assumptions, FindShapeRule).Run();
  } catch (const Error& error) {
    Fail("{}: {}", model.name(), error);
  }
}

}  // namespace onnx_memopt
