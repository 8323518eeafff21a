#include "onnx_memopt/run/session/kernel_use.h"

#include "onnx_memopt/ort/interface/pool.h"
#include "onnx_memopt/ort/stock/kernel_table.h"

namespace onnx_memopt::session {
namespace {

constexpr int64_t kGateBytesPerCall = 1 << 20;
constexpr int64_t kScoreBytesPerCall = 2 << 20;
constexpr int64_t kLeastTokensPerCall = 32;
constexpr int64_t kBlocks = 4;
// Measured with AVX2 and AVX-512. One row has a kernel of its own.
constexpr int64_t kMostSwappedRows = 96;
constexpr int64_t kLeastSwappedElements = 16 << 10;

// GroupQueryAttention is causal, so a prompt may come a few tokens at a time. It takes that only
// for one sequence. Its inputs from the tenth on, but for the sinks, are not known to allow it.
std::optional<int64_t> TokensPerCall(const parts::Net& net, const rewrite::Op& op) {
  constexpr size_t kSinks = 11;
  for (size_t slot = 9; slot < op.inputs.size(); ++slot) {
    if (op.inputs[slot] && slot != kSinks) return std::nullopt;
  }
  const parts::NetTensor& query = net[op.inputs[0]];
  if (query.dims[0] != 1 || !op.Input(3) || !op.Input(4) || op.outputs.size() != 3 ||
      !op.outputs[1] || net[op.inputs[3]].type != query.type ||
      net[op.inputs[3]].dims != net[op.inputs[4]].dims || op.Int("causal", 1) != 1 ||
      op.Int("sliding_window_cache", 0) != 0)
    return std::nullopt;
  const int64_t row_bytes =
      BytesOf(ElementType::kFloat, op.Int("num_heads", 1) * net[op.outputs[1]].dims[2]);
  const int64_t tokens =
      std::max(kScoreBytesPerCall / std::max<int64_t>(row_bytes, 1), kLeastTokensPerCall);
  return query.dims[1] > 2 * tokens ? std::optional(tokens) : std::nullopt;
}

}  // namespace

bool IsRecurrent(const Node& node) { return node.Is("LSTM") || node.Is("GRU") || node.Is("RNN"); }

bool IsRouted(const parts::Net& net, const rewrite::Op& op, const Settings& settings) {
  if (op.node == nullptr || !stock::RoutesToExperts(*op.node) || !op.Input(1) || !op.Input(2) ||

      (HoldsWeights(*op.node) && !settings.pool->limit() && !settings.least_memory))
    return false;
  const parts::NetTensor& input = net[op.inputs[0]];
  const parts::NetTensor& scores = net[op.inputs[1]];
  if (scores.rank() != 2 || input.rank() < 2 || input.Elements() == 0 ||
      scores.dims[0] * input.dims.back() != input.Elements() || op.Int("k", 1) < 1 ||
      op.Int("k", 1) > scores.dims[1])
    return false;
  if (op.Input(kRouterWeightsSlot) && net[op.inputs[kRouterWeightsSlot]].dims != scores.dims)
    return false;
  return std::all_of(op.inputs.begin() + 2, op.inputs.end(), [&](parts::TensorId id) {
    return !id || id == op.Input(kRouterWeightsSlot) ||
           (net[id].role == parts::Role::kWeight && net[id].rank() > 0 &&
            net[id].dims[0] == scores.dims[1]);
  });
}

bool HoldsWeights(const Node& node) {
  return node.bodies.empty() && stock::FactsOf(node).packing >= stock::Packing::kNeeded;
}

std::optional<int64_t> StepsPerCall(const parts::Net& net, const rewrite::Op& op) {
  if (op.type == "GroupQueryAttention") return TokensPerCall(net, op);
  if (op.node == nullptr || !IsRecurrent(*op.node) ||
      op.String("direction", "forward") != "forward" || op.Int("layout", 0) != 0 || op.Input(4))
    return std::nullopt;
  const parts::Extents& input = net[op.inputs[0]].dims;
  const int64_t step_bytes = BytesOf(net[op.inputs[0]].type, input[1] * net[op.inputs[1]].dims[1]);
  const int64_t steps = std::max<int64_t>(kGateBytesPerCall / std::max<int64_t>(step_bytes, 1), 1);
  return input[0] > 2 * steps ? std::optional(steps) : std::nullopt;
}

// A product lays its second operand out anew in each call, and reads the first where it lies. With
// few rows, x * W^T is therefore faster as (W * x^T)^T, and as fast as with packed weights.
bool GainsFromSwapping(const parts::Net& net, const rewrite::Op& op) {
  const bool is_gemm = op.type == "Gemm" || op.type == "FusedGemm";
  if ((!is_gemm && op.type != "FusedMatMul") || op.rule == nullptr || op.Int("transB", 0) == 0 ||
      op.Int("transA", 0) != 0 || op.Int("transBatchA", 0) != 0 || op.Int("transBatchB", 0) != 0)
    return false;
  const parts::NetTensor& weight = net[op.inputs[1]];
  if (weight.type != ElementType::kFloat || weight.rank() != 2 ||
      weight.Elements() < kLeastSwappedElements)
    return false;
  const int64_t rows = net[op.outputs[0]].Elements() / weight.dims[0];
  const parts::NetTensor* bias = op.Input(2) ? &net[op.inputs[2]] : nullptr;
  return rows > 1 && rows <= kMostSwappedRows && rows < weight.dims[0] &&
         (bias == nullptr || bias->rank() == 0 || bias->dims.back() == bias->Elements());
}

Scratch ScratchOf(const parts::Net& net, const rewrite::Op& op, const Settings& settings) {
  if (op.node == nullptr) return {};
  const auto operands = [&](const parts::Few<parts::TensorId>& ids) {
    parts::Few<stock::Operand> list;
    for (const parts::TensorId id : ids)
      list.push_back(id ? stock::Operand{net[id].type, {net[id].dims.data(), net[id].dims.size()}}
                        : stock::Operand());
    return list;
  };
  parts::Few<stock::Operand> inputs = operands(op.inputs);
  parts::Few<stock::Operand> outputs = operands(op.outputs);
  parts::Extents one_call;
  if (const std::optional<int64_t> steps = StepsPerCall(net, op)) {
    one_call = net[op.inputs[0]].dims;
    one_call[IsRecurrent(*op.node) ? 0 : 1] = *steps;
    inputs[0].dims = {one_call.data(), one_call.size()};
    if (!IsRecurrent(*op.node)) {
      inputs[3] = outputs[1];
      inputs[1] = inputs[2] = outputs[0] = inputs[0];
    }
  } else if (IsRouted(net, op, settings)) {
    one_call = {std::min(inputs[1].dims[0], kMostRoutedRows), inputs[0].dims.back()};
    inputs[0].dims = {one_call.data(), one_call.size()};
  }
  stock::KernelRun run{
      *op.node, {inputs.data(), inputs.size()}, {outputs.data(), outputs.size()}, settings.threads};
  std::optional<int64_t> most = stock::MostScratch(run);
  // A kernel that cannot run in parts gives up its threads before their scratch crowds out all
  // else.
  bool is_bound = most.has_value();
  if (op.rule == nullptr && most > settings.pool->limit().value_or(INT64_MAX) / 2) {
    run.threads = 1;
    const std::optional<int64_t> alone = stock::MostScratch(run);
    is_bound = alone == most;
    most = alone;
  }
  const int64_t heap = stock::MostHeap(run);
  int64_t bytes = most.value_or(0) + heap;
  if (!most) {
    for (const stock::Operand& output : outputs) bytes += output.Bytes();
  }
  if (GainsFromSwapping(net, op)) bytes += outputs[0].Bytes();
  // It may come in a few blocks, each with its own padding.
  return {bytes == 0 ? 0 : kBlocks * runtime::Pool::Footprint(bytes / kBlocks + 1), is_bound, heap};
}

}  // namespace onnx_memopt::session
