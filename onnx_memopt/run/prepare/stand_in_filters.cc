#include "onnx_memopt/run/prepare/stand_in_filters.h"

#include <onnx/onnx_pb.h>

#include <cmath>
#include <cstring>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/constants.h"
#include "onnx_memopt/model/io/graph_builder.h"
#include "onnx_memopt/model/tensor/array.h"

namespace onnx_memopt::session {
namespace {

// A whole number of blocks on any processor, so the optimizer decides as it would for more.
constexpr int64_t kInputs = 16;
constexpr double kTolerance = 4e-3;  // Four roundings to float16.
constexpr double kLeastTellingFactor = 1e-3;

// Each output channel starts with a 1, which becomes its factor. The other numbers tell stand-ins
// and positions apart, and are exact in float16.
double NumberAt(size_t stand_in, int64_t output, int64_t position) {
  const uint64_t mixed = (stand_in * 1'000'003 + output * 8191 + position) * 0x9E3779B97F4A7C15;
  return position == 0 ? 1 : 0.5 + static_cast<double>(mixed >> 58) / 64;
}

// In blocks, [outputs, inputs, taps] lies as [outputs / b, inputs / b, taps, b inputs, b outputs].
// This is the place within one group of b outputs.
int64_t PlaceInGroup(int64_t block, int64_t taps, int64_t output, int64_t input, int64_t tap) {
  return ((input / block * taps + tap) * block + input % block) * block + output;
}

template <typename Element>
void CopyIntoGroup(std::string_view channel, int64_t block, int64_t taps, int64_t output,
                   std::string& group) {
  const int64_t inputs = std::ssize(channel) / static_cast<int64_t>(sizeof(Element)) / taps;
  for (int64_t input = 0; input < inputs; ++input) {
    const int64_t first = PlaceInGroup(block, taps, output, input, 0);
    for (int64_t tap = 0; tap < taps; ++tap)
      std::memcpy(&group[(first + tap * block * block) * sizeof(Element)],
                  &channel[(input * taps + tap) * sizeof(Element)], sizeof(Element));
  }
}

void Multiply(runtime::Array& channel, double factor) {
  if (channel.type == ElementType::kFloat16) {
    const std::vector<double> numbers = runtime::Numbers(channel);
    channel.bytes.clear();
    for (const double number : numbers)
      runtime::AppendNumber(channel.type, number * factor, channel.bytes);
    return;
  }
  for (size_t at = 0; at < channel.bytes.size(); at += sizeof(float)) {
    float number = 0;
    std::memcpy(&number, &channel.bytes[at], sizeof number);
    number *= static_cast<float>(factor);
    std::memcpy(&channel.bytes[at], &number, sizeof number);
  }
}

// The filters stay float16 in the file, and are widened when they are used.
void Widen(onnx::TensorProto& filters, onnx::GraphProto& graph) {
  onnx::NodeProto& cast = *graph.add_node();
  cast.set_op_type("Cast");
  SetAttribute({"to", {onnx::TensorProto::FLOAT}, /*is_list=*/false}, cast);
  cast.add_output(filters.name());
  *filters.mutable_name() += "/onnx_memopt/float16";
  cast.add_input(filters.name());
  filters.set_data_type(onnx::TensorProto::FLOAT16);
  auto& nodes = *graph.mutable_node();
  std::rotate(nodes.pointer_begin(), nodes.pointer_end() - 1, nodes.pointer_end());
}

}  // namespace

bool ReadsCodes(const Model& model, const Node& convolution) {
  const NodeId maker = convolution.Input(0) ? model[convolution.inputs[0]].producer : NodeId();
  return maker && model[maker].op_type == "DequantizeLinear";
}

std::optional<int64_t> BytesOfStandIn(const Model& model, const Uses& uses, ValueId weight) {
  const NodeId reader = uses.OnlyReader(weight);
  if (!reader || model[weight].dense == nullptr || model[weight].overridable) return std::nullopt;
  const Node& node = model[reader];
  const ConstantHeader header = HeaderOf(model, weight);
  if (!node.Is("Conv") || node.scope != kMainScope || node.Input(1) != weight ||
      node.inputs[0] == weight || node.Int("group", 1) != 1 || !header.external ||
      (header.type != ElementType::kFloat && header.type != ElementType::kFloat16) ||
      header.dims.size() < 3 || header.Elements() == 0 || header.dims[1] % kInputs != 0 ||
      header.dims[1] == kInputs || ReadsCodes(model, node))
    return std::nullopt;
  return BytesOf(ElementType::kFloat, header.Elements() / header.dims[1] * kInputs);
}

StandInFilters::StandInFilters(const Original& original, std::span<const ValueId> weights,
                               int64_t block)
    : original_(original), block_(std::max<int64_t>(block, 1)) {
  filters_.reserve(weights.size());
  for (const ValueId weight : weights) {
    const ConstantHeader header = HeaderOf(original.model(), weight);
    filters_.push_back({weight, header.type, header.dims[0], header.dims[1],
                        header.Elements() / header.dims[0] / header.dims[1]});
  }
}

void StandInFilters::PutInto(onnx::GraphProto& section) const {
  for (size_t index = 0; index < filters_.size(); ++index) {
    const Filters& filters = filters_[index];
    onnx::TensorProto& tensor =
        *std::ranges::find(*section.mutable_initializer(), original_.model()[filters.weight].name,
                           &onnx::TensorProto::name);
    tensor.clear_external_data();
    tensor.clear_data_location();
    tensor.set_dims(1, kInputs);
    std::string& bytes = *tensor.mutable_raw_data();
    for (int64_t output = 0; output < filters.outputs; ++output) {
      for (int64_t position = 0; position < kInputs * filters.taps; ++position)
        runtime::AppendNumber(filters.type, NumberAt(index, output, position), bytes);
    }
  }
}

std::optional<StandInFilters::Conversion> StandInFilters::Explain(
    size_t index, const onnx::TensorProto& found, const std::vector<double>& numbers) const {
  const Filters& filters = filters_[index];
  const int64_t length = kInputs * filters.taps;
  for (const int64_t block : {int64_t{1}, block_}) {
    const int64_t outputs = AlignUp(filters.outputs, block);
    if (found.dims(0) != outputs || std::ssize(numbers) != outputs * length) continue;
    Conversion conversion{filters, block};
    bool agrees = true;
    for (int64_t output = 0; agrees && output < outputs; ++output) {
      const auto number_at = [&](int64_t position) {
        return numbers[output / block * block * length +
                       PlaceInGroup(block, filters.taps, output % block, position / filters.taps,
                                    position % filters.taps)];
      };
      // The channels that fill up the last block are zeros.
      const double factor =
          output < filters.outputs ? conversion.factors.emplace_back(number_at(0)) : 0;
      for (int64_t position = 0; agrees && position < length; ++position)
        agrees = std::abs(number_at(position) - factor * NumberAt(index, output, position)) <=
                 kTolerance * (std::abs(factor) + kLeastTellingFactor / 16);
    }
    const auto tells = [](double factor) { return std::abs(factor) >= kLeastTellingFactor; };
    if (agrees && std::ranges::any_of(conversion.factors, tells)) return conversion;
  }
  return std::nullopt;
}

bool StandInFilters::Recognize(
    onnx::GraphProto& optimized,
    const std::function<std::string(const onnx::TensorProto&)>& bytes_of) {
  std::vector<char> is_found(filters_.size());
  for (onnx::TensorProto& tensor : *optimized.mutable_initializer()) {
    const ConstantHeader header = HeaderOf(tensor);
    if (filters_.empty() || header.dims.size() < 3 || header.dims[1] != kInputs ||
        (header.type != ElementType::kFloat && header.type != ElementType::kFloat16))
      continue;
    const std::vector<double> numbers =
        runtime::Numbers({header.type, header.Shape(), bytes_of(tensor)});
    for (size_t index = 0; index < filters_.size(); ++index) {
      const Filters& filters = filters_[index];
      std::optional<Conversion> conversion = Explain(index, tensor, numbers);
      if (!conversion || BitsOf(header.type) < BitsOf(filters.type)) continue;
      is_found[index] = 1;
      if (header.type != filters.type) Widen(tensor, optimized);
      tensor.set_dims(1, filters.inputs);
      const std::string location = Format("<converted filters {}>", conversions_.size());
      PointAt(tensor, location, 0, BytesOf(filters.type, HeaderOf(tensor).Elements()));
      conversions_[location] = std::move(*conversion);
      break;
    }
  }
  return std::ranges::count(is_found, 0) == 0;
}

std::string StandInFilters::Converted(const Conversion& conversion, int64_t group) const {
  const auto& [filters, block, factors] = conversion;
  const ExternalData data = ExternalDataOf(*original_.model()[filters.weight].dense).value();
  const int64_t channel_bytes = BytesOf(filters.type, filters.inputs * filters.taps);
  runtime::Array channel{
      filters.type, {filters.inputs * filters.taps}, std::string(channel_bytes, '\0')};
  std::string converted(block * channel_bytes, '\0');
  for (int64_t output = group * block; output < std::min((group + 1) * block, filters.outputs);
       ++output) {
    original_.Read(data, output * channel_bytes, channel.bytes);
    if (factors[output] != 1) Multiply(channel, factors[output]);
    (filters.type == ElementType::kFloat
         ? CopyIntoGroup<uint32_t>
         : CopyIntoGroup<uint16_t>)(channel.bytes, block, filters.taps, output % block, converted);
  }
  return converted;
}

bool StandInFilters::Read(const ExternalData& data, int64_t offset, std::span<char> into) {
  const auto found = conversions_.find(data.location);
  if (found == conversions_.end()) return false;
  const Conversion& conversion = found->second;
  const int64_t group_bytes = BytesOf(
      conversion.from.type, conversion.block * conversion.from.inputs * conversion.from.taps);
  while (!into.empty()) {
    const std::pair group(&conversion, offset / group_bytes);
    if (std::exchange(last_group_, group) != group)
      last_bytes_ = Converted(conversion, group.second);
    const size_t count = last_bytes_.copy(into.data(), into.size(), offset % group_bytes);
    into = into.subspan(count);
    offset += static_cast<int64_t>(count);
  }
  return true;
}

}  // namespace onnx_memopt::session
