#include "onnx_memopt/ort/stock/kernel_table.h"
#include "onnx_memopt/base/platform/system.h"
#include "onnx_memopt/model/io/constants.h"
#include "onnx_memopt/model/shapes/declared.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/ort/stock/kernels.h"

namespace onnx_memopt::stock {
namespace {

constexpr int64_t kFloatBytes = 4;
constexpr int64_t kIndexBytes = 8;

int64_t Times(auto... factors) {
  int64_t product = 1;
  ((product = CheckedMul(product, factors)), ...);
  return product;
}

int64_t BytesOfAll(std::span<const Operand> operands) {
  int64_t bytes = 0;
  for (const Operand& operand : operands) bytes = CheckedAdd(bytes, operand.Bytes());
  return bytes;
}

int64_t Nothing(const KernelRun&) { return 0; }
int64_t OneOutput(const KernelRun& run) { return run.outputs[0].Bytes(); }
int64_t TwoOutputs(const KernelRun& run) { return Times(2, OneOutput(run)); }
int64_t TwiceAll(const KernelRun& run) {
  return Times(2, BytesOfAll(run.inputs) + BytesOfAll(run.outputs));
}
int64_t OneOutputIfMany(const KernelRun& run) { return run.inputs.size() > 2 ? OneOutput(run) : 0; }

// It moves the axis to the end, and back.
int64_t AlongAxis(const KernelRun& run) {
  const int64_t axis = run.node.Int("axis", -1);
  const bool is_last = axis == -1 || axis + 1 == std::ssize(run.In(0).dims);
  return is_last || run.node.opset < 13 ? 0 : TwoOutputs(run);
}

int64_t PaddedSquares(const KernelRun& run) {
  return TwoOutputs(run) + Times(run.node.Int("size", 1), run.In(0).Elements(2), kFloatBytes);
}

// The windows of the input, laid out as a matrix.
int64_t Windows(const KernelRun& run, size_t filter_slot, int64_t positions) {
  return Times(run.In(filter_slot).Elements(1), positions, BytesOf(run.In(0).type, 1));
}

// Only Arm has this kernel. It copies one image, its result and the filters with their channels
// last, and lays out all the windows of a group, or pointers to them.
int64_t HalfConvolution(const KernelRun& run) {
  const Operand& output = run.outputs[0];
  const int64_t positions = output.Elements(2);
  const int64_t groups_at_once = output.dims.size() > 4 ? run.node.Int("group", 1) : 1;
  return BytesOf(output.type, run.In(0).Elements(1) + output.Elements(1)) + run.In(1).Bytes() +
         std::max(Times(Windows(run, 1, positions), groups_at_once),
                  Times(run.In(1).Elements(2), positions, kIndexBytes));
}

// Arm has no blocked layout, so every convolution comes here.
// For one image of floats, each thread lays out a few windows at a time. For more images or groups,
// each lays out all the windows of one.
int64_t Convolution(const KernelRun& run) {
  constexpr int64_t kBytesPerThread = 64 << 10;
  const Operand& output = run.outputs[0];
  const int64_t positions = output.Elements(2);
  const int64_t groups = run.node.Int("group", 1);
  const int64_t filters = output.dims[1] / groups;
  const int64_t jobs = Times(output.dims[0], groups);
  if (output.type == ElementType::kFloat16) return HalfConvolution(run);
  if (output.type != ElementType::kFloat || output.dims.size() > 5)
    return Windows(run, 1, positions);
  if (jobs == 1)
    return std::max(Windows(run, 1, std::min(positions, filters)), kBytesPerThread * run.threads);
  return Times(std::min<int64_t>(jobs, run.threads),
               std::max({Windows(run, 1, positions), Times(filters, positions, kFloatBytes),
                         kBytesPerThread}));
}

// Windows or pointers to them, sums in 32 bits, and both images with their channels last.
int64_t IntegerConvolution(const KernelRun& run) {
  const Operand& output = run.outputs[0];
  const Operand filters = run.In(run.node.op_type == "ConvInteger" ? 1 : 3);
  const int64_t samples = std::max<int64_t>(output.dims[0], 1);
  const int64_t positions = output.Elements(1) / std::max<int64_t>(filters.dims[0], 1);
  // With symmetric filters and the channels last, it points to the windows of all samples at once.
  const int64_t pointers =
      Times(filters.Elements(2), run.node.Int("channels_last", 0) != 0 ? samples : 1);
  return Times(positions, filters.Elements(1) * run.node.Int("group", 1) + pointers * kIndexBytes) +
         Times(output.Elements(1), kFloatBytes + 1) + run.In(0).Bytes() / samples + filters.Bytes();
}

// Pointers to the windows of up to 512 positions.
int64_t PoolPointers(const KernelRun& run) {
  int64_t pointers = 512;
  for (const int64_t length : run.node.Ints("kernel_shape")) pointers = Times(pointers, length);
  return Times(pointers, kIndexBytes);
}

// It multiplies first, and then adds the columns into its output.
int64_t TransposedConvolution(const KernelRun& run) {
  return Windows(run, 1, run.In(0).Elements(2));
}

// The gates of every step, and the sequences again in reverse.
int64_t Recurrence(const KernelRun& run) {
  const Operand input = run.In(0);
  const int64_t steps = Times(input.dims[0] + 4, input.dims[1]);
  const int64_t directions = run.In(1).dims[0];
  const int64_t hidden = run.node.Int("hidden_size", run.In(2).dims.back());
  return Times(directions, steps, 6 * hidden + input.dims[2], kFloatBytes);
}

// The scores and their mask, and the queries, keys and values with their heads first.
int64_t Attention(const KernelRun& run) {
  const Operand query = run.In(0);
  const bool projects = run.node.op_type == "QAttention" ||
                        (run.node.op_type == "Attention" && !run.node.domain.empty());
  const int64_t heads = query.dims.size() == 4
                            ? query.dims[1]
                            : run.node.Int("num_heads", run.node.Int("q_num_heads", 1));
  const auto length = [](const Operand& operand) {
    const size_t rank = operand.dims.size();
    return rank < 3 ? 0 : rank == 3 ? operand.dims[1] : operand.dims[rank - 2];
  };
  const int64_t rows = query.dims.size() == 5 ? query.dims[1] : length(query);
  int64_t keys = rows;
  for (const Operand& operand : run.inputs) keys = std::max(keys, length(operand));
  const int64_t copies = projects ? 0 : run.In(1).Bytes() + run.In(2).Bytes();
  return Times(query.dims[0], heads + 1, rows, keys + (run.outputs.size() > 1 ? rows : 0),
               kFloatBytes) +
         Times(projects ? 4 : 2, std::max(query.Bytes(), OneOutput(run))) + 2 * copies;
}

// It quantizes its input. In the forms that it has no fast code for, it unpacks the whole matrix.
int64_t PackedProduct(const KernelRun& run) {
  const bool is_fast = run.node.Int("bits", 4) == 4 && run.node.Int("block_size", 0) <= 256 &&
                       run.In(3).type != ElementType::kFloat &&
                       run.In(4).type == ElementType::kUndefined;
  return run.In(0).Bytes() +
         (is_fast ? 0 : Times(run.node.Int("K", 0), run.node.Int("N", 0), kFloatBytes));
}

// Each thread works on one expert, and has the rows at each stage and a sum of its own. QMoE widens
// that expert's two matrices to float. MoE makes room for more rows than it has.
int64_t Experts(const KernelRun& run) {
  const bool is_quantized = run.node.op_type == "QMoE";
  const int64_t per_element =
      is_quantized ? 8 / std::clamp<int64_t>(run.node.Int("expert_weight_bits", 4), 1, 8) : 1;
  const int64_t width = std::max<int64_t>(run.In(0).dims.back(), 1);
  const int64_t rows = run.In(0).Elements() / width;
  const int64_t first = Times(run.In(2).Elements(1), per_element);
  const int64_t matrices = first + Times(run.In(is_quantized ? 5 : 4).Elements(1), per_element);
  const int64_t busy = std::min<int64_t>(run.threads, Times(rows, run.node.Int("k", 1)));
  const int64_t staged = is_quantized ? rows + 1 : std::max<int64_t>(2 * rows, 512);
  return Times(busy, (is_quantized ? matrices : 0) + Times(staged, 3 * width + 2 * first / width),
               kFloatBytes) +
         Times(run.threads + 3, run.In(0).Elements() + run.In(1).Elements(), kFloatBytes);
}

int64_t IntegerProduct(const KernelRun& run) {
  return run.In(0).Bytes() + Times(run.outputs[0].Elements(), kFloatBytes);
}

template <size_t Slot, int64_t Bytes>
int64_t PerElementOf(const KernelRun& run) {
  return Times(run.In(Slot).Elements(), Bytes);
}

// An offset for each term of one result, and for each result.
int64_t ReductionOffsets(const KernelRun& run) {
  const int64_t results = run.outputs.empty() ? 1 : std::max<int64_t>(run.outputs[0].Elements(), 1);
  return results == 1 ? 0 : Times(run.In(0).Elements() / results + results, kIndexBytes);
}

// An offset for each run of the input that is copied in one piece.
int64_t ExpansionOffsets(const KernelRun& run) {
  const Operand input = run.In(0);
  int64_t runs = input.Elements();
  for (size_t back = 1; !run.outputs.empty() && back <= input.dims.size(); ++back) {
    const int64_t dim = input.dims[input.dims.size() - back];
    if (dim != run.outputs[0].dims[run.outputs[0].dims.size() - back] || dim == 0) break;
    runs /= dim;
  }
  return Times(runs, kIndexBytes);
}

// Offsets and arguments for each pair of matrices. With one matrix on the right there is one pair.
int64_t MatrixArguments(const KernelRun& run) {
  constexpr int64_t kBytesPerPair = 192;
  const Operand right = run.In(run.node.op_type == "QLinearMatMul" ? 3 : 1);
  if (right.dims.size() <= 2 || run.outputs.empty()) return 0;
  const Operand& output = run.outputs[0];
  const size_t matrix_axes = run.In(0).dims.size() == 1 ? 1 : 2;
  return Times(
      output.Elements() / std::max<int64_t>(output.Elements(output.dims.size() - matrix_axes), 1),
      kBytesPerPair);
}

// Four positions and weights for each sample of one box. Without a ratio it samples each pixel of
// the box, which is taken to lie within the image.
int64_t BoxSamples(const KernelRun& run) {
  const int64_t ratio = run.node.Int("sampling_ratio", 0);
  const int64_t height = run.node.Int("output_height", 1);
  const int64_t width = run.node.Int("output_width", 1);
  const std::span<const int64_t> image = run.In(0).dims;
  return Times(run.threads, 64,
               ratio > 0 || image.size() != 4 ? Times(ratio, ratio, height, width)
                                              : Times(image[2] + height, image[3] + width));
}

// For each row, its product with each support vector, and a score for each pair of classes.
int64_t SupportProducts(const KernelRun& run) {
  const int64_t rows = run.In(0).dims.size() < 2 ? 1 : run.In(0).dims[0];
  int64_t vectors = 0;
  int64_t classes = 0;
  for (const int64_t count : run.node.Ints("vectors_per_class")) {
    vectors = CheckedAdd(vectors, count);
    ++classes;
  }
  return TwiceAll(run) + Times(rows, vectors + 4 * classes * classes, kFloatBytes);
}

// The grid, a transposed copy, and the terms of its product.
int64_t GridCopies(const KernelRun& run) {
  return run.outputs.empty() ? 0 : Times(5, OneOutput(run));
}

// Indices and weights for each position of each axis.
int64_t ResamplingTables(const KernelRun& run) {
  int64_t positions = 0;
  for (const int64_t dim : run.outputs.empty() ? run.In(0).dims : run.outputs[0].dims)
    positions = CheckedAdd(positions, dim);
  return Times(positions, run.node.String("mode", "nearest") == "cubic" ? 256 : 64);
}

int64_t Antialiasing(const KernelRun& run) {
  return run.node.Int("antialias", 0) != 0 ? TwiceAll(run) : 0;
}

int64_t Coordinates(const KernelRun& run) {
  return Times(run.In(0).Elements(), std::max<int64_t>(std::ssize(run.In(0).dims), 1), kIndexBytes);
}

struct Row {
  std::string_view op_types;  // In any domain, separated by spaces.
  KernelFacts facts;
};

constexpr Packing kNoPacking = Packing::kNone;
// clang-format off
constexpr Row kRows[] = {
    {"Conv FusedConv", {kNoPacking, true, Convolution}},
    {"ConvTranspose", {kNoPacking, true, TransposedConvolution}},
    {"ConvInteger", {kNoPacking, true, IntegerConvolution}},
    {"QLinearConv", {Packing::kNeeded, true, IntegerConvolution}},
    {"MatMul FusedMatMul Gemm FusedGemm", {Packing::kOptional, true, Nothing, MatrixArguments}},
    {"MatMulInteger QLinearMatMul MatMulIntegerToFloat DynamicQuantizeMatMul QGemm",
     {Packing::kNeeded, true, IntegerProduct, MatrixArguments}},
    {"MatMulNBits", {Packing::kNeeded, true, PackedProduct}},
    {"QMoE", {Packing::kNeeded, true, Experts}},
    {"MoE", {kNoPacking, true, Experts}},
    {"LSTM GRU RNN DynamicQuantizeLSTM", {Packing::kNeeded, true, Recurrence}},
    {"Attention QAttention", {Packing::kNeeded, true, Attention}},
    {"MultiHeadAttention", {kNoPacking, true, Attention}},
    {"GroupQueryAttention", {kNoPacking, true, Attention, nullptr, true}},
    {"Einsum", {kNoPacking, true, TwiceAll}},
    {"Softmax LogSoftmax Hardmax", {kNoPacking, true, AlongAxis}},
    {"BiasGelu FastGelu", {kNoPacking, true, OneOutput}},
    {"Where", {kNoPacking, false, TwoOutputs}},
    {"Max Min Sum Mean", {kNoPacking, false, OneOutputIfMany}},
    {"CumSum", {kNoPacking, false, TwoOutputs}},
    {"LRN", {kNoPacking, false, PaddedSquares}},
    {"NhwcMaxPool", {kNoPacking, false, PoolPointers}},
    {"QLinearAveragePool", {kNoPacking, false, PerElementOf<0, kFloatBytes>}},
    {"EmbedLayerNormalization", {kNoPacking, true, Nothing}},
    {"Resize Upsample", {kNoPacking, false, Antialiasing, ResamplingTables}},
    {"Expand", {kNoPacking, false, Nothing, ExpansionOffsets}},
    {"OneHot", {kNoPacking, false, Nothing, PerElementOf<0, kIndexBytes>}},
    {"RoiAlign", {kNoPacking, true, Nothing, BoxSamples}},
    {"AffineGrid", {kNoPacking, false, nullptr, GridCopies}},
    {"SVMClassifier", {kNoPacking, true, nullptr, SupportProducts}},
    {"Range Trilu GatherElements RotaryEmbedding GatherBlockQuantized DynamicQuantizeLinear "
     "RandomNormal RandomNormalLike RandomUniform RandomUniformLike TensorScatter GridSample",
     {kNoPacking, false, Nothing}},
    {"GatherND ScatterND ScatterElements Scatter",
     {kNoPacking, false, Nothing, PerElementOf<1, kIndexBytes>}},
    {"NonZero", {kNoPacking, false, nullptr, Coordinates}},
    {"TopK Multinomial", {kNoPacking, false, nullptr, PerElementOf<0, 2 * kIndexBytes>}},
    {"NonMaxSuppression", {kNoPacking, false, nullptr, PerElementOf<1, 64>}},
    // An entry of a map and a vector of positions for each element, and then their sorted copies.
    {"Unique", {kNoPacking, false, nullptr, PerElementOf<0, 192>}},
};
// clang-format on

constexpr KernelFacts kPlain = {kNoPacking, false, Nothing};
constexpr KernelFacts kReducing = {kNoPacking, false, OneOutput, ReductionOffsets};
constexpr KernelFacts kBlockedWindows = {kNoPacking, true, Nothing};
// These build a table from their scales.
constexpr KernelFacts kTabulating = {Packing::kNeeded, false, TwoOutputs};
constexpr KernelFacts kUnlisted = {Packing::kUnknown, true, nullptr, TwiceAll};

}  // namespace

int64_t Operand::Elements(size_t first_axis) const {
  int64_t count = type == ElementType::kUndefined ? 0 : 1;
  for (const int64_t dim : dims | std::views::drop(first_axis)) count = CheckedMul(count, dim);
  return count;
}

const KernelFacts& FactsOf(const Node& node) {
  static const auto by_type = [] {
    std::map<std::string_view, const KernelFacts*> index;
    for (const Row& row : kRows) {
      for (const auto name : std::views::split(row.op_types, ' '))
        index.emplace(std::string_view(name.begin(), name.end()), &row.facts);
    }
    return index;
  }();
  if (node.domain == kBlockedDomain) return node.op_type == "Conv" ? kBlockedWindows : kPlain;
  if (const auto found = by_type.find(node.op_type); found != by_type.end()) return *found->second;
  if (node.op_type.starts_with("QLinear")) return kTabulating;
  const Slicing family = FamilyOf(node);
  return family == Slicing::kNone ? kUnlisted : family == Slicing::kReduction ? kReducing : kPlain;
}

bool RoutesToExperts(const Node& node) {
  return node.domain == kMicrosoftDomain && FactsOf(node).scratch == Experts;
}

bool MayPutChannelsLast(const Model& model) {
  const Processor processor = ThisProcessor();
  if (processor.has_sme) return true;
  return processor.has_fp16 && std::ranges::any_of(model.values(), [](const Value& value) {
           return (value.dense != nullptr
                       ? HeaderOf(*value.dense).type
                       : ReadDeclared(value.declared).type) == ElementType::kFloat16;
         });
}

// With SME, KleidiAI's products and convolutions pack their operands on the heap, and keep some of
// that for each shape and each thread. Its other kernels take their scratch from the allocator.
std::optional<std::pair<std::string, std::string>> EntryForLimits() {
  if (!ThisProcessor().has_sme) return std::nullopt;
  return std::pair("mlas.disable_kleidiai", "1");
}

std::optional<int64_t> MostScratch(const KernelRun& run) {
  const auto scratch = FactsOf(run.node).scratch;
  // Kernels for float16 widen their operands, some of them inside a parallel loop.
  const bool widens = run.In(0).type == ElementType::kFloat16 && !run.node.Is("Cast") &&
                      scratch != Experts && scratch != Convolution;
  if (scratch == nullptr || run.outputs.empty() || widens) return std::nullopt;
  return scratch(run);
}

// MatMulNBits keeps its codes, and a scale and a sum for each block, and packs from a copy of the
// scales. It has two more numbers for each block with float16, and one more with 8 bits.
int64_t PackingBytes(const Node& node, ElementType input_type, int64_t weight_bytes) {
  const int64_t usual = weight_bytes + weight_bytes / 2;
  if (FactsOf(node).scratch != PackedProduct || weight_bytes == 0) return usual;
  const int64_t block = std::max<int64_t>(node.Int("block_size", 1), 1);
  const int64_t bits = node.Int("bits", 4);
  const int64_t numbers = 3 + (input_type == ElementType::kFloat16 ? 2 : 0) + (bits == 8 ? 1 : 0);
  return Times(node.Int("N", 0), (node.Int("K", 0) + block - 1) / block,
               Times(block, bits) / 8 + numbers * kFloatBytes);
}

int64_t MostHeap(const KernelRun& run) {
  const auto heap = FactsOf(run.node).heap;
  return heap != nullptr ? heap(run) : 0;
}

}  // namespace onnx_memopt::stock
