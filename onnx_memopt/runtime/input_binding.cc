#include "onnx_memopt/runtime/input_binding.h"

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/shapes/binding.h"
#include "onnx_memopt/shapes/declared.h"

namespace onnx_memopt::runtime {

std::map<std::string, int64_t> BindingOf(const Model& model, const Plan& plan, const Feeds& inputs,
                                         std::map<std::string, int64_t> dims) {
  for (const auto& [input, array] : inputs) {
    const DeclaredType declared = ReadDeclared(model[model.Find(kMainScope, input)].declared);
    // Feeding it says what is wrong with any other.
    if (!declared.dims || declared.dims->size() != array.shape.size()) continue;
    for (size_t axis = 0; axis < array.shape.size(); ++axis) {
      const std::string_view given = (*declared.dims)[axis].name;
      const std::string name = given.empty() ? AxisName(input, axis) : std::string(given);
      if (!plan.dims.contains(name)) continue;
      const int64_t value = dims.try_emplace(name, array.shape[axis]).first->second;
      if (value == array.shape[axis]) continue;
      Fail("the input {} makes {} {}, but another input or --dim makes it {}", Quoted(input),
           Quoted(name), array.shape[axis], value);
    }
  }
  for (const RangedDim& dim : plan.ranges.value().dims)
    dims.try_emplace(dim.name, plan.dims.at(dim.name));
  return dims;
}

}  // namespace onnx_memopt::runtime
