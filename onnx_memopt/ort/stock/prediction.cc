#include "onnx_memopt/ort/stock/prediction.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "onnx_memopt/model/io/constants.h"
#include "onnx_memopt/model/io/external_data.h"
#include "onnx_memopt/model/io/uses.h"
#include "onnx_memopt/model/ops/views.h"
#include "onnx_memopt/model/shapes/dims.h"
#include "onnx_memopt/ort/stock/allocators.h"
#include "onnx_memopt/ort/stock/depth_first.h"
#include "onnx_memopt/ort/stock/kernels.h"

namespace onnx_memopt::stock {
namespace {

constexpr int32_t kNoBuffer = -1;

bool ReadsBytes(const Node& node) { return !node.Is("Shape") && !node.Is("Size"); }

class Replay {
 public:
  Replay(const Model& model, const Shapes& shapes)
      : model_(model),
        shapes_(shapes),
        varies_(FindVarying(
            model,
            [](const Node& node) {
              return ReadsBytes(node) ? Varies::kWithInputs : Varies::kNever;
            },
            /*with_training_step=*/false)),
        reads_(CountOperands(model, ReadsBytes)),
        buffer_of_(model.values().size(), kNoBuffer),
        stem_(model.values().size()),
        is_blocked_(model.values().size()) {}

  Prediction Predict() && {
    const std::vector<Buffer> buffers = BuffersOf(kMainScope);
    int64_t outside = 0;
    for (const ValueId weight : mapped_) outside += shapes_[weight].bytes.value_or(0);
    for (const ValueId input : model_[kMainScope].inputs)
      outside += varies_[input] ? BytesOf(input) : 0;
    return {outside + ResidentBytesOfRuns(buffers), copied_weight_bytes_};
  }

 private:
  // The buffers of one scope, while they are being planned.
  struct Pool {
    std::vector<Buffer> buffers;
    std::vector<int64_t> reads_left;
    // A freed buffer goes to the next tensor of the same shape, and so stays allocated until then.
    std::map<std::pair<int, std::string>, std::vector<int32_t>> free;
    std::vector<std::vector<int32_t>*> free_list_of;
    std::set<ValueId> outputs;
    std::vector<int32_t> passing;  // Copies that only the running node reads.
  };

  int64_t BytesOf(ValueId value) const { return BytesInRun(shapes_[value]); }

  std::vector<ValueId> OperandsOf(const Node& node) const {
    std::vector<ValueId> operands;
    if (!ReadsBytes(node)) return operands;
    for (const auto values : {node.inputs, std::span(node.captures)})
      std::ranges::copy_if(values, std::back_inserter(operands),
                           [&](ValueId value) { return value && varies_[value]; });
    return operands;
  }

  std::vector<Buffer> BuffersOf(ScopeId scope) {
    const std::span<const NodeId> nodes =
        std::span(model_[scope].nodes)
            .first(scope == kMainScope ? model_.inference_nodes() : model_[scope].nodes.size());
    const auto producers_of = [&](int32_t position, std::vector<int32_t>& into) {
      for (const ValueId operand : OperandsOf(model_[nodes[position]])) {
        const NodeId producer = model_[operand].producer;
        if (producer && model_[operand].scope == scope) into.push_back(model_[producer].index);
      }
    };
    Pool pool{.outputs = {model_[scope].outputs.begin(), model_[scope].outputs.end()}};
    int32_t step = 0;
    for (const int32_t position : DepthFirstOrder(static_cast<int32_t>(nodes.size()), producers_of))
      Run(model_[nodes[position]], ++step, pool);
    return std::move(pool.buffers);
  }

  void Run(const Node& node, int32_t& step, Pool& pool) {
    if (!node.Output(0) || !varies_[node.Output(0)]) return;
    const std::vector<ValueId> operands = OperandsOf(node);
    CountCopiedWeights(node);
    const Layout layout = LayoutOf(node, shapes_);
    const auto is_blocked = [&](ValueId value) { return is_blocked_[value] != 0; };
    const bool blocked = layout == Layout::kBlocked || (layout == Layout::kAsItsOperands &&
                                                        std::ranges::all_of(operands, is_blocked));
    is_blocked_[node.Output(0)] = blocked;
    if (!blocked) NoteMappedWeights(node);
    for (const ValueId operand : operands) {
      if (is_blocked(operand) != blocked && model_[operand].producer)
        ChangeLayout(operand, node, step++, pool);
    }
    for (const ValueId output : node.outputs) {
      if (!output) continue;
      const bool is_output = pool.outputs.contains(output);
      const ValueId lender =
          output == node.Output(0) && !is_output ? LenderOf(node, operands, pool) : ValueId();
      const int32_t buffer =
          lender ? OwnBufferOf(lender, node) : Allocate(output, step, is_output, pool);
      buffer_of_[output] = buffer;
      if (buffer != kNoBuffer) pool.reads_left[buffer] += reads_[output] + (is_output ? 1 : 0);
    }
    int64_t inside = ScratchBytes(node, shapes_);
    for (const ScopeId body : node.bodies) {
      if (shapes_.may_run[body]) inside = std::max(inside, PatternBytes(BuffersOf(body)));
    }
    // A Loop keeps each iteration's results, and joins them at its end.
    for (size_t slot = std::max<size_t>(node.inputs.size(), 2) - 2;
         node.Is("Loop") && slot < node.outputs.size(); ++slot)
      inside += node.outputs[slot] ? BytesOf(node.outputs[slot]) : 0;
    if (inside > 0) NewBuffer({step, step, inside}, nullptr, pool);
    for (const ValueId operand : operands) {
      const int32_t buffer = OwnBufferOf(operand, node);
      if (buffer == kNoBuffer) continue;
      pool.buffers[buffer].last = step;
      if (--pool.reads_left[buffer] == 0) pool.free_list_of[buffer]->push_back(buffer);
    }
    for (const int32_t copy : std::exchange(pool.passing, {})) {
      pool.buffers[copy].last = step;
      pool.free_list_of[copy]->push_back(copy);
    }
  }

