#include "onnx_memopt/zoo/names.h"

#include <algorithm>

#include "onnx_memopt/shapes/binding.h"
#include "onnx_memopt/shapes/declared.h"

namespace onnx_memopt::zoo {
namespace {

// "past" is a term of "past + 2*sequence".
bool IsTermOf(std::string_view formula, std::string_view name) {
  for (size_t at = formula.find(name); at != formula.npos; at = formula.find(name, at + 1)) {
    const size_t before = formula.substr(0, at).find_last_not_of(' ');
    const size_t after = formula.find_first_not_of(' ', at + name.size());
    const auto parts = [&](size_t place) {
      return place == formula.npos || formula[place] == '+' || formula[place] == '*';
    };
    if (parts(before) && parts(after)) return true;
  }
  return false;
}

}  // namespace

bool HasDimension(const Model& model, std::string_view name) {
  return std::ranges::any_of(model.values(), [&](const Value& value) {
    const bool is_fed = value.scope == kMainScope && value.origin == Origin::kInput;
    if (!is_fed && !value.producer) return false;
    DeclaredType declared = ReadDeclared(value.declared);
    while (is_fed && declared.inner != nullptr) declared = ReadDeclared(declared.inner);
    for (size_t axis = 0; declared.dims && axis < declared.dims->size(); ++axis) {
      const DeclaredDim& dim = (*declared.dims)[axis];
      if (dim.name == name) return true;
      if (!is_fed || dim.number >= 0) continue;
      if (IsTermOf(dim.name, name) || AxisName(value.name, axis) == name) return true;
    }
    return false;
  });
}

bool HasTensor(const Model& model, std::string_view name) {
  const std::string_view without_axis = name.substr(0, name.rfind(':'));
  return std::ranges::any_of(model.values(), [&](const Value& value) {
    return value.name == name || value.name == without_axis;
  });
}

}  // namespace onnx_memopt::zoo
