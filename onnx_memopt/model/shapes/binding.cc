#include "onnx_memopt/model/shapes/binding.h"

#include <algorithm>
#include <set>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/shapes/dims.h"
#include "onnx_memopt/model/shapes/formula.h"
#include "onnx_memopt/model/shapes/ranged_sizes.h"

namespace onnx_memopt {
namespace {

constexpr size_t kMaxFormulaLength = 256;
constexpr size_t kMaxNamesListed = 12;

DeclaredType InnermostType(const onnx::TypeProto* type) {
  DeclaredType declared = ReadDeclared(type);
  while (declared.inner != nullptr) declared = ReadDeclared(declared.inner);
  return declared;
}

std::string Listed(const std::set<std::string>& names) {
  std::string text;
  size_t count = 0;
  for (const std::string& name : names) {
    if (++count > kMaxNamesListed) return text + ", ...";
    text += (text.empty() ? "" : ", ") + Quoted(name);
  }
  return text;
}

template <typename T>
void Rename(std::map<std::string, T>& entries, const std::string& from, const std::string& to) {
  const auto entry = entries.extract(from);
  if (entry && entries.try_emplace(to, entry.mapped()).first->second != entry.mapped()) {
    Fail("{} gives {} two different values, one of them as {}", Option("--dim"), Quoted(to),
         Quoted(from));
  }
}

}  // namespace

std::string AxisName(std::string_view tensor, size_t axis) { return Format("{}:{}", tensor, axis); }

Binding::Binding(const Model& model, const Assumptions& given) : assumptions_(given) {
  for (const auto& [name, value] : given.dims) {
    if (value < 0)
      Fail("{}: a dimension cannot be negative", Option("--dim", {NumberEntry(name, value)}));
  }
  for (const auto& [name, dims] : given.shapes) {
    if (std::ranges::any_of(dims, [](int64_t dim) { return dim < 0; })) {
      Fail("{} {}: a dimension cannot be negative", Option("--shape"), Printable(name));
    }
  }
  CheckNames(model);
  for (const ValueId id : model.RequiredInputs()) {
    const DeclaredType declared = InnermostType(model[id].declared);
    if (declared.dims && !given.only_what_runtimes_check)
      TakeInputShape(model[id].name, *declared.dims);
  }
  DefineFreeDimensions();
  DefineRelatedDimensions();
}

void Binding::DefineFreeDimensions() {
  for (const auto& [name, range] : assumptions_.ranges) {
    if (assumptions_.dims.contains(name)) {
      Fail("{} gives {} a range, but another option makes it {}", Option("--dim"), Quoted(name),
           assumptions_.dims[name]);
    }
    if (assumptions_.relations.contains(name)) continue;
    ranged_.free.push_back(MakeFreeDimension(ranged_.symbols(), name, range));
  }
}

void Binding::DefineRelatedDimensions() {
  std::map<std::string, std::string> pending = assumptions_.relations;
  for (const auto& [name, formula] : pending) {
    const auto fixed = assumptions_.dims.extract(name);
    if (fixed) assumptions_.ranges[name] = {fixed.mapped(), fixed.mapped()};
  }
  const auto define = [&](const auto& relation) {
    const std::optional<Expr> value = Named(relation.second);
    if (value) Relate(relation.first, *value);
    return value.has_value();
  };
  while (std::erase_if(pending, define) > 0) continue;
  if (pending.empty()) return;
  Fail(
      "{}: give a whole number, a range such as 1..32, or a formula with + - * / over "
      "dimensions that have a number or a range themselves",
      Option("--dim", {TextEntry(pending.begin()->first, pending.begin()->second)}));
}

void Binding::Relate(const std::string& name, const Expr& value) {
  const auto given = assumptions_.ranges.find(name);
  const bool limited = given != assumptions_.ranges.end();
  const DimRange range = limited ? given->second : DimRange{0, Interval::kNoHigh};
  const std::string formula = name + "=" + assumptions_.relations[name];
  const std::string fault = limited ? "outside " + range.ToString() : "negative";
  if (value.IsNumber() ? !range.Contains(value.Number())
                       : ProvenLess(value, range.low) || ProvenLess(range.high, value)) {
    Fail("{} makes it {}, which is {}",
         Option("--dim", {TextEntry(name, assumptions_.relations[name])}),
         Printable(value.ToString()), fault);
  }
  if (value.IsNumber()) {
    assumptions_.dims[name] = value.Number();
    assumptions_.relations.erase(name);
    assumptions_.ranges.erase(name);
    return;
  }
  ranged_.related[name] = value;
  const Expr above = value - range.low;
  for (const Expr& excess : {Max(0 - above, 0), limited ? Max(value - range.high, 0) : 0,
                             above - FloorDiv(above, range.step) * range.step}) {
    if (excess != 0) ranged_.requirements[excess].what = Format("{} is {}", formula, fault);
  }
}

std::optional<Expr> Binding::Lookup(std::string_view name) const {
  const auto renamed = names_of_axes_.find(std::string(name));
  const std::string key(renamed != names_of_axes_.end() ? renamed->second : name);
  if (const auto found = assumptions_.dims.find(key); found != assumptions_.dims.end()) {
    return found->second;
  }
  if (const auto found = ranged_.related.find(key); found != ranged_.related.end()) {
    return found->second;
  }
  const auto found = std::ranges::find(ranged_.free, key, &FreeDimension::name);
  return found != ranged_.free.end() ? std::optional(found->value) : std::nullopt;
}

std::optional<Expr> Binding::Named(std::string_view name) const {
  if (std::optional<Expr> value = Lookup(name)) return value;
  if (name.empty() || name.size() > kMaxFormulaLength) return std::nullopt;
  FormulaTerm formula;
  try {
    formula = ParseDimensionFormula(name);
  } catch (const Error&) {
    return std::nullopt;  // It is just a name.
  }
  return ValueOf(formula);
}

// A whole term may itself be the name of a dimension, as "past + 1" often is.
std::optional<Expr> Binding::ValueOf(const FormulaTerm& term) const {
  using Kind = FormulaTerm::Kind;
  if (std::optional<Expr> value = Lookup(term.name)) return value;
  if (term.kind == Kind::kNumber) return term.number;
  if (term.kind == Kind::kName || term.kind == Kind::kOtherwise) return std::nullopt;
  const std::optional<Expr> left = ValueOf(term.operands[0]);
  const std::optional<Expr> right = ValueOf(term.operands[1]);
  if (!left || !right || left->Complexity() + right->Complexity() > kMaxComplexity ||
      (term.kind == Kind::kDivide && *right == 0))
    return std::nullopt;
  return ApplyOperator(term.kind, *left, *right);
}

std::optional<Expr> Binding::OfInput(std::string_view input, size_t axis,
                                     const DeclaredDim& dim) const {
  if (dim.number >= 0) return dim.number;
  const std::optional<Expr> named =
      assumptions_.only_what_runtimes_check ? std::nullopt : Named(dim.name);
  return named ? named : Lookup(AxisName(input, axis));
}

void Binding::Bind(const std::string& name, int64_t value, const Message& flag) {
  const auto [entry, added] = assumptions_.dims.try_emplace(name, value);
  if (entry->second != value) {
    Fail("{} makes the dimension {} {}, but another option makes it {}", flag, Quoted(name), value,
         entry->second);
  }
}

// Moves what --shape INPUT and --dim INPUT:AXIS say to the names of the dimensions.
void Binding::TakeInputShape(std::string_view input, const std::vector<DeclaredDim>& declared) {
  const auto shape = assumptions_.shapes.extract(std::string(input));
  if (shape && shape.mapped().size() != declared.size()) {
    Fail("{} {} gives {} dimensions, but that input has {}", Option("--shape"), Printable(input),
         shape.mapped().size(), declared.size());
  }
  for (size_t axis = 0; axis < declared.size(); ++axis) {
    const DeclaredDim& dim = declared[axis];
    const std::string place = AxisName(input, axis);
    const auto take = [&](int64_t value, const Message& flag) {
      if (dim.number < 0) {
        Bind(dim.name.empty() ? place : std::string(dim.name), value, flag);
      } else if (dim.number != value) {
        Fail("{} makes axis {} of {} {}, but the model fixes it at {}", flag, axis, Quoted(input),
             value, dim.number);
      }
    };
    if (const auto by_place = assumptions_.dims.extract(place)) {
      take(by_place.mapped(), Compose("{} {}", Option("--dim"), Printable(place)));
    }
    if (shape) take(shape.mapped()[axis], Compose("{} {}", Option("--shape"), Printable(input)));
    if (assumptions_.ranges.empty() && assumptions_.relations.empty()) continue;
    if (dim.number >= 0) {
      if (!assumptions_.ranges.contains(place) && !assumptions_.relations.contains(place)) continue;
      Fail("{} {}: the model fixes that axis at {}", Option("--dim"), Printable(place), dim.number);
    }
    if (dim.name.empty()) continue;
    const std::string& name = names_of_axes_[place] = dim.name;
    Rename(assumptions_.ranges, place, name);
    Rename(assumptions_.relations, place, name);
  }
}

void Binding::CheckNames(const Model& model) const {
  std::set<std::string> dynamic;
  std::set<std::string> unknown;
  for (const auto& [name, value] : assumptions_.dims) unknown.insert(name);
  for (const auto& [name, range] : assumptions_.ranges) unknown.insert(name);
  for (const auto& [name, formula] : assumptions_.relations) unknown.insert(name);
  if (unknown.empty()) return;
  for (const ValueId id : model.RequiredInputs()) {
    const auto dims = InnermostType(model[id].declared).dims.value_or(std::vector<DeclaredDim>());
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const std::string place = AxisName(model[id].name, axis);
      unknown.erase(place);
      if (!dims[axis].name.empty()) dynamic.merge(NamesInFormula(dims[axis].name));
      if (dims[axis].name.empty() && dims[axis].number < 0) dynamic.insert(place);
    }
  }
  std::erase_if(unknown, [&](const std::string& name) { return dynamic.contains(name); });
  // An unknown operator's declared shape may have names of its own.
  for (const Value& value : model.values()) {
    if (unknown.empty()) return;
    if (!value.producer || value.declared == nullptr) continue;
    const auto dims = ReadDeclared(value.declared).dims.value_or(std::vector<DeclaredDim>());
    for (const DeclaredDim& dim : dims) unknown.erase(std::string(dim.name));
  }
  if (unknown.empty()) return;
  const std::string& name = *unknown.begin();
  std::string hint = Suggestion(name, std::vector(dynamic.begin(), dynamic.end()));
  if (hint.empty()) {
    hint = dynamic.empty() ? "; its inputs have no dynamic ones" : "; it has " + Listed(dynamic);
  }
  Fail("{}: the model has no dimension named {}{}", Option("--dim"), Quoted(name), hint);
}

