// Matrix products and attention.
#include <string>

#include "onnx_memopt/shrink/maps/maps.h"

namespace onnx_memopt::rewrite::maps {
namespace {

// Where a product's operands are. The quantized kinds have scales and zero points between.
struct Slots {
  size_t right = 1;
  Few<size_t> per_row;
  Few<size_t> per_column;
};

Slots SlotsOf(const Op& op) {
  if (op.type == "QLinearMatMul") return {3, {1, 2, 6, 7}, {4, 5}};
  if (op.type == "MatMulInteger") return {1, {2}, {3}};
  return {};
}

double Elements(const Net& net, TensorId id) { return static_cast<double>(net[id].Elements()); }

// The terms of an equation such as "bhqd,bhkd->bhqk", the output's last. Empty for other forms.
Few<std::string> TermsOf(const Op& op) {
  const std::string_view equation = op.String("equation", "");
  if (equation.find("->") == std::string_view::npos) return {};
  Few<std::string> terms(1);
  for (const char letter : equation) {
    if (letter == '.') return {};
    if (letter == ',' || letter == '>') {
      terms.emplace_back();
    } else if (letter != ' ' && letter != '-') {
      terms.back() += letter;
    }
  }
  return terms.size() == op.inputs.size() + 1 ? terms : Few<std::string>();
}

// A product of matrices, or of a vector and one matrix. Other vectors shift the result's axes.
bool HasColumns(int32_t left_rank, int32_t right_rank) {
  return left_rank >= 2 ? right_rank >= 2 : right_rank == 2;
}

Map MatMul(const Net& net, const Op& op, Cut cut) {
  const Slots slots = SlotsOf(op);
  const int32_t left_rank = net[op.inputs[0]].rank();
  const int32_t right_rank = net[op.inputs[slots.right]].rank();
  const auto varies = [&](size_t slot) {
    return op.Input(slot) && Elements(net, op.Input(slot)) > 1;
  };
  const auto is_matrix = [&](size_t slot) {
    return varies(slot) && net[op.Input(slot)].rank() > 1;
  };
  if (!HasColumns(left_rank, right_rank) || std::ranges::any_of(slots.per_row, varies) ||
      std::ranges::any_of(slots.per_column, is_matrix)) {
    return std::nullopt;
  }
  const int32_t from_end = net[op.outputs[0]].rank() - cut.axis;
  SliceMap map = WholeInputs(op);
  if (from_end == 1) {
    map.inputs[slots.right].cut = {right_rank - 1, cut.outer};
    for (const size_t slot : slots.per_column) PerPosition(net, op, slot, cut, map);
    return map;
  }
  Broadcast(net, op, 0, cut, map);
  if (from_end > 2) Broadcast(net, op, slots.right, cut, map);
  return map;
}

Map FusedMatMul(const Net& net, const Op& op, Cut cut) {
  const int32_t from_end = net[op.outputs[0]].rank() - cut.axis;
  if (op.Int("transBatchA", 0) != 0 || op.Int("transBatchB", 0) != 0 ||
      !HasColumns(net[op.inputs[0]].rank(), net[op.inputs[1]].rank()))
    return std::nullopt;
  if (from_end > 2) return MatMul(net, op, cut);
  const size_t slot = from_end == 2 ? 0 : 1;
  const bool transposed = op.Int(slot == 0 ? "transA" : "transB", 0) != 0;
  SliceMap map = WholeInputs(op);
  map.inputs[slot].cut = {net[op.inputs[slot]].rank() - (transposed ? 3 - from_end : from_end),
                          cut.outer};
  return map;
}

Map MatMulTerms(const Net& net, const Op& op) {
  const NetTensor& left = net[op.inputs[0]];
  SliceMap map = Along(op, {left.rank() - 1});
  map.inputs[1].cut = {std::max(net[op.inputs[1]].rank() - 2, 0)};
  map.extent = left.dims.back();
  return map;
}

Map PackedMatMul(const Net& net, const Op& op, Cut cut) {
  return cut.axis + 1 < net[op.outputs[0]].rank() ? Map(Along(op, cut)) : std::nullopt;
}

// By rows, if they all have one scale and one zero point.
Map ScaledMatMul(const Net& net, const Op& op, Cut cut) {
  const auto is_single = [&](size_t slot) {
    return !op.Input(slot) || net[op.inputs[slot]].Elements() == 1;
  };
  const bool is_plain = net[op.inputs[1]].rank() == 2 && is_single(2) && is_single(4);
  return is_plain ? PackedMatMul(net, op, cut) : std::nullopt;
}

double MatMulArithmetic(const Net& net, const Op& op) {
  const Extents& left = net[op.inputs[0]].dims;
  const int64_t depth =
      op.Int("transA", 0) != 0 && left.size() > 1 ? left[left.size() - 2] : left.back();
  return Elements(net, op.outputs[0]) * static_cast<double>(2 * depth - 1);
}

Map Gemm(const Net& net, const Op& op, Cut cut) {
  if (net[op.inputs[0]].rank() != 2) return std::nullopt;
  SliceMap map = WholeInputs(op);
  const bool transposed = op.Int(cut.axis == 0 ? "transA" : "transB", 0) != 0;
  map.inputs[cut.axis].cut = {transposed ? 1 - cut.axis : cut.axis, cut.outer};
  Broadcast(net, op, 2, cut, map);
  return map;
}

Map GemmTerms(const Net& net, const Op& op) {
  // Before opset 11 every Gemm needs a bias.
  if (net.opset < 11 || net[op.inputs[0]].rank() != 2) return std::nullopt;
  SliceMap map = Along(op, {op.Int("transA", 0) != 0 ? 0 : 1});
  map.inputs[1].cut = {op.Int("transB", 0) != 0 ? 1 : 0};
  if (op.Input(2)) map.inputs[2].first_only = true;
  map.extent = net[op.inputs[0]].Extent(map.inputs[0].cut);
  return map;
}

double GemmArithmetic(const Net& net, const Op& op) {
  const int64_t depth = net[op.inputs[1]].dims[op.Int("transB", 0) != 0 ? 1 : 0];
  return Elements(net, op.outputs[0]) * static_cast<double>(2 * depth - (op.Input(2) ? 0 : 1));
}

Map Attention(const Net& net, const Op& op, Cut cut) {
  const int32_t rank = net[op.outputs[0]].rank();
  const bool has_cache = op.Input(4) || op.Input(5) || op.Input(6) || op.outputs.size() > 1;
  const bool by_rows = cut.axis == rank - 2;
  // A causal mask and a window count from the first row.
  const bool counts_rows = op.Int("is_causal", 0) != 0 || op.Int("left_window_size", -1) >= 0 ||
                           op.Int("right_window_size", -1) >= 0;
  if (has_cache || cut.outer != 1 || cut.axis == rank - 1 || (by_rows && counts_rows)) {
    return std::nullopt;
  }
  SliceMap map = Along(op, cut);
  if (!by_rows) {
    const int64_t shared = net[op.inputs[1]].Extent(cut);
    map.inputs[1] = map.inputs[2] = {cut, Scale(shared, net[op.inputs[0]].Extent(cut), map)};
  }
  if (const TensorId mask = op.Input(3)) {
    // It is broadcast against [batch, heads, rows, keys] in either layout.
    const int32_t axis = (by_rows ? 2 : cut.axis) - (4 - net[mask].rank());
    if (axis >= 0) map.depends_on |= net.DimsBehind(mask, axis);
    if (axis >= 0 && net[mask].dims[axis] != 1) map.inputs[3].cut = {axis};
  }
  return map;
}

double AttentionArithmetic(const Net& net, const Op& op) {
  const NetTensor& keys = net[op.inputs[1]];
  return 2 * (Elements(net, op.inputs[0]) + Elements(net, op.outputs[0])) *
         static_cast<double>(keys.dims[keys.rank() - 2]);
}

// By samples, without a cache. Its other operands are weights, a mask and a bias of the scores.
Map FusedAttention(const Net& net, const Op& op, Cut cut) {
  const bool projects = op.type == "Attention";
  const size_t mask = projects ? 3 : 4;
  const size_t bias = 5;
  const int64_t samples = net[op.outputs[0]].dims[0];
  if (cut != Cut{0} || op.outputs.size() > 1) return std::nullopt;
  SliceMap map = WholeInputs(op);
  for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
    if (!op.inputs[slot] || (projects ? slot == 1 || slot == 2 : slot == 3)) continue;
    const Extents& dims = net[op.inputs[slot]].dims;
    if ((slot > mask && slot != bias) || dims.empty()) return std::nullopt;
    map.depends_on |= net.DimsBehind(op.inputs[slot], 0);
    if (dims[0] == samples) map.inputs[slot].cut = cut;
    if (dims[0] != samples && (slot != bias || dims[0] != 1)) return std::nullopt;
  }
  return map;
}

double FusedAttentionArithmetic(const Net& net, const Op& op) {
  const Extents& input = net[op.inputs[0]].dims;
  const int64_t depth = op.type == "Attention" ? 3 * input.back() : 0;
  return 2 * Elements(net, op.outputs[0]) * static_cast<double>(depth + 2 * input[1]);
}

Map Einsum(const Net& net, const Op& op, Cut cut) {
  const Few<std::string> terms = TermsOf(op);
  if (terms.empty()) return std::nullopt;
  const char letter = terms.back()[cut.axis];
  SliceMap map = WholeInputs(op);
  for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
    const size_t found = terms[slot].find(letter);
    if (found == std::string::npos) continue;
    if (found != terms[slot].rfind(letter)) return std::nullopt;
    const auto axis = static_cast<int32_t>(found);
    map.depends_on |= net.DimsBehind(op.inputs[slot], axis);
    if (net[op.inputs[slot]].dims[axis] != 1) map.inputs[slot].cut = {axis, cut.outer};
  }
  return map;
}

