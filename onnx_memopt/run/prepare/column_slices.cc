#include "onnx_memopt/run/prepare/column_slices.h"

#include <onnx/onnx_pb.h>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/model/io/constants.h"
#include "onnx_memopt/model/io/erase_if.h"
#include "onnx_memopt/model/io/external_data.h"
#include "onnx_memopt/model/io/patch.h"
#include "onnx_memopt/model/io/uses.h"
#include "onnx_memopt/model/ops/operator.h"
#include "onnx_memopt/run/prepare/weight_layout.h"

namespace onnx_memopt::session {
namespace {

constexpr int64_t kMostSliceBytes = 4 << 20;
// Kernels pack groups of columns, and a slice should start where a group does.
constexpr int64_t kColumnGrain = 64;
// The codes, their scales, their zero points and the bias. Each has the columns first.
constexpr std::array<int, 4> kSlotsByColumn = {1, 2, 3, 5};

// How many columns a slice gets. Nothing if the node stays whole.
std::optional<int64_t> ColumnsPerSlice(const Model& model, const Node& node) {
  if (node.op_type != "MatMulNBits" || Recognize(node) == nullptr ||
      node.Int("weight_prepacked", 0) != 0 || !node.Input(1))
    return std::nullopt;
  const int64_t columns = node.Int("N", 0);
  for (const int slot : kSlotsByColumn) {
    const ValueId input = node.Input(slot);
    if (!input) continue;
    if (columns <= 0 || model[input].dense == nullptr || model[input].overridable)
      return std::nullopt;
    const ConstantHeader header = HeaderOf(model, input);
    if (BitsOf(header.type) < 8 || header.dims.empty() || header.dims[0] % columns != 0)
      return std::nullopt;
  }
  const ConstantHeader codes = HeaderOf(model, node.inputs[1]);
  const int64_t bytes = BytesOf(codes.type, codes.Elements());
  if (bytes <= kMostSliceBytes + kMostSliceBytes / 2) return std::nullopt;
  const int64_t count = (bytes + kMostSliceBytes - 1) / kMostSliceBytes;
  return AlignUp((columns + count - 1) / count, kColumnGrain);
}

std::string AddSlice(const Model& model, ValueId weight, int64_t columns, int64_t first,
                     int64_t count, const GraphBuilder& builder) {
  const ConstantHeader header = HeaderOf(model, weight);
  const int64_t column_bytes = BytesOf(header.type, header.Elements() / columns);
  onnx::TensorProto& slice = *builder.graph().add_initializer();
  slice.set_name(builder.names().Fresh(model[weight].name));
  slice.set_data_type(static_cast<int32_t>(header.type));
  slice.mutable_dims()->Add(header.dims.begin(), header.dims.end());
  slice.set_dims(0, header.dims[0] / columns * count);
  if (const std::optional<ExternalData> data = ExternalDataOf(*model[weight].dense)) {
    PointAt(slice, data->location, data->offset + first * column_bytes, count * column_bytes);
  } else {
    slice.set_raw_data(
        ReadConstant(model, weight).value().substr(first * column_bytes, count * column_bytes));
  }
  return slice.name();
}

}  // namespace

Model SliceLargeProducts(Model model) {
  const auto is_sliced = [&](const Node& node) { return ColumnsPerSlice(model, node).has_value(); };
  if (std::ranges::none_of(model.nodes(), is_sliced)) return model;
  const Uses uses(model);
  ModelPatch patch(model);
  for (const NodeId id : model.nodes().ids()) {
    const Node& node = model[id];
    const std::optional<int64_t> each = ColumnsPerSlice(model, node);
    if (!each) continue;
    GraphBuilder builder = patch.Before(id);
    const int64_t columns = node.Int("N", 0);
    std::vector<std::string> parts;
    for (int64_t first = 0; first < columns; first += *each) {
      const int64_t count = std::min(*each, columns - first);
      onnx::NodeProto& part = *builder.graph().add_node() = *node.proto;
      part.set_output(0, parts.emplace_back(builder.names().Fresh(model[node.outputs[0]].name)));
      part.set_name(parts.back());
      SetAttribute({"N", {count}, /*is_list=*/false}, part);
      for (const int slot : kSlotsByColumn) {
        if (node.Input(slot))
          part.set_input(slot, AddSlice(model, node.inputs[slot], columns, first, count, builder));
      }
    }
    builder.Add("Concat", parts, AxisAttribute(-1), std::string(model[node.outputs[0]].name));
    patch.Remove(id);
    for (const int slot : kSlotsByColumn) {
      const ValueId weight = node.Input(slot);
      if (!weight || uses.IsOutput(weight) ||
          !std::ranges::all_of(uses.Readers(weight),
                               [&](NodeId reader) { return is_sliced(model[reader]); }))
        continue;
      EraseIf(*patch.Graph(model[weight].scope).mutable_initializer(),
              [&](const onnx::TensorProto& one) { return one.name() == model[weight].name; });
    }
  }
  return std::move(patch).Apply();
}

Model WidenLargeProducts(Model model) {
  const Uses uses(model);
  std::optional<ModelPatch> patch;
  for (const ValueId weight : model.values().ids()) {
    const NodeId id = uses.OnlyReader(weight);
    if (!id || model[weight].dense == nullptr || !MultipliesByIt(model[id], weight)) continue;
    const ConstantHeader header = HeaderOf(model, weight);
    if (header.type != ElementType::kFloat16 || header.dims.size() != 2 ||
        BytesOf(header.type, header.Elements()) <= kMostSliceBytes)
      continue;
    if (!patch) patch.emplace(model);
    GraphBuilder builder = patch->Before(id);
    const auto cast = [&](const std::string& from, int64_t type, const std::string& to) {
      return builder.Add("Cast", {from}, {"to", {type}, /*is_list=*/false}, to);
    };
    onnx::NodeProto product = *model[id].proto;
    // No other section has names with this stem.
    const std::string output = product.output(0);
    for (std::string& input : *product.mutable_input()) {
      if (!input.empty())
        input = cast(input, onnx::TensorProto::FLOAT, builder.names().Fresh(output));
    }
    product.set_output(0, builder.names().Fresh(output));
    *builder.graph().add_node() = product;
    cast(product.output(0), onnx::TensorProto::FLOAT16, output);
    patch->Remove(id);
  }
  return patch ? std::move(*patch).Apply() : std::move(model);
}

}  // namespace onnx_memopt::session
