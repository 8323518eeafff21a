#include "onnx_memopt/compile/check/layer_check.h"

#include <algorithm>
#include <cstring>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/compile/check/check_inputs.h"
#include "onnx_memopt/compile/check/reference_model.h"
#include "onnx_memopt/compile/lower/builder.h"
#include "onnx_memopt/model/io/stream_state.h"
#include "onnx_memopt/model/ops/infer_shapes.h"
#include "onnx_memopt/run/check/plain_session.h"

namespace onnx_memopt::compile {
namespace {

constexpr double kFloatTolerance = 1e-3;

struct Difference {
  double steps = 0;     // Among 8-bit elements.
  double relative = 0;  // Among all others, as a share of the tensor's largest value.

  bool IsTolerable() const { return steps <= 1 && relative <= kFloatTolerance; }
  void Include(const Difference& other) {
    *this = {std::max(steps, other.steps), std::max(relative, other.relative)};
  }
  std::string Text() const {
    const std::string floats = Format("{:.1e} of the largest value", relative);
    if (relative == 0) return Counted(static_cast<size_t>(steps), "step");
    return steps == 0 ? floats : Counted(static_cast<size_t>(steps), "step") + " and " + floats;
  }
};

// What a tensor should hold, as codes or as floats.
class Expected {
 public:
  Expected(const Tensor& tensor, const Witness& witness, const runtime::Array& reference)
      : type_(tensor.type),
        is_exact_(reference.type == ElementType::kBool || IsWideInteger(reference.type)),
        numbers_(tensor.elements) {
    const std::vector<double> reals = runtime::Numbers(reference);
    const std::vector<int64_t> positions = witness.view.Positions();
    for (size_t i = 0; i < positions.size(); ++i) {
      const auto real = static_cast<float>(reals.at(i));
      const float number =
          IsCode(type_) && type_ != ElementType::kUint8 ? witness.quantization.CodeOf(real) : real;
      numbers_[positions[i]] = number;
      if (std::isfinite(real))
        largest_ = std::max(largest_, type_ == ElementType::kInt16 ? INT16_MAX : std::abs(real));
    }
  }

  float largest() const { return largest_; }
  // A sum of terms up to this size may cancel, and leave only their rounding errors.
  void AllowForTerms(float size) { largest_ = std::max(largest_, 1e-3F * size); }

  // Takes the elements from `first` on, and leaves the expected ones in their place.
  Difference Compare(int64_t first, int64_t count, std::byte* bytes) const {
    const int64_t width = BitsOf(type_) / 8;
    const std::vector<double> found = runtime::Numbers(
        {type_, {count}, std::string(reinterpret_cast<const char*>(bytes), count * width)});
    Difference worst;
    for (int64_t i = 0; i < count; ++i) {
      const std::optional<float>& wanted = numbers_[first + i];
      if (!wanted || found[i] == *wanted || (std::isnan(found[i]) && std::isnan(*wanted))) continue;
      const double error = std::abs(found[i] - *wanted);
      // A truth value, an index or a label is either right or wrong.
      worst.Include(is_exact_    ? Difference{.relative = 1}
                    : width == 1 ? Difference{.steps = error}
                                 : Difference{.relative = std::fmin(error / largest_, INFINITY)});
      std::string element;
      runtime::AppendNumber(type_, *wanted, element);
      std::memcpy(bytes + i * width, element.data(), width);
    }
    return worst;
  }

 private:
  ElementType type_;
  bool is_exact_;
  std::vector<std::optional<float>> numbers_;
  float largest_ = 1e-3F;  // Sums that cancel leave only rounding errors.
};

class LayerChecker {
 public:
  LayerChecker(const Model& model, const Shapes& shapes, const Program& program,
               const CFiles& files)
      : model_(model),
        shapes_(shapes),
        program_(program),
        network_(program.network),
        build_(files, !network_.states.empty()),
        arena_(program.arena_bytes),
        differences_(network_.layers.size()) {
    for (const Stage& stage : program.stages)
      turns_.insert(turns_.end(), stage.turns.begin(), stage.turns.end());
  }

  std::string Check() && {
    std::vector<std::string> names;
    for (const Layer& layer : network_.layers) {
      if (layer.witness && model_[layer.witness->value].producer)
        names.emplace_back(model_[layer.witness->value].name);
    }
    for (const Port& output : network_.outputs) names.emplace_back(model_[output.value].name);
    for (const State& state : network_.states) names.emplace_back(model_[state.next.value].name);
    const Model reference = WithProductsInFloat(model_, shapes_);
    const Shapes reference_shapes = InferShapes(reference, shapes_.assumptions);
    runtime::PlainSession session(reference, reference_shapes, names);
    std::vector<std::byte> guided_state(program_.state_bytes, std::byte{0xA5});
    build_.Reset(guided_state.data());
    std::vector<std::byte> own_state = guided_state;
    Difference guided;
    Difference unguided;
    const std::vector<runtime::Feeds> inputs = CheckInputs(model_, shapes_, network_);
    for (runtime::Feeds feeds : inputs) {
      for (const State& state : network_.states)
        feeds[NameOf(state.current)] =
            references_.empty() ? FirstValueOf(state) : references_.at(NameOf(state.next));
      const std::vector<runtime::Datum> results = session.Run(feeds);
      references_ = std::move(feeds);
      for (size_t i = 0; i < names.size(); ++i) references_[names[i]] = results[i][0];
      guided.Include(Run(guided_state, /*replaces_rows=*/true));
      unguided.Include(Run(own_state, /*replaces_rows=*/false));
    }

    std::string faults;
    if (!guided.IsTolerable()) faults = "\n  the outputs or the state: " + guided.Text();
    for (size_t layer = 0; layer < differences_.size(); ++layer) {
      guided.Include(differences_[layer]);
      if (differences_[layer].IsTolerable()) continue;
      const ValueId value = network_.layers[layer].witness->value;
      faults += Format("\n  layer {}, which gives {}: {}", layer, Quoted(model_[value].name),
                       differences_[layer].Text());
    }
    if (!faults.empty())
      Fail<CheckFailed>("the compiled model differs from ONNX Runtime:{}", faults);
    return Format(
        "ok: on {} inputs, each layer is within {} of ONNX Runtime's.\n"
        "Run from end to end, the outputs are within {}.\n",
        inputs.size(), guided.Text(), unguided.Text());
  }

