#include "onnx_memopt/passes/accesses.h"

#include <algorithm>

namespace onnx_memopt {
namespace {

class AccessFinder {
 public:
  AccessFinder(const Dataflow& dataflow, const Liveness& liveness, const Aliases& aliases)
      : dataflow_(dataflow),
        liveness_(liveness),
        aliases_(aliases),
        is_idle_(dataflow.operations.size()),
        last_read_at_(dataflow.tensors.size(), -1) {
    for (const NodeId node : aliases.idle_nodes) is_idle_[node] = true;
  }

  std::vector<Access> Find() && {
    AddScope(kMainScope);
    return std::move(accesses_);
  }

 private:
  void AddScope(ScopeId scope) {
    std::vector<ValueId> kept;
    const auto note = [&](ValueId value) {
      if (dataflow_[value].kept) kept.push_back(value);
    };
    for (const ValueId input : dataflow_.inputs[scope]) {
      Write(input);
      note(input);
    }
    for (const NodeId node : liveness_.order[scope]) {
      if (!is_idle_[node]) AddNode(node);
      std::ranges::for_each(dataflow_.flow.Writes(node), note);
    }
    for (const ValueId value : kept) Read(value);
  }

  bool LiesAt(ValueId value, ValueId whole, int64_t shift) const {
    return whole && aliases_[value].group >= 0 && aliases_[value].group == aliases_[whole].group &&
           aliases_[value].offset == aliases_[whole].offset + shift;
  }

  bool NeedsWork(ValueId output) const {
    const Tensor& tensor = dataflow_[output];
    return !tensor.IsConstant() && !LiesAt(output, tensor.window_of, tensor.window_shift);
  }

  void AddNode(NodeId node) {
    const Operation& operation = dataflow_[node];
    const std::span<const ValueId> outputs = dataflow_.flow.Writes(node);
    if (std::ranges::none_of(outputs, [&](ValueId output) { return NeedsWork(output); })) return;
    for (const ScopeId body : operation.bodies) AddScope(body);
    for (const ConcatPart& part : operation.parts) {
      if (LiesAt(part.operand, operation.first_output, part.offset)) continue;
      Read(part.operand);
      if (part.bytes > 0)
        accesses_.push_back({operation.first_output, part.offset, part.bytes, true});
    }
    for (const ValueId input : dataflow_.flow.Reads(node)) {
      const bool read_inside = last_read_at_[input] > liveness_[node].begin;
      if (operation.parts.empty() && !read_inside) Read(input);
      last_read_at_[input] = std::max(last_read_at_[input], liveness_[node].begin);
    }
    for (const ValueId output : outputs) {
      if (!NeedsWork(output) || (!operation.parts.empty() && output != operation.scratch)) continue;
      if (aliases_[output].reuse == Reuse::kAddto) Read(output);
      Write(output);
    }
    if (operation.scratch) Read(operation.scratch);
  }

  void Read(ValueId value) {
    const Tensor& tensor = dataflow_[value];
    if (tensor.TakesBytes() || (tensor.IsConstant() && tensor.bytes > 0))
      accesses_.push_back({value, 0, tensor.bytes, false});
  }

  void Write(ValueId value) {
    if (dataflow_[value].TakesBytes())
      accesses_.push_back({value, 0, dataflow_[value].bytes, true});
  }

  const Dataflow& dataflow_;
  const Liveness& liveness_;
  const Aliases& aliases_;
  IdVector<NodeId, char> is_idle_;
  IdVector<ValueId, int32_t> last_read_at_;
  std::vector<Access> accesses_;
};

}  // namespace

std::vector<Access> FindAccesses(const Dataflow& dataflow, const Liveness& liveness,
                                 const Aliases& aliases) {
  return AccessFinder(dataflow, liveness, aliases).Find();
}

}  // namespace onnx_memopt
