#include "onnx_memopt/run/prepare/large_constants.h"

#include <onnx/onnx_pb.h>

#include <algorithm>

#include "onnx_memopt/model/io/constants.h"
#include "onnx_memopt/model/io/patch.h"
#include "onnx_memopt/model/io/uses.h"
#include "onnx_memopt/model/ops/operator.h"
#include "onnx_memopt/run/prepare/original.h"
#include "onnx_memopt/run/prepare/weight_layout.h"

namespace onnx_memopt::session {
namespace {

constexpr int64_t kLeastLargeBytes = 1 << 20;

class ConstantFolder {
 public:
  explicit ConstantFolder(const Model& model) : model_(model), uses_(model) {}

  std::optional<Model> Fold() && {
    for (const NodeId id : std::span(model_[kMainScope].nodes).first(model_.inference_nodes())) {
      const Node& node = model_[id];
      const ValueId output = node.Output(0);
      const onnx::TensorProto* const weight =
          LargeWeight(node.Is("Constant") ? output : node.Input(0));
      if (weight == nullptr || !output || uses_.IsOutput(output) ||
          (!node.Is("Constant") && Recognize(node) == nullptr))
        continue;
      const ConstantHeader header = HeaderOf(*weight);
      if (node.Is("Constant") || node.Is("Identity")) {
        Replace(id, *weight);
      } else if (node.Is("Cast") && node.Int("to", 0) == onnx::TensorProto::FLOAT &&
                 (header.type == ElementType::kFloat16 || header.type == ElementType::kBfloat16)) {
        Original::Widen(Replace(id, *weight));
      } else if (TransposesForProducts(node, header)) {
        Replace(id, *weight);
        for (const NodeId product : uses_.Readers(output)) TransposeRight(patch_->Edit(product));
      }
    }
    return patch_ ? std::optional(std::move(*patch_).Apply()) : std::nullopt;
  }

 private:
  const onnx::TensorProto* LargeWeight(ValueId value) const {
    if (const auto found = folded_.find(value); found != folded_.end()) return found->second;
    const onnx::TensorProto* const tensor =
        value && IsFixedWeight(model_, value) ? StoredTensor(model_, value) : nullptr;
    if (tensor == nullptr) return nullptr;
    const ConstantHeader header = HeaderOf(*tensor);
    return header.external && BytesOf(header.type, header.Elements()) >= kLeastLargeBytes ? tensor
                                                                                          : nullptr;
  }

  bool TransposesForProducts(const Node& node, const ConstantHeader& header) const {
    const std::span<const int64_t> order = node.Ints("perm");
    const auto multiplies = [&](NodeId id) { return MultipliesByIt(model_[id], node.outputs[0]); };
    return node.Is("Transpose") && header.dims.size() == 2 && (order.empty() || order[0] == 1) &&
           (header.type == ElementType::kFloat || header.type == ElementType::kFloat16) &&
           std::ranges::all_of(uses_.Readers(node.outputs[0]), multiplies);
  }

  // The node's output becomes an initializer that names the same bytes as `weight`.
  onnx::TensorProto& Replace(NodeId id, const onnx::TensorProto& weight) {
    if (!patch_) patch_.emplace(model_);
    const ValueId output = model_[id].outputs[0];
    patch_->Remove(id);
    onnx::TensorProto& made = *patch_->Graph().add_initializer() = weight;
    made.set_name(model_[output].name);
    folded_[output] = &made;
    return made;
  }

  const Model& model_;
  Uses uses_;
  std::optional<ModelPatch> patch_;
  std::map<ValueId, const onnx::TensorProto*> folded_;
};

}  // namespace

std::optional<Model> FoldLargeConstants(const Model& model) { return ConstantFolder(model).Fold(); }

}  // namespace onnx_memopt::session