 private:
  Expected ExpectedOf(TensorId tensor, const Witness& witness) const {
    return {network_.tensors[tensor], witness,
            references_.at(std::string(model_[witness.value].name))};
  }

  std::string NameOf(const Port& port) const { return std::string(model_[port.value].name); }

  // What the model declares, or else the real number 0.
  runtime::Array FirstValueOf(const State& state) const {
    const ElementType type = shapes_[state.current.value].type;
    const std::optional<Quantization>& meaning = network_.tensors[state.current.tensor].meaning;
    std::vector<double> numbers = {
        IsCode(type) && meaning ? PlainIntegers(type).RealOf(meaning->zero_point) : 0};
    for (const StateVariable& variable : DeclaredState(model_)) {
      if (variable.input == NameOf(state.current) && !variable.initial.empty())
        numbers = variable.initial;
    }
    runtime::Array array{type, state.current.shape};
    for (int64_t i = 0; i < Product(array.shape); ++i)
      runtime::AppendNumber(type, numbers[i % numbers.size()], array.bytes);
    return array;
  }

  std::byte* StartOf(TensorId tensor, std::span<std::byte> state) {
    return (network_.tensors[tensor].in_state ? state.data() : arena_.data()) +
           program_.offsets[tensor];
  }

  Difference ComparePort(const Port& port, std::span<std::byte> state) {
    const Tensor& tensor = network_.tensors[port.tensor];
    // A state's codes mean what they did when it was read.
    const std::optional<Quantization>& meaning =
        network_.tensors[tensor.replaces ? tensor.replaces : port.tensor].meaning;
    const ElementType type = shapes_[port.value].type;
    const Quantization quantization =
        type == ElementType::kFloat && meaning ? *meaning : PlainIntegers(type);
    return ExpectedOf(port.tensor, {port.value, View::Dense(port.shape), quantization})
        .Compare(0, tensor.elements, StartOf(port.tensor, state));
  }

  void CompareRow(int32_t index, int32_t step, const Expected& expected,
                  std::span<std::byte> state) {
    const Turn& turn = turns_[index];
    if (turn.accumulates && step + 1 < turn.steps) return;
    const Layer& layer = network_.layers[index];
    const int64_t row = turn.accumulates ? 0 : step;
    const int64_t count = layer.output.image.columns * layer.output.image.channels;
    const int64_t bytes = network_.RowBytes(layer.output);
    std::byte* const start = StartOf(layer.output.tensor, state) + row % turn.ring * bytes;
    differences_[index].Include(expected.Compare(row * count, count, start));
    // A recurrent layer reads the row again at its next step, from its hidden state.
    if (!layer.carried.empty() && HasSameCodes(network_, layer, layer.carried[0]))
      std::memcpy(StartOf(layer.carried[0].tensor, state), start, bytes);
  }

  // Returns how far the outputs are off.
  Difference Run(std::span<std::byte> state, bool replaces_rows) {
    std::vector<std::optional<Expected>> expected(network_.layers.size());
    for (size_t i = 0; replaces_rows && i < expected.size(); ++i) {
      const Layer& layer = network_.layers[i];
      if (layer.witness) expected[i] = ExpectedOf(layer.output.tensor, *layer.witness);
      const int32_t source = network_[layer.inputs[0]].producer;
      if (expected[i] && std::holds_alternative<Pool>(layer.operation) && source >= 0 &&
          expected[source] && network_[layer.inputs[0]].IsFloat())
        expected[i]->AllowForTerms(expected[source]->largest());
    }
    std::ranges::fill(arena_, std::byte{0xA5});
    for (const Port& input : network_.inputs) ComparePort(input, state);
    build_.Run(arena_.data(), state.data(), [&](int32_t layer, int32_t step) {
      if (expected[layer]) CompareRow(layer, step, *expected[layer], state);
    });
    Difference worst;
    for (const Port& output : network_.outputs) worst.Include(ComparePort(output, state));
    for (const State& one : network_.states) {
      if (replaces_rows) worst.Include(ComparePort(one.next, state));
    }
    return worst;
  }

  const Model& model_;
  const Shapes& shapes_;
  const Program& program_;
  const Network& network_;
  HostBuild build_;
  std::vector<Turn> turns_;
  std::vector<std::byte> arena_;
  runtime::Feeds references_;  // The inputs, and what ONNX Runtime made of them.
  std::vector<Difference> differences_;
};

}  // namespace

std::string CheckLayers(const Model& model, const Shapes& shapes, const Program& program,
                        const CFiles& files) {
  return LayerChecker(model, shapes, program, files).Check();
}

}  // namespace onnx_memopt::compile
