#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "onnx_memopt/model/io/model.h"
#include "onnx_memopt/model/shapes/assumptions.h"
#include "onnx_memopt/model/shapes/declared.h"
#include "onnx_memopt/model/shapes/shapes.h"

namespace onnx_memopt {

struct FormulaTerm;

// What the user's flags say of the inputs' dimensions.
class Binding {
 public:
  // Throws Error on a flag that names nothing or contradicts the model or another flag.
  Binding(const Model& model, const Assumptions& given);
  // Throws Error, listing the flags to add.
  void RequireAllBound(const Model& model) const;

  // The flags in the form that a plan records.
  const Assumptions& assumptions() const { return assumptions_; }
  const RangedDimensions& ranged() const { return ranged_; }
  // The value of a named dimension, or of a formula over them such as "2*(past+1)". A formula may
  // have +, -, * and /, which rounds down.
  std::optional<Expr> Named(std::string_view name) const;
  // For a graph input, or the element of one that is a sequence or an optional.
  std::optional<Expr> OfInput(std::string_view input, size_t axis, const DeclaredDim& dim) const;

 private:
  void TakeInputShape(std::string_view input, const std::vector<DeclaredDim>& declared);
  void Bind(const std::string& name, int64_t value, const Message& flag);
  void CheckNames(const Model& model) const;
  void DefineFreeDimensions();
  void DefineRelatedDimensions();
  void Relate(const std::string& name, const Expr& value);
  std::optional<Expr> Lookup(std::string_view name) const;
  std::optional<Expr> ValueOf(const FormulaTerm& term) const;

  Assumptions assumptions_;
  RangedDimensions ranged_;
  // From INPUT:AXIS to the name that the axis has, for relations.
  std::map<std::string, std::string> names_of_axes_;
};

// "TENSOR:AXIS".
std::string AxisName(std::string_view tensor, size_t axis);

// Calls `visit(input, axis, dim, name)` for each dynamic axis of a tensor that is fed.
template <typename Visit>
void ForEachDynamicAxis(const Model& model, Visit visit) {
  for (const ValueId input : model.RequiredInputs()) {
    const DeclaredType declared = ReadDeclared(model[input].declared);
    if (declared.kind != ValueKind::kTensor || !declared.dims) continue;
    for (size_t axis = 0; axis < declared.dims->size(); ++axis) {
      const DeclaredDim& dim = (*declared.dims)[axis];
      if (dim.number < 0)
        visit(input, axis, dim,
              dim.name.empty() ? AxisName(model[input].name, axis) : std::string(dim.name));
    }
  }
}

}  // namespace onnx_memopt
