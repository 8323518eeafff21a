#include "onnx_memopt/model/shapes/shapes.h"

#include <algorithm>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/constants.h"
#include "onnx_memopt/model/shapes/dims.h"

namespace onnx_memopt {

bool ValueShape::IsExact() const { return dims && AllNumbers(*dims); }

Expr ValueShape::ElementCount() const { return count ? *count : Product(dims.value()); }

std::optional<Numbers> ExactShape(const ValueShape& shape) {
  return shape.dims ? AsNumbers(*shape.dims) : std::nullopt;
}

std::string ToString(const Dims& dims) {
  std::string text;
  for (const Expr& dim : dims) text += (text.empty() ? "" : ", ") + dim.ToString();
  return "[" + Printable(text) + "]";
}

Message Shapes::WhyUnsized(const Model& model, ValueId value) const {
  if (cause_of[value] < 0) return {"its size is unknown"};
  const UnsizedCause& cause = causes[cause_of[value]];
  const Value& origin = model[cause.origin];
  const NodeId node = origin.producer ? origin.producer : model[origin.scope].owner;
  const std::string source = node ? model.Describe(node) : "the input " + Quoted(origin.name);
  const Message shape_flag = Option("--shape", {ShapeEntry(origin.name)});
  switch (cause.kind) {
    case UnsizedCause::Kind::kNoLayout:
      return Compose("{}, from {}, has no fixed layout", cause.detail, source);
    case UnsizedCause::Kind::kUnknownOperator:
      return Compose(
          "{} is an unknown operator, and the model declares no full shape for {}; add {}", source,
          Quoted(origin.name), shape_flag);
    case UnsizedCause::Kind::kUnknownShape:
      return Compose("{} gives {} a shape that only a run can tell; add {}", source,
                     Quoted(origin.name), shape_flag);
    case UnsizedCause::Kind::kUnbounded:
      return Compose("{} gives {} a size that depends on the data, with no useful bound; add {}",
                     source, Quoted(origin.name),
                     Option("--bound", {NumberEntry(Format("{}:{}", origin.name, cause.axis))}));
    case UnsizedCause::Kind::kInvalid:
      return Compose("{} cannot run at these sizes: {}", source, cause.detail);
  }
  return {};
}

std::vector<ValueId> Shapes::WeightsBehind(const Model& model,
                                           std::span<const ValueId> folded) const {
  IdVector<ValueId, bool> seen(values.size());
  std::vector<ValueId> pending;
  const auto visit = [&](std::span<const ValueId> ids) {
    for (const ValueId id : ids) {
      if (!id || seen[id]) continue;
      // Inside a loop, a value may be known in each iteration and yet not for all of them.
      const bool may_be_known = values[id].elements || values[id].reals || values[id].contents ||
                                model[id].scope != kMainScope;
      seen[id] = true;
      if (may_be_known) pending.push_back(id);
    }
  };
  visit(folded);
  std::vector<ValueId> weights;
  IdVector<NodeId, bool> opened(model.nodes().size());
  while (!pending.empty()) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (IsWeight(model, id)) {
      const bool known =
          values[id].reals || (values[id].elements && AllNumbers(*values[id].elements));
      if (known && !model[id].updated) weights.push_back(id);
      continue;
    }
    const NodeId source = model[id].producer ? model[id].producer : model[model[id].scope].owner;
    if (!source || opened[source] || model[source].Is("Shape") || model[source].Is("Size"))
      continue;
    opened[source] = true;
    visit(model[source].inputs);
    for (const ScopeId body : model[source].bodies) visit(model[body].outputs);
  }
  std::ranges::sort(weights);
  return weights;
}

}  // namespace onnx_memopt
