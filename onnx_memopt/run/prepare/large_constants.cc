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

bool Casts(const Node& node, ElementType to) {
  return node.Is("Cast") && Recognize(node) != nullptr &&
         node.Int("to", 0) == static_cast<int64_t>(to);
}

bool Widens(const Node& node, ElementType from) {
  return Casts(node, ElementType::kFloat) &&
         (from == ElementType::kFloat16 || from == ElementType::kBfloat16);
}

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
      if (node.Is("Constant") || node.Is("Identity") || Casts(node, header.type)) {
        Replace(id, *weight);
      } else if (Widens(node, header.type)) {
        Original::Widen(Replace(id, *weight));
      } else if (node.Is("Transpose") && header.dims.size() == 2 &&
                 (node.Ints("perm").empty() || node.Ints("perm")[0] == 1)) {
        FoldTransposition(id, *weight);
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

  // The weight stays as it lies, if products are all that read the result, perhaps after a Cast.
  void FoldTransposition(NodeId id, const onnx::TensorProto& weight) {
    const ElementType type = HeaderOf(weight).type;
    const NodeId next = uses_.OnlyReader(model_[id].outputs[0]);
    const bool widens = next && model_[next].scope == kMainScope && Widens(model_[next], type);
    const ValueId result = model_[widens ? next : id].outputs[0];
    const auto multiplies = [&](NodeId reader) { return MultipliesByIt(model_[reader], result); };
    if ((!widens && type != ElementType::kFloat && type != ElementType::kFloat16) ||
        uses_.IsOutput(result) || !std::ranges::all_of(uses_.Readers(result), multiplies))
      return;
    onnx::TensorProto& made = Replace(widens ? next : id, weight);
    if (widens) Original::Widen(made);
    for (const NodeId product : uses_.Readers(result)) TransposeRight(patch_->Edit(product));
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
