#include "onnx_memopt/compile/lower/constants.h"

#include <algorithm>
#include <ranges>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/compile/lower/builder.h"
#include "onnx_memopt/model/io/uses.h"
#include "onnx_memopt/model/ops/operator.h"

namespace onnx_memopt::compile {
namespace {

int32_t ShiftOf(ElementType type) { return -PlainIntegers(type).zero_point; }

bool HasKnownElements(const ValueShape& shape) {
  return shape.elements && std::ranges::all_of(*shape.elements, &Expr::IsNumber);
}

bool Rearranges(const Node& node) {
  return node.Is("Transpose") || node.Is("Reshape") || node.Is("Squeeze") || node.Is("Unsqueeze") ||
         node.Is("Flatten") || node.Is("Identity");
}

}  // namespace

AxisOrder PermutationOf(const Node& transpose, size_t rank) {
  AxisOrder order(transpose.Ints("perm").begin(), transpose.Ints("perm").end());
  if (order.empty()) {
    order = NaturalOrder(rank);
    std::ranges::reverse(order);
  }
  if (!std::ranges::is_permutation(order, NaturalOrder(rank)))
    Fail("its perm is no order of its axes");
  return order;
}

bool Constant::Reshape(const Shape& to) {
  if (Product(to) != Product(shape)) Fail("a Reshape changes the number of its weights");
  if (scales.size() > 1 && !numbers.empty()) {
    // The scales must still vary along one axis, which may take in the axes next to theirs.
    const int64_t inner = Product(std::span(shape).subspan(axis + 1));
    int64_t holder = std::ssize(to) - 1;
    int64_t stride = 1;
    while (stride * to[holder] <= inner) stride *= to[holder--];
    if (inner % stride != 0 || stride * to[holder] % (inner * shape[axis]) != 0) return false;
    const std::vector<float> old_scales = std::exchange(scales, {});
    const std::vector<int32_t> old_zero_points = std::exchange(zero_points, {});
    for (int64_t position = 0; position < to[holder]; ++position) {
      scales.push_back(old_scales[position * stride / inner % old_scales.size()]);
      zero_points.push_back(old_zero_points[position * stride / inner % old_zero_points.size()]);
    }
    axis = holder;
  }
  shape = to;
  return true;
}

float Constant::Code(int64_t index) const {
  return static_cast<float>(numbers[index] - ShiftOf(type));
}

Quantization Constant::QuantizationAt(int64_t position) const {
  return {scales[position % scales.size()],
          zero_points[position % zero_points.size()] - ShiftOf(type)};
}

std::vector<double> Constant::Reals() const {
  std::vector<double> reals = numbers;
  const int64_t inner = scales.size() > 1 ? Product(std::span(shape).subspan(axis + 1)) : 1;
  for (size_t i = 0; i < reals.size() && !scales.empty(); ++i) {
    reals[i] = (reals[i] - zero_points[i / inner % zero_points.size()]) *
               scales[i / inner % scales.size()];
  }
  return reals;
}

Constant Constant::Transposed(const AxisOrder& order) const {
  Constant result = *this;
  result.shape = Permuted(shape, order);
  result.axis = std::ranges::find(order, axis) - order.begin();
  if (numbers.empty()) return result;
  const std::vector<int64_t> places = View::Dense(shape, order).Positions();
  for (size_t i = 0; i < numbers.size(); ++i) result.numbers[places[i]] = numbers[i];
  return result;
}

Shape ExactShape(const Model& model, const Shapes& shapes, ValueId value) {
  std::optional<Shape> shape = onnx_memopt::ExactShape(shapes[value]);
  if (!shape) Fail("the shape of {} is not known before a run", Quoted(model[value].name));
  return std::move(*shape);
}

Constants::Constants(const Model& model, const Shapes& shapes)
    : model_(model),
      shapes_(shapes),
      values_(model, shapes),
      varies_(FindVarying(model, [&](const Node& node) {
        const auto is_known = [&](ValueId output) {
          return !output || HasKnownElements(shapes[output]);
        };
        if (IsRandom(node, AliasingOf(node), shapes)) return Varies::kAlways;
        return std::ranges::all_of(node.outputs, is_known) ? Varies::kNever : Varies::kWithInputs;
      })) {}

Constant Constants::Stored(ValueId value) {
  if (!Has(value)) Fail("{} must be a constant", Quoted(model_[value].name));
  Constant constant{.type = shapes_[value].type, .shape = ExactShape(model_, shapes_, value)};
  if (HasKnownElements(shapes_[value])) {
    for (const Expr& element : *shapes_[value].elements)
      constant.numbers.push_back(static_cast<double>(element.Number()));
  } else {
    constant.numbers = runtime::Numbers(values_.Of(value));
  }
  if (std::ssize(constant.numbers) != Product(constant.shape))
    Fail("the constant {} is of type {}", Quoted(model_[value].name), NameOf(constant.type));
  return constant;
}

// Follows the operators that only rearrange a constant back to its codes, which keeps them codes
// and needs no ONNX Runtime.
Constant Constants::Of(ValueId value) {
  std::vector<const Node*> path;
  const auto producer_of = [&](ValueId made) -> const Node* {
    const NodeId producer = model_[made].producer;
    if (!producer || Recognize(model_[producer]) == nullptr) return nullptr;
    const ValueId input = model_[producer].Input(0);
    return Has(made) && input && Has(input) ? &model_[producer] : nullptr;
  };
  const Node* node = producer_of(value);
  for (; node != nullptr && Rearranges(*node); node = producer_of(node->inputs[0]))
    path.push_back(node);
  Constant constant;
  if (node == nullptr) {
    constant = Stored(path.empty() ? value : path.back()->inputs[0]);
  } else if (node->op_type == "DequantizeLinear" && node->Int("block_size", 0) == 0) {
    constant = Dequantized(node->Input(0), node->Input(1), node->Input(2), node->Int("axis", 1));
  } else if (node->Is("Cast") && shapes_[node->inputs[0]].type == ElementType::kFloat16 &&
             shapes_[node->outputs[0]].type == ElementType::kFloat) {
    constant = Stored(node->inputs[0]);
    constant.type = ElementType::kFloat;
  } else {
    return Stored(value);
  }
  for (const Node* step : path | std::views::reverse) {
    if (step->Is("Transpose")) {
      constant = constant.Transposed(PermutationOf(*step, constant.shape.size()));
    } else if (!constant.Reshape(ExactShape(model_, shapes_, step->outputs[0]))) {
      return Stored(value);
    }
  }
  return constant;
}

Constant Constants::Dequantized(ValueId codes, ValueId scale, ValueId zero_point, int64_t axis) {
  Constant constant = Stored(codes);
  const int64_t rank = std::ssize(constant.shape);
  constant.axis = axis < 0 ? axis + rank : axis;
  for (const double number : Stored(scale).numbers)
    constant.scales.push_back(static_cast<float>(number));
  for (const double number : zero_point ? Stored(zero_point).numbers : std::vector<double>{0})
    constant.zero_points.push_back(static_cast<int32_t>(number));
  for (const size_t count : {constant.scales.size(), constant.zero_points.size()}) {
    if (count != 1 && (constant.axis < 0 || constant.axis >= rank || count == 0 ||
                       constant.shape[constant.axis] != count))
      Fail("the scales or zero points of {} do not fit its shape", Quoted(model_[codes].name));
  }
  constant.scales.resize(std::max(constant.scales.size(), constant.zero_points.size()),
                         float{constant.scales[0]});
  return constant;
}

Shape Constants::Integers(ValueId value) {
  // Beyond this a double is not exact, and no size is that large.
  constexpr double kLargest = 0x1p53;
  Shape integers;
  for (const double number : Numbers(value))
    integers.push_back(static_cast<int64_t>(std::clamp(number, -kLargest, kLargest)));
  return integers;
}

Quantization Constants::QuantizationOf(ValueId scale, ValueId zero_point, ElementType type) {
  if (!IsCode(type)) Fail("its codes are {}, and not integers of 8 or 16 bits", NameOf(type));
  const std::vector<double> scales = Numbers(scale);
  const Shape zero_points = zero_point ? Integers(zero_point) : Shape{0};
  if (scales.size() != 1 || zero_points.size() != 1)
    Fail("only weights can have more than one scale");
  if (!(scales[0] > 0) || !std::isfinite(scales[0])) Fail("its scale is not a positive number");
  return {static_cast<float>(scales[0]), static_cast<int32_t>(zero_points[0]) - ShiftOf(type),
          PlainIntegers(type).highest};
}

}  // namespace onnx_memopt::compile
