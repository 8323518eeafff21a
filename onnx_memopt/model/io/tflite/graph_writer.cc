#include "onnx_memopt/model/io/tflite/graph_writer.h"

#include <algorithm>

#include "onnx_memopt/base/fail.h"

namespace onnx_memopt::tflite {
namespace {

constexpr int kMaxNodes = 500'000;

void DeclarePort(const std::string& name, const Tensor& tensor, onnx::ValueInfoProto& info) {
  if (!tensor) Fail("an input or output of the model is a variable's handle");
  DeclareTensor(name, tensor.type, info);
  onnx::TensorShapeProto& shape = *info.mutable_type()->mutable_tensor_type()->mutable_shape();
  for (const int64_t size : tensor.shape) shape.add_dim()->set_dim_value(size);
}

Tensor Named(Tensor like, std::string name, Ints shape, bool channels_first = false) {
  if (like.scales.size() > 1) Fail("it rearranges a tensor that has a scale for each channel");
  Elements(shape);
  like.bytes = nullptr;
  like.name = std::move(name);
  like.shape = std::move(shape);
  like.channels_first = channels_first;
  return like;
}

}  // namespace

std::string GraphWriter::Claim(const std::string& name) {
  // A fresh name has two underscores in a row, so one without them cannot have been given out.
  const bool is_free = !name.empty() && (graph_.node().empty() || name.find("__") == name.npos);
  std::string claimed = is_free && !claimed_.contains(name) ? name : names_.Fresh(name);
  claimed_.insert(claimed);
  names_.Reserve(claimed);
  return claimed;
}

void GraphWriter::Spend(int64_t bytes) {
  bytes_left_ -= bytes;
  if (bytes_left_ < 0) Fail("its constants take many times the size of the file");
}

std::string GraphWriter::Add(std::string_view type, const std::vector<std::string>& inputs,
                             const Attributes& attributes) {
  if (graph_.node_size() >= kMaxNodes) Fail("the graph has more than {} nodes", kMaxNodes);
  std::string output = GraphBuilder(graph_, names_).Add(type, inputs, {}, Fresh());
  last_node().set_name(output);
  last_node().mutable_attribute()->Add(attributes.begin(), attributes.end());
  return output;
}

std::string GraphWriter::Initializer(const Tensor& constant) {
  std::string& name = initializers_[{constant.type, constant.shape, *constant.bytes}];
  if (!name.empty()) return name;
  Spend(std::ssize(*constant.bytes));
  onnx::TensorProto& tensor = *graph_.add_initializer();
  tensor.set_name(name = names_.Fresh("constant"));
  tensor.set_data_type(static_cast<int32_t>(constant.type));
  tensor.mutable_dims()->Add(constant.shape.begin(), constant.shape.end());
  tensor.set_raw_data(*constant.bytes);
  return name;
}

std::string GraphWriter::List(const Ints& numbers) {
  return Initializer(IntegersOf(ElementType::kInt64, {std::ssize(numbers)}, numbers));
}

std::string GraphWriter::Float(float number) {
  return Initializer(ConstantOf(ElementType::kFloat, {}, std::vector<double>{number}));
}

std::string GraphWriter::Stored(const Tensor& tensor, bool channels_first) {
  if (!tensor) Fail("an input is missing");
  if (channels_first && tensor.rank() > 0 && tensor.rank() < 4) {
    Ints shape = tensor.shape;
    shape.insert(shape.begin(), 4 - shape.size(), 1);
    return Stored(Reshaped(tensor, shape), channels_first);
  }
  const bool moves = tensor.rank() > 0 && tensor.channels_first != channels_first;
  const Ints& order = channels_first ? kToChannelsFirst : kToChannelsLast;
  if (tensor.bytes) return Initializer(moves ? tensor.Transposed(order) : tensor);
  return moves ? Add("Transpose", {tensor.name}, {MakeAttribute("perm", order)}) : tensor.name;
}

std::pair<std::string, std::string> GraphWriter::QuantizationOf(const Tensor& tensor) {
  const Ints shape = tensor.scales.size() == 1 ? Ints() : Ints{std::ssize(tensor.scales)};
  const std::vector<double> scales(tensor.scales.begin(), tensor.scales.end());
  std::string scale = Initializer(ConstantOf(ElementType::kFloat, shape, scales));
  return {std::move(scale), Initializer(IntegersOf(tensor.type, shape, tensor.zero_points))};
}

std::string GraphWriter::Real(const Tensor& tensor, bool channels_first) {
  std::string stored = Stored(tensor, channels_first);
  if (tensor.type == ElementType::kFloat16)
    return Add("Cast", {stored}, {MakeAttribute("to", int64_t{onnx::TensorProto::FLOAT})});
  if (tensor.scales.empty()) return stored;
  const auto [scale, zero_point] = QuantizationOf(tensor);
  Attributes attributes;
  if (tensor.scales.size() > 1) {
    const int64_t axis =
        channels_first ? kToChannelsLast[tensor.axis + 4 - tensor.rank()] : tensor.axis;
    attributes.push_back(MakeAttribute("axis", axis));
  }
  const std::vector<std::string> inputs = {stored, scale, zero_point};
  if (!tensor.bytes) return Add("DequantizeLinear", inputs, attributes);
  std::string& name = dequantized_[{inputs, attributes.empty() ? 0 : attributes[0].i()}];
  if (name.empty()) name = Add("DequantizeLinear", inputs, attributes);
  return name;
}

std::string GraphWriter::Quantized(const std::string& real, const Tensor& like) {
  if (!like.HasCodes()) return real;
  const auto [scale, zero_point] = QuantizationOf(like);
  return Add("QuantizeLinear", {real, scale, zero_point});
}

Tensor GraphWriter::Reshaped(Tensor tensor, const Ints& shape) {
  if (Elements(shape) != Elements(tensor.shape)) Fail("it changes the number of elements");
  if (shape == tensor.shape) return tensor;
  if (tensor.bytes && tensor.scales.size() > 1) {
    // The scales keep their distance from the last axis, if only axes of size 1 come or go.
    const Ints tail(tensor.shape.begin() + tensor.axis, tensor.shape.end());
    if (shape.size() < tail.size() || !std::equal(tail.rbegin(), tail.rend(), shape.rbegin()))
      Fail("it reshapes a tensor that has a scale for each channel");
    tensor.axis = std::ssize(shape) - std::ssize(tail);
  }
  if (tensor.bytes) {
    tensor.shape = shape;
    return tensor;
  }
  const Attributes attributes =
      Elements(shape) == 0 ? Attributes{MakeAttribute("allowzero", int64_t{1})} : Attributes();
  return Named(tensor, Add("Reshape", {Stored(tensor), List(shape)}, attributes), shape);
}

Tensor GraphWriter::Transposed(Tensor tensor, const Ints& order) {
  const Ints shape = Permuted(tensor.shape, order);
  if (std::ssize(order) != tensor.rank()) Fail("its order does not name every axis");
  if (std::ranges::is_sorted(order)) return tensor;
  if (tensor.bytes) return tensor.Transposed(order);
  return Named(tensor, Add("Transpose", {Stored(tensor)}, {MakeAttribute("perm", order)}), shape);
}

Tensor GraphWriter::Sliced(Tensor tensor, int64_t axis, int64_t start, int64_t count,
                           int64_t step) {
  Ints shape = tensor.shape;
  const int64_t size = std::exchange(shape[axis], count);
  const int64_t last = start + (count - 1) * step;
  if (count < 0 || (count > 0 && (std::min(start, last) < 0 || std::max(start, last) >= size)))
    Fail("it reads outside its input");
  if (count == size && step == 1) return tensor;
  if (count == 0) return IntegersOf(tensor.type, shape, {});
  if (tensor.IsIndexConstant() && Elements(tensor.shape) == size) {
    const Ints all = tensor.Integers();
    Ints kept;
    for (int64_t i = 0; i < count; ++i) kept.push_back(all[start + i * step]);
    return IntegersOf(tensor.type, shape, kept);
  }
  const int64_t end = step > 0 ? last + 1 : last == 0 ? INT32_MIN : last - 1;
  const bool first = tensor.channels_first;
  return Named(tensor,
               Add("Slice", {Stored(tensor, first), List({start}), List({end}),
                             List({first ? kToChannelsLast[axis] : axis}), List({step})}),
               shape, first);
}

Tensor GraphWriter::Joined(std::vector<Tensor> parts, int64_t axis) {
  Ints shape = parts[0].shape;
  shape[axis] = 0;
  for (const Tensor& part : parts) {
    Ints others = part.shape;
    if (others.size() == shape.size()) shape[axis] = others[axis] += shape[axis];
    if (others != shape || part.type != parts[0].type) Fail("its inputs do not fit together");
  }
  if (Elements(shape) == 0) return IntegersOf(parts[0].type, shape, {});
  std::erase_if(parts, [](const Tensor& part) { return Elements(part.shape) == 0; });
  if (parts.size() == 1) return parts[0];
  if (axis == 0 && std::ranges::all_of(parts, &Tensor::IsIndexConstant)) {
    Spend(8 * Elements(shape));
    Ints all;
    for (const Tensor& part : parts) std::ranges::copy(part.Integers(), std::back_inserter(all));
    return IntegersOf(parts[0].type, shape, all);
  }
  const bool first = std::ranges::any_of(parts, &Tensor::channels_first);
  std::vector<std::string> names =
      Collect(parts, [&](const Tensor& part) { return Stored(part, first); });
  return Named(parts[0],
               Add("Concat", names, {MakeAttribute("axis", first ? kToChannelsLast[axis] : axis)}),
               shape, first);
}

void GraphWriter::AddInput(const Tensor& tensor) {
  DeclarePort(tensor.name, tensor, *graph_.add_input());
}

void GraphWriter::AddOutput(const Tensor& tensor, const std::string& name) {
  DeclarePort(name, tensor, *graph_.add_output());
  GraphBuilder(graph_, names_).Add("Identity", {Stored(tensor)}, {}, name);
}

}  // namespace onnx_memopt::tflite
