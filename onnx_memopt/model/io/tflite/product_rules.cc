// Convolutions, dense layers, pools and resizing.
#include <algorithm>
#include <cmath>

#include "onnx_memopt/model/io/tflite/step.h"

namespace onnx_memopt::tflite {
namespace {

// How a window slides over the two axes of an image.
struct Sliding {
  Ints output;  // The height and the width.
  Attributes attributes;
};

Sliding Slide(const Ints& image, const Ints& kernel, const auto& options,
              const Ints& dilations = {1, 1}) {
  const Ints strides = {options.stride_h(), options.stride_w()};
  const bool is_same = options.padding() == file::Padding::SAME;
  if (!is_same && options.padding() != file::Padding::VALID) Fail("its padding is unknown");
  Sliding sliding;
  Ints pads(4);
  for (const size_t axis : {0, 1}) {
    if (std::min({strides[axis], dilations[axis], kernel[axis]}) < 1)
      Fail("its strides, dilations and window must be at least 1");
    const int64_t size = image[axis + 1];
    const int64_t reach = (kernel[axis] - 1) * dilations[axis] + 1;
    const int64_t room = is_same ? size - 1 : size - reach;
    if (room < 0) Fail("its window is larger than its input");
    sliding.output.push_back(room / strides[axis] + 1);
    const int64_t total = std::max<int64_t>(room - room % strides[axis] + reach - size, 0);
    pads[axis] = total / 2;
    pads[axis + 2] = total - total / 2;
  }
  sliding.attributes = {MakeAttribute("kernel_shape", kernel), MakeAttribute("strides", strides),
                        MakeAttribute("pads", pads)};
  if (dilations != Ints{1, 1}) sliding.attributes.push_back(MakeAttribute("dilations", dilations));
  return sliding;
}

// The inputs of a product: the data, the weights, and the bias if there is one.
std::vector<std::string> OperandsOf(Step& step, const std::string& data, const Tensor& input,
                                    const Tensor& weights, size_t bias, int64_t channels) {
  if (input.type != ElementType::kFloat && !input.HasCodes())
    Fail("its input is of type {}, and has no scale", NameOf(input.type));
  std::vector<std::string> operands = {data, step.graph.Real(weights)};
  if (step.Has(bias))
    operands.push_back(step.graph.Real(BiasOf(step, bias, input, weights, channels)));
  return operands;
}

// The weights have ONNX's order of axes.
void Convolve(Step& step, const auto& options, const Tensor& weights) {
  const Tensor& input = step.In(0, 4);
  if (Elements(weights.shape) == 0 || input.shape[3] % weights.shape[1] != 0)
    Fail("its weights do not fit its input's channels");
  Sliding sliding = Slide(input.shape, {weights.shape[2], weights.shape[3]}, options,
                          {options.dilation_h(), options.dilation_w()});
  sliding.attributes.push_back(MakeAttribute("group", input.shape[3] / weights.shape[1]));
  const int64_t channels = weights.shape[0];
  const auto operands = OperandsOf(step, step.graph.Real(input, true), input, weights, 2, channels);
  step.SetReal(step.graph.Add("Conv", operands, sliding.attributes),
               {input.shape[0], sliding.output[0], sliding.output[1], channels}, true,
               options.activation());
}

void Conv(Step& step) {
  Convolve(step, step.Options<file::Conv>(file::Options::Conv),
           step.graph.Transposed(step.In(1, 4), kToChannelsFirst));
}

void DepthwiseConv(Step& step) {
  if (step.In(1, 4).shape[0] != 1) Fail("the first axis of its weights must have the size 1");
  Convolve(step, step.Options<file::DepthwiseConv>(file::Options::DepthwiseConv),
           step.graph.Transposed(step.In(1), {3, 0, 1, 2}));
}

// It pads as the convolution from its output to its input would.
void TransposeConv(Step& step) {
  const auto& options = step.Options<file::TransposeConv>(file::Options::TransposeConv);
  const Tensor weights = step.graph.Transposed(step.In(1, 4), {3, 0, 1, 2});
  const Tensor& input = step.In(2, 4);
  const Ints shape = step.Integers(0, 4);
  Elements(shape);
  Sliding sliding = Slide(shape, {weights.shape[2], weights.shape[3]}, options);
  if (Ints{shape[0], sliding.output[0], sliding.output[1], weights.shape[0]} != input.shape ||
      shape[3] != weights.shape[1])
    Fail("its output's shape does not fit its input");
  Ints extra;
  for (const int axis : {0, 1}) {
    const auto& pads = sliding.attributes[2].ints();
    extra.push_back(shape[axis + 1] + pads[axis] + pads[axis + 2] - weights.shape[axis + 2] -
                    (sliding.output[axis] - 1) * sliding.attributes[1].ints(axis));
  }
  sliding.attributes.push_back(MakeAttribute("output_padding", extra));
  const auto operands = OperandsOf(step, step.graph.Real(input, true), input, weights, 3, shape[3]);
  step.SetReal(step.graph.Add("ConvTranspose", operands, sliding.attributes), shape, true,
               options.activation());
}

void FullyConnected(Step& step) {
  const auto& options = step.Options<file::FullyConnected>(file::Options::FullyConnected);
  if (options.weights_format() != 0) Fail("its option weights_format is set");
  const Tensor& input = step.In(0);
  const Tensor& weights = step.In(1, 2);
  const int64_t channels = weights.shape[0];
  const int64_t depth = weights.shape[1];
  if (depth == 0 || input.rank() == 0) Fail("its weights do not fit its input");
  const Tensor rows = step.graph.Reshaped(input, {Elements(input.shape) / depth, depth});
  // With the axes that it keeps, a later layer can take its output a row at a time.
  const bool keeps_axes = options.keep_dims() && input.rank() != 2;
  Ints shape = options.keep_dims() ? input.shape : rows.shape;
  if (std::exchange(shape.back(), channels) != depth) Fail("its weights do not fit its input");
  const auto matrix = keeps_axes ? step.graph.Transposed(weights, {1, 0}) : weights;
  const auto operands =
      OperandsOf(step, step.graph.Real(keeps_axes ? input : rows), input, matrix, 2, channels);
  std::string sum = keeps_axes
                        ? step.graph.Add("MatMul", {operands[0], operands[1]})
                        : step.graph.Add("Gemm", operands, {MakeAttribute("transB", int64_t{1})});
  if (keeps_axes && operands.size() == 3) sum = step.graph.Add("Add", {sum, operands[2]});
  step.SetReal(sum, shape, false, options.activation());
}

void BatchMatMul(Step& step) {
  const auto& options = step.Options<file::BatchMatMul>(file::Options::BatchMatMul);
  const auto operand = [&](size_t slot, bool transposed) {
    Ints order;
    while (std::ssize(order) < step.In(slot).rank()) order.push_back(std::ssize(order));
    if (order.size() < 2) Fail("its inputs must have two axes or more");
    if (transposed) std::swap(order.back(), order[order.size() - 2]);
    return step.graph.Transposed(step.In(slot), order);
  };
  const Tensor left = operand(0, options.transpose_left());
  const Tensor right = operand(1, options.transpose_right());
  Ints shape = Broadcast({left.shape.begin(), left.shape.end() - 2},
                         {right.shape.begin(), right.shape.end() - 2});
  shape.insert(shape.end(), {left.shape[left.rank() - 2], right.shape.back()});
  step.SetReal(step.graph.Add("MatMul", {step.graph.Real(left), step.graph.Real(right)}), shape);
}

void Pool(Step& step) {
  const auto& options = step.Options<file::Pool>(file::Options::Pool);
  const Tensor& input = step.In(0, 4);
  const Sliding sliding = Slide(input.shape, {options.height(), options.width()}, options);
  step.SetReal(step.graph.Add(step.code == file::Code::MAX_POOL_2D ? "MaxPool" : "AveragePool",
                              {step.graph.Real(input, true)}, sliding.attributes),
               {input.shape[0], sliding.output[0], sliding.output[1], input.shape[3]}, true,
               options.activation());
}

void Resize(Step& step, const std::string& mode, const auto& options) {
  if (options.align_corners() && options.half_pixel_centers())
    Fail("it has both the options align_corners and half_pixel_centers");
  const Tensor& input = step.In(0, 4);
  const Ints sizes = step.Integers(1, 2);
  const Ints shape = {input.shape[0], sizes[0], sizes[1], input.shape[3]};
  const std::string coordinates = options.align_corners()        ? "align_corners"
                                  : options.half_pixel_centers() ? "half_pixel"
                                                                 : "asymmetric";
  const std::string rounding = coordinates == "asymmetric" ? "floor" : "round_prefer_ceil";
  step.SetReal(step.graph.Add("Resize",
                              {step.graph.Real(input, true), "", "",
                               step.graph.List(Permuted(shape, kToChannelsFirst))},
                              {MakeAttribute("mode", mode), MakeAttribute("nearest_mode", rounding),
                               MakeAttribute("coordinate_transformation_mode", coordinates)}),
               shape, true);
}

void ResizeBilinear(Step& step) {
  Resize(step, "linear", step.Options<file::ResizeBilinear>(file::Options::ResizeBilinear));
}

// In TFLite's own float arithmetic, which decides a position that lies between two pixels.
Ints NearestSources(const file::ResizeNearest& options, int64_t from, int64_t to) {
  const float scale = options.align_corners() && to > 1
                          ? static_cast<float>(from - 1) / static_cast<float>(to - 1)
                          : static_cast<float>(from) / static_cast<float>(to);
  Ints sources;
  for (int64_t i = 0; i < to; ++i) {
    const float position =
        (static_cast<float>(i) + (options.half_pixel_centers() ? 0.5F : 0)) * scale;
    sources.push_back(std::min<int64_t>(
        options.align_corners() ? std::round(position) : std::floor(position), from - 1));
  }
  return sources;
}

// ONNX's Resize is sure to pick the same pixels only where it repeats each of them equally often.
void ResizeNearest(Step& step) {
  const auto& options = step.Options<file::ResizeNearest>(file::Options::ResizeNearest);
  Tensor value = step.In(0, 4);
  const Ints sizes = step.Integers(1, 2);
  if (Elements(sizes) == 0 || Elements(value.shape) == 0) Fail("its input or its output is empty");
  step.graph.Spend(8 * (sizes[0] + sizes[1]));
  std::vector<Ints> sources;
  bool repeats = !options.align_corners();
  for (const size_t axis : {0, 1}) {
    const int64_t from = value.shape[axis + 1];
    sources.push_back(NearestSources(options, from, sizes[axis]));
    for (int64_t i = 0; i < sizes[axis]; ++i)
      repeats = repeats && sizes[axis] % from == 0 && sources[axis][i] == i * from / sizes[axis];
  }
  if (repeats) return Resize(step, "nearest", options);
  for (const int64_t axis : {1, 2}) {
    value.name =
        step.graph.Add("Gather", {step.graph.Stored(value), step.graph.List(sources[axis - 1])},
                       {MakeAttribute("axis", axis)});
    value.bytes = nullptr;
    value.channels_first = false;
    value.shape[axis] = sizes[axis - 1];
  }
  Elements(value.shape);
  step.SetMoved(value);
}

}  // namespace

Rules ProductRules() {
  using enum file::Code;
  return {{AVERAGE_POOL_2D, Pool},
          {BATCH_MATMUL, BatchMatMul},
          {CONV_2D, Conv},
          {DEPTHWISE_CONV_2D, DepthwiseConv},
          {FULLY_CONNECTED, FullyConnected},
          {MAX_POOL_2D, Pool},
          {RESIZE_BILINEAR, ResizeBilinear},
          {RESIZE_NEAREST_NEIGHBOR, ResizeNearest},
          {TRANSPOSE_CONV, TransposeConv}};
}

}  // namespace onnx_memopt::tflite
