#include "onnx_memopt/rewrite/cost.h"

#include "onnx_memopt/rewrite/slice_maps.h"

namespace onnx_memopt::rewrite {
namespace {

constexpr double kTimePerByte = 2;
// A runtime that keeps a layout of its own converts on both sides of a Slice or a Concat.
constexpr double kTimePerCopiedByte = 6;

double Bytes(const Net& net, std::span<const TensorId> tensors) {
  double bytes = 0;
  for (const TensorId id : tensors) {
    if (!id || !net[id].exact) continue;
    bytes += static_cast<double>(net[id].Elements()) * BitsOf(net[id].type) / 8;
  }
  return bytes;
}

}  // namespace

Cost CostOf(const Net& net, const Op& op) {
  const double written = Bytes(net, {op.outputs.data(), op.outputs.size()});
  if (op.type == "Slice" || op.type == "Concat" || op.type == "Gather") {
    const bool is_free = op.is_view || op.lays_end_to_end;
    return {0, kTimePerNode + 2 * written * (is_free ? kTimePerByte : kTimePerCopiedByte)};
  }
  if (op.is_view) return {0, kTimePerNode};
  const bool computes = op.rule != nullptr && op.rule->arithmetic != nullptr;
  const double arithmetic = computes ? op.rule->arithmetic(net, op) : 0;
  // What works in place is mostly fused into the kernel before it.
  const double moved =
      op.overwrites != 0 ? written / 2 : written + Bytes(net, {op.inputs.data(), op.inputs.size()});
  return {arithmetic, kTimePerNode + arithmetic + moved * kTimePerByte};
}

Cost CostOf(const Net& net, std::span<const OpId> ops) {
  Cost total;
  for (const OpId op : ops) total = total + CostOf(net, net[op]);
  return total;
}

}  // namespace onnx_memopt::rewrite
