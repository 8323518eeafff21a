// Element-wise operators and reductions. On constant integers, which are sizes and loop counters,
// they are worked out at once.
#include <algorithm>
#include <optional>

#include "onnx_memopt/model/io/tflite/step.h"

namespace onnx_memopt::tflite {
namespace {

using enum file::Code;

// Those that have an ONNX operator with the same inputs.
const std::map<file::Code, std::string_view>& Counterparts() {
  static const std::map<file::Code, std::string_view> types = {{ABS, "Abs"},
                                                               {ADD, "Add"},
                                                               {ADD_N, "Sum"},
                                                               {CEIL, "Ceil"},
                                                               {COS, "Cos"},
                                                               {DIV, "Div"},
                                                               {ELU, "Elu"},
                                                               {EQUAL, "Equal"},
                                                               {EXP, "Exp"},
                                                               {FLOOR, "Floor"},
                                                               {GREATER, "Greater"},
                                                               {GREATER_EQUAL, "GreaterOrEqual"},
                                                               {HARD_SWISH, "HardSwish"},
                                                               {LESS, "Less"},
                                                               {LESS_EQUAL, "LessOrEqual"},
                                                               {LOG, "Log"},
                                                               {LOGICAL_AND, "And"},
                                                               {LOGICAL_NOT, "Not"},
                                                               {LOGICAL_OR, "Or"},
                                                               {LOGISTIC, "Sigmoid"},
                                                               {MAXIMUM, "Max"},
                                                               {MINIMUM, "Min"},
                                                               {MUL, "Mul"},
                                                               {NEG, "Neg"},
                                                               {POW, "Pow"},
                                                               {PRELU, "PRelu"},
                                                               {RELU, "Relu"},
                                                               {ROUND, "Round"},
                                                               {SELECT_V2, "Where"},
                                                               {SIGN, "Sign"},
                                                               {SIN, "Sin"},
                                                               {SQRT, "Sqrt"},
                                                               {SUB, "Sub"},
                                                               {TANH, "Tanh"}};
  return types;
}

std::optional<int64_t> Folded(file::Code code, int64_t a, int64_t b) {
  const int64_t remainder = b == 0 ? 0 : (a % b + b) % b;
  std::map<file::Code, int64_t> results = {{ADD, a + b},
                                           {SUB, a - b},
                                           {MUL, a * b},
                                           {MAXIMUM, std::max(a, b)},
                                           {MINIMUM, std::min(a, b)},
                                           {LESS, a < b},
                                           {LESS_EQUAL, a <= b},
                                           {GREATER, a > b},
                                           {GREATER_EQUAL, a >= b},
                                           {EQUAL, a == b},
                                           {NOT_EQUAL, a != b},
                                           {LOGICAL_AND, a != 0 && b != 0},
                                           {LOGICAL_OR, a != 0 || b != 0}};
  if (b != 0)
    results.insert({{DIV, a / b}, {FLOOR_DIV, (a - remainder) / b}, {FLOOR_MOD, remainder}});
  return results.contains(code) ? std::optional(results[code]) : std::nullopt;
}

bool FoldIntegers(Step& step) {
  if (step.inputs.size() != 2 || !std::ranges::all_of(step.inputs, &Tensor::IsIndexConstant) ||
      step.outputs.empty())
    return false;
  const Ints shape = Broadcast(step.inputs[0].shape, step.inputs[1].shape);
  if (shape.size() > 1 || Elements(shape) > 64) return false;
  const Ints left = step.inputs[0].Integers();
  const Ints right = step.inputs[1].Integers();
  Ints results;
  for (int64_t i = 0; i < Elements(shape); ++i) {
    const auto result = Folded(step.code, left[i % left.size()], right[i % right.size()]);
    if (!result) return false;
    results.push_back(*result);
  }
  step.SetMoved(IntegersOf(step.outputs[0].type, shape, results));
  return true;
}

// `write` adds the nodes, given the real inputs. An image keeps the order of axes that it has.
void Map(Step& step, const auto& write, file::Activation activation = file::Activation::NONE) {
  if (activation == file::Activation::NONE && FoldIntegers(step)) return;
  Ints shape = step.In(0).shape;
  for (const Tensor& input : step.inputs) shape = Broadcast(shape, input.shape);
  const bool first = shape.size() == 4 && std::ranges::any_of(step.inputs, &Tensor::channels_first);
  std::vector<std::string> reals =
      Collect(step.inputs, [&](const Tensor& input) { return step.graph.Real(input, first); });
  step.SetReal(write(reals), shape, first, activation);
}

void MapTo(Step& step, std::string_view type, const Attributes& attributes = {},
           file::Activation activation = file::Activation::NONE) {
  Map(step, [&](const auto& reals) { return step.graph.Add(type, reals, attributes); }, activation);
}

void Counterpart(Step& step) {
  using file::Options;
  file::Activation activation = file::Activation::NONE;
  if (step.code == ADD || step.code == SUB) {
    activation =
        step.Options<file::Arithmetic>(step.code == ADD ? Options::Add : Options::Sub).activation();
  } else if (step.code == MUL || step.code == DIV) {
    activation =
        step.Options<file::Fused>(step.code == MUL ? Options::Mul : Options::Div).activation();
  }
  MapTo(step, Counterparts().at(step.code), {}, activation);
}

// Those that take several of ONNX's operators, or none.
void Composite(Step& step) {
  GraphWriter& graph = step.graph;
  const auto squared = [&](const std::string& x) { return graph.Add("Mul", {x, x}); };
  const auto clip = [&](const std::string& x, float low, float high) {
    return graph.Add("Clip", {x, graph.Float(low), graph.Float(high)});
  };
  Map(step, [&](const std::vector<std::string>& in) {
    switch (step.code) {
      case RELU6:
        return clip(in[0], 0, 6);
      case RELU_N1_TO_1:
        return clip(in[0], -1, 1);
      case RELU_0_TO_1:
        return clip(in[0], 0, 1);
      case RSQRT:
        return graph.Add("Reciprocal", {graph.Add("Sqrt", in)});
      case SQUARE:
        return squared(in[0]);
      case SQUARED_DIFFERENCE:
        return graph.Add("Pow", {graph.Add("Sub", in), graph.Float(2)});
      case NOT_EQUAL:
        return graph.Add("Not", {graph.Add("Equal", in)});
      case FLOOR_DIV:
      case FLOOR_MOD: {
        if (step.In(1).type != ElementType::kFloat)
          Fail("it divides integers that are no constants");
        if (step.code == FLOOR_DIV) return graph.Add("Floor", {graph.Add("Div", in)});
        // The remainder takes the divisor's sign.
        const std::string rest = graph.Add("Mod", in, {MakeAttribute("fmod", int64_t{1})});
        const std::string sign = graph.Add("Mul", {graph.Add("Sign", {rest}), in[1]});
        return graph.Add("Where", {graph.Add("Less", {sign, graph.Float(0)}),
                                   graph.Add("Add", {rest, in[1]}), rest});
      }
      default:  // Quantizing and dequantizing are part of every step.
        return in[0];
    }
  });
}

// A condition of one axis chooses along the first axis, and not along the last.
void Select(Step& step) {
  if (step.In(0).rank() == 1 && step.In(1).rank() > 1) {
    Ints shape = step.In(0).shape;
    shape.resize(step.In(1).rank(), 1);
    step.inputs[0] = step.graph.Reshaped(step.In(0), shape);
  }
  MapTo(step, "Where");
}

void LeakyRelu(Step& step) {
  const float alpha = step.Options<file::Factor>(file::Options::LeakyRelu).factor();
  MapTo(step, "LeakyRelu", {MakeAttribute("alpha", alpha)});
}

void Gelu(Step& step) {
  const bool is_approximate = step.Options<file::Gelu>(file::Options::Gelu).approximate();
  MapTo(step, "Gelu",
        {MakeAttribute("approximate", std::string(is_approximate ? "tanh" : "none"))});
}

// It converts the stored numbers, and ignores any scale.
void Cast(Step& step) {
  step.Options<file::Types>(file::Options::Cast);
  if (step.outputs.empty()) Fail("it has no output");
  Tensor input = step.In(0);
  const ElementType type = step.outputs[0].type;
  if (input.IsIndexConstant() && type != ElementType::kBool)
    return step.SetMoved(IntegersOf(type, input.shape, input.Integers()));
  step.SetMoved({.type = type,
                 .shape = input.shape,
                 .name = step.graph.Add("Cast", {step.graph.Stored(input, input.channels_first)},
                                        {MakeAttribute("to", static_cast<int64_t>(type))}),
                 .channels_first = input.channels_first});
}

void Softmax(Step& step) {
  const Tensor& input = step.In(0);
  std::string real = step.graph.Real(input);
  if (step.code == SOFTMAX) {
    const float beta = step.Options<file::Factor>(file::Options::Softmax).factor();
    if (beta != 1) real = step.graph.Add("Mul", {real, step.graph.Float(beta)});
  }
  step.SetReal(step.graph.Add(step.code == SOFTMAX ? "Softmax" : "LogSoftmax", {real}),
               input.shape);
}

void L2Normalization(Step& step) {
  const auto activation = step.Options<file::Fused>(file::Options::L2Norm).activation();
  constexpr float kLeastNorm = 1e-6F;
  GraphWriter& graph = step.graph;
  const std::string real = graph.Real(step.In(0));
  if (step.In(0).HasCodes())
    return step.SetReal(graph.Add("LpNormalization", {real}), step.In(0).shape, false, activation);
  const std::string norm =
      graph.Add("Max", {graph.Add("ReduceL2", {real, graph.List({-1})}), graph.Float(kLeastNorm)});
  step.SetReal(graph.Add("Div", {real, norm}), step.In(0).shape, false, activation);
}

void Reduce(Step& step) {
  static const std::map<file::Code, std::string_view> types = {{MEAN, "ReduceMean"},
                                                               {SUM, "ReduceSum"},
                                                               {REDUCE_MAX, "ReduceMax"},
                                                               {REDUCE_MIN, "ReduceMin"},
                                                               {REDUCE_PROD, "ReduceProd"}};
  const bool keeps_axes = step.Options<file::Reducer>(file::Options::Reducer).keep_dims();
  const Tensor& input = step.In(0);
  std::vector<bool> reduced(input.rank());
  for (const int64_t axis : step.In(1).Integers()) reduced[AxisOf(axis, input.rank())] = true;
  // What is left of an image must have its axes in the file's order.
  const bool first =
      input.channels_first && (keeps_axes || reduced[3] || (reduced[1] && reduced[2]));
  Ints shape;
  Ints axes;
  for (int64_t axis = 0; axis < input.rank(); ++axis) {
    if (reduced[axis]) axes.push_back(first ? kToChannelsLast[axis] : axis);
    if (!reduced[axis] || keeps_axes) shape.push_back(reduced[axis] ? 1 : input.shape[axis]);
  }
  if (step.code == REDUCE_PROD && input.IsIndexConstant() && Elements(shape) == 1)
    return step.SetMoved(IntegersOf(input.type, shape, Ints{Elements(input.Integers())}));
  std::string real = step.graph.Real(input, first);
  if (!axes.empty()) {
    real = step.graph.Add(types.at(step.code), {real, step.graph.List(axes)},
                          {MakeAttribute("keepdims", int64_t{keeps_axes})});
  }
  step.SetReal(real, shape, first && keeps_axes);
}

void ArgExtreme(Step& step) {
  const bool is_max = step.code == ARG_MAX;
  step.Options<file::Types>(is_max ? file::Options::ArgMax : file::Options::ArgMin);
  Ints shape = step.In(0).shape;
  const int64_t axis = AxisOf(step.Integers(1, 1)[0], std::ssize(shape));
  shape.erase(shape.begin() + axis);
  std::string index =
      step.graph.Add(is_max ? "ArgMax" : "ArgMin", {step.graph.Real(step.In(0))},
                     {MakeAttribute("axis", axis), MakeAttribute("keepdims", int64_t{0})});
  ElementType type = ElementType::kInt64;
  if (!step.outputs.empty() && step.outputs[0].type == ElementType::kInt32) {
    type = ElementType::kInt32;
    index = step.graph.Add("Cast", {index}, {MakeAttribute("to", static_cast<int64_t>(type))});
  }
  step.SetMoved({.type = type, .shape = shape, .name = index});
}

}  // namespace

Rules ElementwiseRules() {
  Rules rules = {{ARG_MAX, ArgExtreme},
                 {ARG_MIN, ArgExtreme},
                 {CAST, Cast},
                 {GELU, Gelu},
                 {L2_NORMALIZATION, L2Normalization},
                 {LEAKY_RELU, LeakyRelu},
                 {LOG_SOFTMAX, Softmax},
                 {SELECT, Select},
                 {SOFTMAX, Softmax}};
  for (const auto& [code, type] : Counterparts()) rules[code] = Counterpart;
  for (const file::Code code : {DEQUANTIZE, FLOOR_DIV, FLOOR_MOD, NOT_EQUAL, QUANTIZE, RELU6,
                                RELU_0_TO_1, RELU_N1_TO_1, RSQRT, SQUARE, SQUARED_DIFFERENCE})
    rules[code] = Composite;
  for (const file::Code code : {MEAN, REDUCE_MAX, REDUCE_MIN, REDUCE_PROD, SUM})
    rules[code] = Reduce;
  return rules;
}

}  // namespace onnx_memopt::tflite
