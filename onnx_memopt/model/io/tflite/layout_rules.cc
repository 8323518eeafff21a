// Operators that only move elements. They work on the codes of a quantized tensor.
#include <algorithm>
#include <numeric>

#include "onnx_memopt/model/io/tflite/step.h"

namespace onnx_memopt::tflite {
namespace {

Ints ListOf(const file::Sizes& options) {
  return options.sizes() == nullptr ? Ints()
                                    : Ints(options.sizes()->begin(), options.sizes()->end());
}

// A new value of the same type and quantization.
Tensor Like(const Tensor& tensor, std::string name, Ints shape, bool channels_first = false) {
  if (tensor.scales.size() > 1) Fail("it rearranges a tensor that has a scale for each channel");
  Elements(shape);
  return {.type = tensor.type,
          .shape = std::move(shape),
          .scales = tensor.scales,
          .zero_points = tensor.zero_points,
          .name = std::move(name),
          .channels_first = channels_first};
}

Tensor WithoutAxis(Step& step, const Tensor& tensor, int64_t axis) {
  Ints shape = tensor.shape;
  shape.erase(shape.begin() + axis);
  return step.graph.Reshaped(tensor, shape);
}

Tensor WithAxis(Step& step, const Tensor& tensor, int64_t axis) {
  Ints shape = tensor.shape;
  shape.insert(shape.begin() + AxisOf(axis, tensor.rank() + 1), 1);
  return step.graph.Reshaped(tensor, shape);
}

void Reshape(Step& step) {
  Ints shape = ListOf(step.Options<file::Sizes>(file::Options::Reshape));
  if (step.Has(1) && step.In(1).rank() == 1 && step.In(1).type == ElementType::kInt32) {
    shape = step.In(1).Integers();
  } else if (shape.empty() && !step.outputs.empty()) {
    shape = step.outputs[0].shape;
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = Elements(step.In(0).shape) / std::max<int64_t>(Elements(shape), 1);
  }
  step.SetMoved(step.graph.Reshaped(step.In(0), shape));
}

void Squeeze(Step& step) {
  const Tensor& input = step.In(0);
  Ints axes = ListOf(step.Options<file::Sizes>(file::Options::Squeeze));
  for (int64_t& axis : axes) axis = AxisOf(axis, input.rank());
  Ints shape;
  for (int64_t axis = 0; axis < input.rank(); ++axis) {
    if (axes.empty() ? input.shape[axis] != 1 : std::ranges::count(axes, axis) == 0)
      shape.push_back(input.shape[axis]);
  }
  step.SetMoved(step.graph.Reshaped(input, shape));
}

void ExpandDims(Step& step) { step.SetMoved(WithAxis(step, step.In(0), step.Integers(1, 1)[0])); }

void Transpose(Step& step) {
  Ints order = step.In(1).Integers();
  for (int64_t& axis : order) axis = AxisOf(axis, step.In(0).rank());
  step.SetMoved(step.graph.Transposed(step.In(0), order));
}

void Slice(Step& step) {
  Tensor value = step.In(0);
  const Ints starts = step.Integers(1, value.rank());
  const Ints sizes = step.Integers(2, value.rank());
  for (int64_t axis = 0; axis < value.rank(); ++axis) {
    const int64_t size = sizes[axis] == -1 ? value.shape[axis] - starts[axis] : sizes[axis];
    value = step.graph.Sliced(value, axis, starts[axis], size);
  }
  step.SetMoved(value);
}

// The indices mean what they do in NumPy. Bit i of a mask is about entry i of the lists.
void StridedSlice(Step& step) {
  const auto& options = step.Options<file::StridedSlice>(file::Options::StridedSlice);
  Tensor value = step.In(0);
  const Ints begins = step.In(1).Integers();
  const int64_t entries = std::ssize(begins);
  const Ints ends = step.Integers(2, entries);
  const Ints strides = step.Integers(3, entries);
  if (entries > 30) Fail("it has too many axes");
  Ints shape;
  int64_t axis = 0;
  for (int64_t i = 0; i < entries; ++i) {
    const auto has = [&](int32_t mask) { return (mask >> i & 1) != 0; };
    if (has(options.ellipsis_mask())) {
      int64_t later = 0;
      for (int64_t j = i + 1; j < entries; ++j) later += 1 - (options.new_axis_mask() >> j & 1);
      while (axis < value.rank() - later) shape.push_back(value.shape[axis++]);
      continue;
    }
    if (has(options.new_axis_mask())) {
      shape.push_back(1);
      continue;
    }
    const int64_t size = value.shape[AxisOf(axis, value.rank())];
    const int64_t stride = strides[i];
    if (stride == 0) Fail("it has a stride of 0");
    const auto clamped = [&](int64_t index) {
      return stride > 0 ? std::clamp<int64_t>(index, 0, size)
                        : std::clamp<int64_t>(index, -1, size - 1);
    };
    const auto position = [&](int64_t index) { return clamped(index < 0 ? index + size : index); };
    const int64_t start = has(options.begin_mask()) ? clamped(-stride * size) : position(begins[i]);
    const int64_t end = has(options.end_mask())
                            ? clamped(stride * size)
                            : position(options.end_is_offset() ? start + ends[i] : ends[i]);
    const int64_t count =
        std::max<int64_t>((end - start + stride + (stride > 0 ? -1 : 1)) / stride, 0);
    const bool shrinks = has(options.shrink_mask());
    value = step.graph.Sliced(value, axis++, start, shrinks ? 1 : count, shrinks ? 1 : stride);
    if (!shrinks) shape.push_back(count);
  }
  shape.insert(shape.end(), value.shape.begin() + axis, value.shape.end());
  step.SetMoved(step.graph.Reshaped(value, shape));
}

void Reverse(Step& step) {
  Tensor value = step.In(0);
  for (const int64_t given : step.In(1).Integers()) {
    const int64_t axis = AxisOf(given, value.rank());
    value = step.graph.Sliced(value, axis, value.shape[axis] - 1, value.shape[axis], -1);
  }
  step.SetMoved(value);
}

void SplitInto(Step& step, const Tensor& input, int64_t axis, const Ints& sizes) {
  int64_t start = 0;
  for (size_t slot = 0; slot < sizes.size(); start += sizes[slot++])
    step.SetMoved(step.graph.Sliced(input, axis, start, sizes[slot]), slot);
  if (start != input.shape[axis]) Fail("its parts do not add up to its input");
}

void Split(Step& step) {
  step.Options<file::Count>(file::Options::Split);
  const int64_t axis = AxisOf(step.Integers(0, 1)[0], step.In(1).rank());
  const int64_t count = std::max<int64_t>(std::ssize(step.outputs), 1);
  SplitInto(step, step.In(1), axis, Ints(count, step.In(1).shape[axis] / count));
}

void SplitBySizes(Step& step) {
  step.Options<file::Count>(file::Options::SplitV);
  const int64_t axis = AxisOf(step.Integers(2, 1)[0], step.In(0).rank());
  Ints sizes = step.Integers(1, std::ssize(step.outputs));
  if (const auto open = std::ranges::find(sizes, -1); open != sizes.end())
    *open = step.In(0).shape[axis] - std::reduce(sizes.begin(), sizes.end()) - 1;
  SplitInto(step, step.In(0), axis, sizes);
}

void Unpack(Step& step) {
  const Tensor& input = step.In(0);
  const int64_t axis =
      AxisOf(step.Options<file::Stack>(file::Options::Unpack).axis(), input.rank());
  for (int64_t i = 0; i < input.shape[axis]; ++i)
    step.SetMoved(WithoutAxis(step, step.graph.Sliced(input, axis, i, 1), axis), i);
}

void Join(Step& step, std::vector<Tensor> parts, int64_t axis, file::Activation activation) {
  if (parts.empty() || step.outputs.empty()) Fail("it has no input or no output");
  axis = AxisOf(axis, parts[0].rank());
  const auto keeps_codes = [&](const Tensor& part) {
    return !part.HasCodes() || (part.scales == step.outputs[0].scales &&
                                part.zero_points == step.outputs[0].zero_points);
  };
  if (activation == file::Activation::NONE && std::ranges::all_of(parts, keeps_codes))
    return step.SetMoved(step.graph.Joined(parts, axis));
  for (Tensor& part : parts) {
    part = {.type = ElementType::kFloat,
            .shape = part.shape,
            .name = step.graph.Real(part, part.channels_first),
            .channels_first = part.channels_first};
  }
  const Tensor joined = step.graph.Joined(parts, axis);
  step.SetReal(step.graph.Stored(joined, joined.channels_first), joined.shape,
               joined.channels_first, activation);
}

void Concatenation(Step& step) {
  const auto& options = step.Options<file::Concatenation>(file::Options::Concatenation);
  Join(step, step.inputs, options.axis(), options.activation());
}

void Stack(Step& step) {
  const int64_t axis = step.Options<file::Stack>(file::Options::Pack).axis();
  std::vector<Tensor> parts =
      Collect(step.inputs, [&](const Tensor& input) { return WithAxis(step, input, axis); });
  Join(step, parts, axis, file::Activation::NONE);
}

Tensor Updated(Step& step, const Tensor& whole, const Tensor& update, const Ints& starts) {
  const int64_t axis = std::ranges::mismatch(whole.shape, update.shape).in1 - whole.shape.begin();
  if (axis == whole.rank()) return update;
  const int64_t size = update.shape[axis];
  const int64_t room = std::max<int64_t>(whole.shape[axis] - size, 0);
  const int64_t start = std::clamp<int64_t>(starts[axis], 0, room);
  return step.graph.Joined(
      {step.graph.Sliced(whole, axis, 0, start),
       Updated(step, step.graph.Sliced(whole, axis, start, size), update, starts),
       step.graph.Sliced(whole, axis, start + size, room - start)},
      axis);
}

// A loop collects the result of each step with this.
void UpdateSlice(Step& step) {
  const Tensor& whole = step.In(0);
  step.SetMoved(Updated(step, whole, step.In(1, whole.rank()), step.Integers(2, whole.rank())));
}

// `pads` has two numbers for each axis. Without `fill`, it pads with the code for zero.
Tensor Padded(Step& step, const Tensor& input, const Ints& pads, const Tensor& fill = {},
              const std::string& mode = "constant") {
  Ints shape = input.shape;
  const bool first = input.channels_first;
  Ints ends(pads.size());
  for (int64_t axis = 0; axis < input.rank(); ++axis) {
    if (std::min(pads[2 * axis], pads[2 * axis + 1]) < 0) Fail("it has a negative pad");
    shape[axis] += pads[2 * axis] + pads[2 * axis + 1];
    ends[first ? kToChannelsLast[axis] : axis] = pads[2 * axis];
    ends[(first ? kToChannelsLast[axis] : axis) + input.rank()] = pads[2 * axis + 1];
  }
  // ONNX Runtime does not pad 16-bit integers.
  const bool as_reals = input.type == ElementType::kInt16 && input.HasCodes();
  const auto read = [&](const Tensor& tensor, bool channels_first) {
    return as_reals ? step.graph.Real(tensor, channels_first)
                    : step.graph.Stored(tensor, channels_first);
  };
  std::vector<std::string> inputs = {read(input, first), step.graph.List(ends)};
  if (fill) {
    inputs.push_back(read(step.graph.Reshaped(fill, {}), false));
  } else if (input.HasCodes() && !as_reals) {
    inputs.push_back(step.graph.QuantizationOf(input).second);
  }
  const std::string padded = step.graph.Add("Pad", inputs, {MakeAttribute("mode", mode)});
  return Like(input, as_reals ? step.graph.Quantized(padded, input) : padded, shape, first);
}

void Pad(Step& step) {
  const Tensor fill = step.Has(2) ? step.In(2) : Tensor();
  step.SetMoved(Padded(step, step.In(0), step.Integers(1, 2 * step.In(0).rank()), fill));
}

void MirrorPad(Step& step) {
  Tensor value = step.In(0);
  const Ints pads = step.Integers(1, 2 * value.rank());
  if (!step.Options<file::MirrorPad>(file::Options::MirrorPad).repeats_edge())
    return step.SetMoved(Padded(step, value, pads, {}, "reflect"));
  for (int64_t axis = 0; axis < value.rank(); ++axis) {
    const int64_t before = pads[2 * axis];
    value = step.graph.Joined(
        {step.graph.Sliced(value, axis, before - 1, before, -1), value,
         step.graph.Sliced(value, axis, value.shape[axis] - 1, pads[2 * axis + 1], -1)},
        axis);
  }
  step.SetMoved(value);
}

void TakeAlong(Step& step, const Tensor& data, const Tensor& indices, int64_t axis) {
  Ints shape(data.shape.begin(), data.shape.begin() + axis);
  shape.insert(shape.end(), indices.shape.begin(), indices.shape.end());
  shape.insert(shape.end(), data.shape.begin() + axis + 1, data.shape.end());
  if (indices.bytes &&
      (Elements(indices.shape) == 1 || (data.IsIndexConstant() && data.rank() == 1))) {
    std::vector<Tensor> parts = {step.graph.Sliced(data, axis, 0, 0)};
    for (const int64_t index : indices.Integers()) {
      step.graph.Spend(data.bytes ? std::ssize(*data.bytes) : 0);
      parts.push_back(step.graph.Sliced(data, axis, index, 1));
    }
    return step.SetMoved(step.graph.Reshaped(step.graph.Joined(parts, axis), shape));
  }
  const auto gather = [&](const std::string& from) {
    return step.graph.Add("Gather", {from, step.graph.Stored(indices)},
                          {MakeAttribute("axis", axis)});
  };
  if (!step.outputs.empty() && step.outputs[0].type != data.type)
    return step.SetReal(gather(step.graph.Real(data)), shape);
  step.SetMoved(Like(data, gather(step.graph.Stored(data)), shape));
}

void Gather(Step& step) {
  const auto& options = step.Options<file::Gather>(file::Options::Gather);
  if (options.batch_dims() != 0) Fail("its option batch_dims is set");
  TakeAlong(step, step.In(0), step.In(1), AxisOf(options.axis(), step.In(0).rank()));
}

void EmbeddingLookup(Step& step) {
  TakeAlong(step, step.In(1), step.In(0), AxisOf(0, step.In(1).rank()));
}

void ShapeOf(Step& step) {
  step.Options<file::Types>(file::Options::Shape);
  if (step.outputs.empty()) Fail("it has no output");
  step.SetMoved(IntegersOf(step.outputs[0].type, {step.In(0).rank()}, step.In(0).shape));
}

void Expand(Step& step, const Tensor& value, const Ints& shape) {
  if (Broadcast(value.shape, shape) != shape) Fail("its input does not fit its output's shape");
  if (!value.bytes || Elements(value.shape) != 1) {
    return step.SetMoved(
        Like(value, step.graph.Add("Expand", {step.graph.Stored(value), step.graph.List(shape)}),
             shape));
  }
  step.graph.Spend(8 * Elements(shape));
  Tensor filled = value;
  filled.shape = shape;
  filled.bytes =
      ConstantOf(value.type, shape, std::vector(Elements(shape), value.Numbers()[0])).bytes;
  step.SetMoved(filled);
}

void Fill(Step& step) { Expand(step, step.In(1), step.In(0).Integers()); }
void BroadcastTo(Step& step) { Expand(step, step.In(0), step.In(1).Integers()); }
void ZerosLike(Step& step) {
  Expand(step, IntegersOf(step.In(0).type, {}, Ints{0}), step.In(0).shape);
}

void Tile(Step& step) {
  const Tensor& input = step.In(0);
  const Ints repeats = step.Integers(1, input.rank());
  Ints shape = input.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] *= repeats[axis];
  step.SetMoved(Like(
      input, step.graph.Add("Tile", {step.graph.Stored(input), step.graph.List(repeats)}), shape));
}

Tensor Regrouped(Step& step, const Tensor& input, const Ints& split, const Ints& order,
                 const Ints& shape) {
  return step.graph.Reshaped(step.graph.Transposed(step.graph.Reshaped(input, split), order),
                             shape);
}

void MoveBlocks(Step& step) {
  const bool to_depth = step.code == file::Code::SPACE_TO_DEPTH;
  const int64_t b = step.Options<file::Count>(to_depth ? file::Options::SpaceToDepth
                                                       : file::Options::DepthToSpace)
                        .count();
  if (b < 1 || b > INT16_MAX) Fail("its block size is {}", b);
  const Ints& in = step.In(0, 4).shape;
  const Ints split = to_depth ? Ints{in[0], in[1] / b, b, in[2] / b, b, in[3]}
                              : Ints{in[0], in[1], in[2], b, b, in[3] / b / b};
  const Ints shape = to_depth ? Ints{in[0], in[1] / b, in[2] / b, in[3] * b * b}
                              : Ints{in[0], in[1] * b, in[2] * b, in[3] / b / b};
  step.SetMoved(Regrouped(step, step.In(0), split, {0, 1, 3, 2, 4, 5}, shape));
}

// The converter writes some dilated convolutions as a plain one between these two.
void MoveBatches(Step& step) {
  const bool is_sequence = step.In(0).rank() == 3;
  Tensor value = is_sequence ? WithAxis(step, step.In(0), 2) : step.In(0, 4);
  Ints block = step.Integers(1, is_sequence ? 1 : 2);
  Ints margins = step.Integers(2, is_sequence ? 2 : 4);
  block.resize(2, 1);
  margins.resize(6);
  margins.insert(margins.begin(), 2, 0);
  const int64_t blocks = Elements(block);
  if (blocks == 0) Fail("its block is empty");
  if (step.code == file::Code::SPACE_TO_BATCH_ND) {
    value = Padded(step, value, margins);
    const Ints in = value.shape;
    value = Regrouped(
        step, value, {in[0], in[1] / block[0], block[0], in[2] / block[1], block[1], in[3]},
        {2, 4, 0, 1, 3, 5}, {in[0] * blocks, in[1] / block[0], in[2] / block[1], in[3]});
  } else {
    const Ints in = value.shape;
    value =
        Regrouped(step, value, {block[0], block[1], in[0] / blocks, in[1], in[2], in[3]},
                  {2, 3, 0, 4, 1, 5}, {in[0] / blocks, in[1] * block[0], in[2] * block[1], in[3]});
    for (const int64_t axis : {1, 2}) {
      value = step.graph.Sliced(value, axis, margins[2 * axis],
                                value.shape[axis] - margins[2 * axis] - margins[2 * axis + 1]);
    }
  }
  step.SetMoved(is_sequence ? WithoutAxis(step, value, 2) : value);
}

}  // namespace

