#include "onnx_memopt/model/shapes/hints.h"

#include <algorithm>
#include <optional>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/constants.h"
#include "onnx_memopt/model/shapes/contents.h"
#include "onnx_memopt/model/shapes/elements.h"
#include "onnx_memopt/model/shapes/sweep.h"

namespace onnx_memopt {
namespace {

constexpr size_t kMaxExamples = 3;

// `size_of` gives what is known of a declared dimension.
template <typename SizeOf>
Hull HullOfDeclared(const onnx::TypeProto* type, const SizeOf& size_of) {
  const DeclaredType declared = ReadDeclared(type);
  Hull hull{declared.kind, declared.type};
  if (declared.kind == ValueKind::kOptional) hull.count.high = 1;
  if (declared.inner != nullptr) {
    hull.inner = std::make_shared<const Hull>(HullOfDeclared(declared.inner, size_of));
  }
  if (!declared.dims) return hull;
  hull.dims.emplace();
  for (size_t axis = 0; axis < declared.dims->size(); ++axis) {
    const std::optional<Expr> size = size_of(axis, (*declared.dims)[axis]);
    hull.dims->push_back(size ? Extent::Exactly(*size) : Extent());
  }
  return hull;
}

// Names are not compared: exporters give one name to dimensions that differ.
bool Contradicts(const DeclaredType& hint, const ValueShape& shape) {
  if (hint.kind != ValueKind::kTensor) return false;
  const bool typed = hint.type != ElementType::kUndefined && shape.type != ElementType::kUndefined;
  if (typed && hint.type != shape.type) return true;
  if (!hint.dims || !shape.dims) return false;
  return !std::ranges::equal(*hint.dims, *shape.dims, [](const DeclaredDim& said, const Expr& is) {
    return said.number < 0 || !ProvenDifferent(said.number, is);
  });
}

std::string HintText(const DeclaredType& hint) {
  std::string text;
  for (const DeclaredDim& dim : hint.dims.value_or(std::vector<DeclaredDim>())) {
    if (!text.empty()) text += ", ";
    text += dim.number >= 0    ? std::to_string(dim.number)
            : dim.name.empty() ? "?"
                               : Printable(dim.name);
  }
  return Format("{}[{}]", NameOf(hint.type), text);
}

constexpr int64_t kLooseRatio = 16;
constexpr int64_t kLeastLooseBytes = int64_t{16} << 20;

// The axis with the highest bound among those that depend on the data.
std::optional<size_t> WidestDataAxis(const ValueShape& shape, int64_t first_data_symbol) {
  std::optional<size_t> widest;
  for (size_t axis = 0; shape.dims && axis < shape.dims->size(); ++axis) {
    const Expr& dim = (*shape.dims)[axis];
    if (dim.IsNumber() || dim.Symbols().back() < first_data_symbol) continue;
    if (!widest || dim.Range().high > (*shape.dims)[*widest].Range().high) widest = axis;
  }
  return widest;
}

// The first tensor and axis whose size has this symbol: a bound there flows to all the others.
std::string OriginOf(const Model& model, const Shapes& shapes, int64_t symbol) {
  for (const ValueId id : model.values().ids()) {
    const std::optional<Dims>& dims = shapes[id].dims;
    for (size_t axis = 0; dims && axis < dims->size(); ++axis) {
      if (std::ranges::count((*dims)[axis].Symbols(), symbol) > 0)
        return AxisName(model[id].name, axis);
    }
  }
  return "";
}

}  // namespace

ValueShape Hints::OfInput(ValueId id, Sweep& sweep) const {
  const auto size_of = [&](size_t axis, const DeclaredDim& dim) {
    return binding_.OfInput(model_[id].name, axis, dim);
  };
  ValueShape shape = AnyOf(HullOfDeclared(model_[id].declared, size_of), sweep);
  // No axis of an input depends on the data, so a bound on the whole is one on its values.
  const auto bound = binding_.assumptions().bounds.find(std::string(model_[id].name));
  if (bound == binding_.assumptions().bounds.end() || shape.contents) return shape;
  if (!IsInteger(shape.type) || !shape.IsExact() ||
      shape.ElementCount().Number() > kMaxUnknownElements) {
    Fail(
        "{} {}: an input has a bound only if it holds at most {} integers; use {} for its "
        "dimensions",
        Option("--bound"), Printable(bound->first), kMaxUnknownElements, Option("--dim"));
  }
  const Interval range{RangeOf(shape.type).low == 0 ? 0 : Interval::kNoLow,
                       std::min(bound->second, RangeOf(shape.type).high)};
  shape.elements.emplace(shape.ElementCount().Number());
  for (Expr& element : *shape.elements) element = sweep.NewSymbol(range);
  return shape;
}

ValueShape Hints::OfUnknown(ValueId id, Sweep& sweep) {
  const Value& value = model_[id];
  const auto size_of = [&](size_t, const DeclaredDim& dim) {
    if (dim.number >= 0) return std::optional<Expr>(dim.number);
    // A subgraph's names are its own: under BeamSearch, `batch_size` counts the beams too.
    return value.producer && !InUnknownOperator(value.scope) ? binding_.Named(dim.name)
                                                             : std::nullopt;
  };
  ValueShape shape = AnyOf(HullOfDeclared(value.declared, size_of), sweep);
  // An exporter declares the numbers that it saw for one shape of the inputs.
  if (binding_.assumptions().only_what_runtimes_check && sweep.has_ranges()) shape.dims.reset();
  if (!binding_.assumptions().shapes.contains(std::string(value.name))) return shape;
  shape.dims.reset();  // The user's word counts for more than the model's.
  const ValueId first = value.producer ? model_[value.producer].Input(0) : ValueId();
  if (shape.type == ElementType::kUndefined && first) {
    shape.type = sweep[first].type;
    guessed_types_.insert(id);
  }
  return shape;
}

bool Hints::InUnknownOperator(ScopeId scope) const {
  const NodeId owner = model_[scope].owner;
  return owner && (IsUnknownOperator(model_[owner]) || InUnknownOperator(model_[owner].scope));
}

void Hints::NoteOpset(const Node& node) {
  const int64_t last = LastKnownOpset(node.domain);
  if (last > 0 && node.opset > last) newer_opsets_[node.domain] = node.opset;
}

std::vector<Message> Hints::Warnings(const Shapes& shapes) const {
  std::vector<Message> warnings;
  warnings.reserve(newer_opsets_.size());
  for (const auto& [domain, opset] : newer_opsets_) {
    warnings.push_back(Compose(
        "opset {} of {} is newer than {}, the last known here, so its operators count as unknown",
        opset, domain.empty() ? "ai.onnx" : domain, LastKnownOpset(domain)));
  }
  std::set<std::string> operators;
  for (const auto& [node, part] : unknown_) {
    operators.insert(
        Printable(Format("{}{}{}", node->domain, node->domain.empty() ? "" : ".", node->op_type)) +
        part);
  }
  const size_t count = operators.size();
  const std::string names = FirstFew({operators.begin(), operators.end()});
  if (count > 0) {
    warnings.push_back(Compose("unknown operator{} {}: declared shapes are taken on trust",
                               count > 1 ? "s" : "", names));
  }
  for (const ValueId id : guessed_types_) {
    warnings.push_back(
        Compose("{} has no declared type; {} takes it to be {}, as its node's first input is",
                Quoted(model_[id].name), Option("--shape"), NameOf(shapes[id].type)));
  }
  WarnOfWrongHints(shapes, warnings);
  return warnings;
}

void Hints::WarnOfWrongHints(const Shapes& shapes, std::vector<Message>& warnings) const {
  size_t wrong = 0;
  for (const ValueId id : model_.values().ids()) {
    const Value& value = model_[id];
    if (!value.producer || value.declared == nullptr || !shapes.may_run[value.scope]) continue;
    const DeclaredType hint = ReadDeclared(value.declared);
    if (!Contradicts(hint, shapes[id]) || ++wrong > kMaxExamples) continue;
    warnings.push_back(Compose(
        "the recorded shape (value_info) of {} is stale: it says {}, and the tensor is {}{}",
        Quoted(value.name), HintText(hint), NameOf(shapes[id].type),
        shapes[id].dims ? ToString(*shapes[id].dims) : ""));
  }
  if (wrong > kMaxExamples) {
    warnings.push_back(Compose("{} more recorded shapes are stale", wrong - kMaxExamples));
  }
}

void WarnOfLooseBound(const Model& model, int64_t first_data_symbol, Shapes& shapes) {
  int64_t known = kLeastLooseBytes / kLooseRatio;
  int64_t bounded = 0;
  ValueId loosest;
  int64_t symbol = 0;
  for (const ValueId id : model.values().ids()) {
    const ValueShape& shape = shapes[id];
    const int64_t bytes = shape.bytes.value_or(0);
    if (bytes <= known || !shape.dims || IsWeight(model, id)) continue;
    const std::optional<size_t> axis = WidestDataAxis(shape, first_data_symbol);
    if (!axis) {
      known = bytes;
    } else if (bytes > bounded) {
      bounded = bytes;
      loosest = id;
      const std::vector<int64_t> symbols = (*shape.dims)[*axis].Symbols();
      symbol = *std::ranges::lower_bound(symbols, first_data_symbol);
    }
  }
  if (bounded / kLooseRatio <= known) return;
  const std::string origin = OriginOf(model, shapes, symbol);
  if (shapes.assumptions.bounds.contains(origin)) return;
  shapes.warnings.push_back(Compose(
      "{} is planned at its worst case of {}, far above every known size; if real runs "
      "stay below that, add {}",
      Quoted(model[loosest].name), HumanBytes(bounded), Option("--bound", {NumberEntry(origin)})));
}

}  // namespace onnx_memopt