double EinsumArithmetic(const Net& net, const Op& op) {
  const Few<std::string> terms = TermsOf(op);
  if (terms.empty()) return PerElement(net, op);
  std::string seen = terms.back();
  double count = 2 * Elements(net, op.outputs[0]);
  for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
    for (size_t axis = 0; axis < terms[slot].size(); ++axis) {
      if (seen.find(terms[slot][axis]) != std::string::npos) continue;
      seen += terms[slot][axis];
      count *= static_cast<double>(net[op.inputs[slot]].dims[axis]);
    }
  }
  return count;
}

}  // namespace

std::vector<Rule> ProductRules() {
  return {
      {Slicing::kFusedMatMul, {FusedMatMul, MatMulArithmetic}},
      {Slicing::kFusedGemm, {Gemm, GemmArithmetic}},
      {Slicing::kScaledMatMul, {ScaledMatMul, MatMulArithmetic}},
      {Slicing::kFusedAttention, {FusedAttention, FusedAttentionArithmetic}},
      {Slicing::kMatMul, {MatMul, MatMulArithmetic, nullptr, MatMulTerms}},
      {Slicing::kIntegerMatMul, {MatMul, MatMulArithmetic}},
      {Slicing::kPackedMatMul, {PackedMatMul, MatMulArithmetic}},
      {Slicing::kGemm, {Gemm, GemmArithmetic, nullptr, GemmTerms}},
      {Slicing::kAttention, {Attention, AttentionArithmetic}},
      {Slicing::kEinsum, {Einsum, EinsumArithmetic}},
  };
}

}  // namespace onnx_memopt::rewrite::maps