Rules LayoutRules() {
  using enum file::Code;
  return {{BATCH_TO_SPACE_ND, MoveBatches},
          {BROADCAST_TO, BroadcastTo},
          {CONCATENATION, Concatenation},
          {DEPTH_TO_SPACE, MoveBlocks},
          {DYNAMIC_UPDATE_SLICE, UpdateSlice},
          {EMBEDDING_LOOKUP, EmbeddingLookup},
          {EXPAND_DIMS, ExpandDims},
          {FILL, Fill},
          {GATHER, Gather},
          {MIRROR_PAD, MirrorPad},
          {PACK, Stack},
          {PAD, Pad},
          {PADV2, Pad},
          {RESHAPE, Reshape},
          {REVERSE_V2, Reverse},
          {SHAPE, ShapeOf},
          {SLICE, Slice},
          {SPACE_TO_BATCH_ND, MoveBatches},
          {SPACE_TO_DEPTH, MoveBlocks},
          {SPLIT, Split},
          {SPLIT_V, SplitBySizes},
          {SQUEEZE, Squeeze},
          {STRIDED_SLICE, StridedSlice},
          {TILE, Tile},
          {TRANSPOSE, Transpose},
          {UNPACK, Unpack},
          {ZEROS_LIKE, ZerosLike}};
}

}  // namespace onnx_memopt::tflite