void Binding::RequireAllBound(const Model& model) const {
  std::set<std::string> inputs;
  std::set<std::string> asked;
  std::vector<OptionEntry> dims;
  std::vector<OptionEntry> shapes;
  bool has_batch = false;
  for (const ValueId id : model.RequiredInputs()) {
    const std::string_view input = model[id].name;
    const DeclaredType declared = ReadDeclared(model[id].declared);
    // What a sequence holds may differ from one element to the next, so it need not be bound.
    if (declared.kind != ValueKind::kTensor) continue;
    if (!declared.dims) {
      if (assumptions_.shapes.contains(std::string(input))) continue;
      inputs.emplace(input);
      shapes.push_back(ShapeEntry(input));
      continue;
    }
    for (size_t axis = 0; axis < declared.dims->size(); ++axis) {
      const DeclaredDim& dim = (*declared.dims)[axis];
      if (OfInput(input, axis, dim)) continue;
      const std::string name = dim.name.empty() ? AxisName(input, axis) : std::string(dim.name);
      // tf2onnx makes up such a name for the batch, which tells the user nothing.
      const bool is_batch = axis == 0 && name.starts_with("unk__");
      has_batch = has_batch || is_batch;
      inputs.emplace(input);
      if (asked.insert(name).second)
        dims.push_back(is_batch ? NumberEntry(name, 1) : NumberEntry(name));
    }
  }
  if (inputs.empty()) return;
  Message flags = dims.empty() ? Option("--shape", shapes) : Option("--dim", dims);
  if (!dims.empty() && !shapes.empty()) flags = Compose("{} {}", flags, Option("--shape", shapes));
  Fail("the shape of the input{} {} is dynamic{}; add {}", inputs.size() > 1 ? "s" : "",
       Listed(inputs),
       has_batch ? " (a first axis is usually the batch, which is 1 for one sample)" : "", flags);
}

}  // namespace onnx_memopt