  // The last reader of a tensor frees it as soon as it is copied. The copy then stands for it.
  void ChangeLayout(ValueId value, const Node& reader, int32_t step, Pool& pool) {
    const int32_t old = OwnBufferOf(value, reader);
    if (old == kNoBuffer) return;
    const int32_t copy = Allocate(value, step, false, pool);
    pool.buffers[old].last = step;
    if (pool.reads_left[old] == 1) {
      std::swap(pool.reads_left[old], pool.reads_left[copy]);
      pool.free_list_of[old]->push_back(old);
      buffer_of_[value] = copy;
    } else {
      pool.passing.push_back(copy);
    }
  }

  // External weights are mapped from their file, so those that a kernel reads where they lie become
  // resident in the first run. A Gather reads only a few rows.
  void NoteMappedWeights(const Node& node) {
    if (PacksWeights(node) || node.Is("Gather")) return;
    for (const ValueId input : node.inputs) {
      const onnx::TensorProto* stored =
          input && IsWeight(model_, input) ? StoredTensor(model_, input) : nullptr;
      if (stored != nullptr && ExternalDataOf(*stored)) mapped_.insert(input);
    }
  }

  // Inputs and the values of outer scopes have none.
  int32_t OwnBufferOf(ValueId value, const Node& reader) const {
    return model_[value].scope == reader.scope ? buffer_of_[value] : kNoBuffer;
  }

  // The operand whose buffer the first output takes, if one does. Only Reshape and its kin are
  // views. The rest stands for the optimizer's fusions, which leave no tensor between a kernel and
  // its activation, inside an activation such as x * Sigmoid(x), or before a Conv's residual Add.
  ValueId LenderOf(const Node& node, std::span<const ValueId> operands, const Pool& pool) {
    const ValueId output = node.Output(0);
    if (operands.empty()) return {};
    if (AliasingOf(node).view == views::Always) return operands[0];
    const Slicing kind = FamilyOf(node);
    if (kind != Slicing::kElementwise && kind != Slicing::kBatchNormalization) return {};
    if (operands.size() == 1) stem_[output] = stem_[operands[0]] ? stem_[operands[0]] : operands[0];
    for (const ValueId operand : operands) {
      const int32_t buffer = OwnBufferOf(operand, node);
      if (buffer == kNoBuffer || pool.reads_left[buffer] != 1 ||
          BytesOf(operand) != BytesOf(output))
        continue;
      const NodeId first = model_[stem_[operand] ? stem_[operand] : operand].producer;
      const auto same_stem = [&](ValueId other) {
        return stem_[operand] && (other == stem_[operand] || stem_[other] == stem_[operand]);
      };
      if (std::ranges::all_of(operands, same_stem) || operands.size() == 1 ||
          (node.Is("Add") && first && model_[first].Is("Conv")))
        return operand;
    }
    return {};
  }

  int32_t Allocate(ValueId value, int32_t step, bool is_output, Pool& pool) const {
    const ValueShape& shape = shapes_[value];
    std::vector<int32_t>& free = pool.free[{
        BitsOf(shape.type), shape.dims ? ToString(*shape.dims) : std::string(model_[value].name)}];
    if (free.empty() || is_output)
      return NewBuffer({step, step, BytesOf(value), is_output}, &free, pool);
    const int32_t buffer = free.back();
    free.pop_back();
    return buffer;
  }

  static int32_t NewBuffer(Buffer buffer, std::vector<int32_t>* free_list, Pool& pool) {
    pool.buffers.push_back(buffer);
    pool.reads_left.push_back(0);
    pool.free_list_of.push_back(free_list);
    return static_cast<int32_t>(pool.buffers.size()) - 1;
  }

  // A product packs its constant operand, and what is folded into a Conv changes its filters.
  void CountCopiedWeights(const Node& node) {
    const Node* owner = PacksWeights(node) ? &node : nullptr;
    const NodeId before = node.Input(0) ? model_[node.Input(0)].producer : NodeId();
    if (before && model_[before].Is("Conv") && OperandsOf(node).size() == 1 &&
        (node.Is("BatchNormalization") || node.Is("Mul")))
      owner = &model_[before];
    for (const ValueId weight : owner != nullptr ? owner->inputs : std::span<const ValueId>()) {
      if (weight && !varies_[weight] && !packed_.insert(weight).second)
        copied_weight_bytes_ += BytesOf(weight);
    }
  }

  const Model& model_;
  const Shapes& shapes_;
  IdVector<ValueId, char> varies_;  // All else is folded when the model is loaded.
  IdVector<ValueId, int32_t> reads_;
  IdVector<ValueId, int32_t> buffer_of_;
  IdVector<ValueId, ValueId> stem_;  // Where a chain of element-wise nodes with one operand began.
  IdVector<ValueId, char> is_blocked_;
  std::set<ValueId> packed_;
  std::set<ValueId> mapped_;
  int64_t copied_weight_bytes_ = 0;
};

}  // namespace

Prediction Predict(const Model& model, const Shapes& shapes) {
  return Replay(model, shapes).Predict();
}

}  // namespace onnx_memopt::stock
