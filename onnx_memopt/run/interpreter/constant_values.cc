#include "onnx_memopt/run/interpreter/constant_values.h"

#include <algorithm>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/constants.h"
#include "onnx_memopt/model/tensor/array_file.h"

namespace onnx_memopt::runtime {
namespace {

// What shape inference has worked out, such as the Shape of an input, needs no run.
std::optional<Array> KnownArray(const ValueShape& shape) {
  if (!shape.elements || !shape.IsExact() ||
      !std::ranges::all_of(*shape.elements, &Expr::IsNumber) ||
      (shape.type != ElementType::kInt64 && shape.type != ElementType::kInt32))
    return std::nullopt;
  Array array{shape.type, ExactShape(shape).value()};
  for (const Expr& element : *shape.elements) {
    const int64_t number = element.Number();
    array.bytes.append(reinterpret_cast<const char*>(&number), BitsOf(shape.type) / 8);
  }
  return array;
}

}  // namespace

ConstantValues::ConstantValues(const Model& model, const Shapes& shapes)
    : model_(model), shapes_(shapes), kernels_(model, 1) {}

Array ConstantValues::Of(ValueId constant) {
  if (IsWeight(model_, constant)) return ArrayOfWeight(model_, constant);
  // No recursion, since a chain of constants may be long.
  for (std::vector<ValueId> open = {constant}; !open.empty();) {
    const ValueId value = open.back();
    const NodeId producer = model_[value].producer;
    if (made_.contains(value)) {
      open.pop_back();
    } else if (IsWeight(model_, value)) {
      made_[value] = ValueRef::Of(ArrayOfWeight(model_, value));
    } else if (const std::optional<Array> known = KnownArray(shapes_[value])) {
      made_[value] = ValueRef::Of(*known);
    } else if (!producer) {
      Fail("{} is no constant", Quoted(model_[constant].name));
    } else {
      const KernelCall call = CallOf(model_, {producer});
      for (const ValueId input : call.inputs) {
        if (!made_.contains(input)) open.push_back(input);
      }
      if (open.back() == value) Compute(producer, call);
    }
  }
  if (made_[constant].kind() != ValueKind::kTensor) {
    Fail("the constant {} is not a tensor", Quoted(model_[constant].name));
  }
  return made_[constant].ToDatum()[0];
}

void ConstantValues::Compute(NodeId node, const KernelCall& call) try {
  const auto inputs = Collect(call.inputs, [&](ValueId input) { return made_[input]; });
  const auto types =
      Collect(call.inputs, [&](ValueId input) { return TypeOf(shapes_[input], made_[input]); });
  const std::vector<ValueRef> outputs = kernels_.For(call, types, shapes_)->Run(inputs);
  for (size_t i = 0; i < outputs.size(); ++i) made_[call.outputs[i]] = outputs[i];
} catch (const Error& error) {
  Fail("cannot fold {} into a constant: {}", model_.Describe(node), error);
}

}  // namespace onnx_memopt::runtime
