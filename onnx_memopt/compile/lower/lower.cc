#include "onnx_memopt/compile/lower/lower.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/compile/lower/functions.h"
#include "onnx_memopt/compile/lower/needed_nodes.h"
#include "onnx_memopt/compile/lower/quantized_form.h"
#include "onnx_memopt/compile/lower/rules.h"
#include "onnx_memopt/compile/lower/state.h"
#include "onnx_memopt/model/io/uses.h"
#include "onnx_memopt/model/ops/operator.h"

namespace onnx_memopt::compile {
namespace {

constexpr int kMaxIndexSteps = 4;

// The model's outputs but for the state's. ZipMap only puts labels on scores, so those stand for
// it.
std::vector<ValueId> PlainOutputs(const Model& model, std::span<const StreamState> states) {
  std::vector<ValueId> outputs;
  for (const ValueId output :
       std::span(model[kMainScope].outputs).first(model.inference_outputs())) {
    const NodeId producer = model[output].producer;
    if (producer && model[producer].op_type == "ZipMap" && Recognize(model[producer]) != nullptr) {
      outputs.push_back(model[producer].Input(0));
    } else if (std::ranges::none_of(states,
                                    [&](const auto& state) { return state.pair.next == output; })) {
      outputs.push_back(output);
    }
  }
  // Firmware reads no state, so a model that gives nothing else shows it as well.
  for (size_t i = 0, count = outputs.empty() ? states.size() : 0; i < count; ++i)
    outputs.push_back(states[i].pair.next);
  return outputs;
}

std::vector<ValueId> WithNextStates(std::vector<ValueId> outputs,
                                    std::span<const StreamState> states) {
  for (const StreamState& state : states) outputs.push_back(state.pair.next);
  return outputs;
}

// An input may be joined, padded or flipped in sign before anything dequantizes it, and an output
// after it was quantized. Layers that only pick among codes hand on what those mean, both ways.
void SpreadMeanings(Network& network) {
  const auto spread = [&](const Layer& layer) {
    const auto* const function = std::get_if<Function>(&layer.operation);
    if (function != nullptr && function->name != Identity().name) return;
    std::optional<Quantization>& made = network.tensors[layer.output.tensor].meaning;
    for (const Operand& input : layer.inputs) {
      std::optional<Quantization>& given = network.tensors[input.tensor].meaning;
      if (!IsCode(network[input].type) || !IsCode(network[layer.output].type) ||
          input.quantization != layer.output.quantization || input.quantization.scale != 1)
        continue;
      if (!made) made = given;
      if (!given) given = made;
    }
  };
  std::ranges::for_each(network.layers, spread);
  std::ranges::for_each(network.layers | std::views::reverse, spread);
  std::ranges::for_each(network.layers, spread);
}

class ModelLowering {
 public:
  ModelLowering(const Model& model, const Shapes& shapes, bool int8_io,
                std::span<const StatePair> state)
      : model_(model),
        shapes_(shapes),
        int8_io_(int8_io),
        states_(StreamStateOf(model, state)),
        outputs_(PlainOutputs(model, states_)),
        constants_(model, shapes),
        needed_(model, shapes, constants_, WithNextStates(outputs_, states_)),
        values_(model.values().size()) {}

  Network Lower() && {
    for (const StreamState& state : states_)
      Attempt("the state " + Quoted(model_[state.pair.current].name),
              [&] { AddState(state.pair); });
    for (const ValueId input :
         model_[kMainScope].inputs | std::views::take(model_.inference_inputs())) {
      if (model_[input].origin == Origin::kInput && !values_[input])
        Attempt("the input " + Quoted(model_[input].name), [&] { AddInput(input); });
    }
    for (const NodeId node : needed_.nodes()) {
      builder_.StartNode(node);
      Attempt(model_.Describe(node), [&] { LowerNode(model_[node]); });
    }
    builder_.StartNode({});
    for (const ValueId output : outputs_)
      Attempt("the output " + Quoted(model_[output].name), [&] { AddOutput(output); });
    if (!refusals_.empty()) Fail("these parts cannot be compiled:{}", refusals_);
    SpreadMeanings(network_);
    FinishStates();
    if (network_.layers.empty())
      Fail("it computes nothing: its outputs are the bytes of its inputs");
    return std::move(network_);
  }

 private:
  // What follows from a refused node, and has nothing wrong of its own to report.
  struct Unjudged {};

  void Attempt(const std::string& subject, const auto& work) {
    try {
      work();
    } catch (const Unjudged&) {
      return;
    } catch (const Error& error) {
      refusals_ += Format("\n  {}: {}", subject, error.what());
    }
  }

  void RequireSupportedType(ValueId value) const {
    const ElementType type = shapes_[value].type;
    if (type != ElementType::kFloat && !IsCode(type) && !IsWideInteger(type))
      Fail("{} is of type {}, and not float, bool or an integer", Quoted(model_[value].name),
           NameOf(type));
  }

  void RequirePortType(ValueId value) const {
    RequireSupportedType(value);
    if (shapes_[value].type == ElementType::kUint16 && !int8_io_)
      Fail("it is of type uint16; with {} int8 it becomes int16, 32768 lower", Option("--io"));
  }

  Lowered NewTensorFor(ValueId value) {
    const ElementType type = shapes_[value].type;
    Lowered lowered = builder_.AddTensor(IsCode(type) ? PlainIntegers(type).type() : type,
                                         ExactShape(model_, shapes_, value));
    lowered.quantization = PlainIntegers(type);
    return lowered;
  }

  void AddInput(ValueId input) {
    RequirePortType(input);
    Lowered value = NewTensorFor(input);
    network_.inputs.push_back({input, value.tensor, value.view.shape});
    value.exclusive = int8_io_;
    if (shapes_[input].type == ElementType::kUint8 && !int8_io_) {
      network_.tensors[value.tensor].type = ElementType::kUint8;
      value = builder_.FlipSign(value);
    }
    Define(input, std::move(value));
  }

  void AddOutput(ValueId output) {
    if (!constants_.Has(needed_.Original(output)) && !values_[needed_.Original(output)]) return;
    RequirePortType(output);
    Lowered value = AnyValueOf(output);
    const ElementType type = shapes_[output].type;
    if (IsWideInteger(type) && IsWideInteger(builder_[value].type))
      Fail("it passes on integers of an input, which may be too large for a float");
    value = builder_.Arranged(value, NaturalOrder(value.rank()));
    if (!builder_[value].IsInArena()) value = builder_.Copy(value);
    if (IsWideInteger(type)) {
      value = builder_.Widened(value, type);
    } else if (type == ElementType::kFloat && !builder_[value].IsFloat()) {
      // Two outputs may read one tensor's codes in different ways.
      if (!int8_io_ || builder_[value].meaning != value.quantization) {
        const Quantization quantization = value.quantization;
        const bool keeps_codes = int8_io_ && IsCode(builder_[value].type);
        value = builder_.Apply(Identity(), value);
        if (keeps_codes) value = builder_.Quantize(value, quantization, quantization.type());
      }
    } else if (type == ElementType::kUint8 && !int8_io_) {
      value = builder_.FlipSign(value);
    }
    network_.outputs.push_back({output, value.tensor, value.view.shape});
  }

  // A float state that the model only quantizes is kept as those codes.
  void AddState(const StatePair& pair) {
    RequireSupportedType(pair.current);
    const ElementType type = shapes_[pair.current].type;
    if (IsWideInteger(type)) Fail("it is of type {}", NameOf(type));
    Lowered value = NewTensorFor(pair.current);
    network_.tensors[value.tensor].in_state = true;
    network_.states.push_back(
        {{pair.current, value.tensor, value.view.shape}, {pair.next, {}, value.view.shape}});
    Define(pair.current, value);
  }

  void FinishStates() {
    std::vector<Lowered> next;
    for (size_t i = 0; i < states_.size(); ++i) {
      State& state = network_.states[i];
      const ElementType type = shapes_[state.current.value].type;
      if (shapes_[state.next.value].type != type ||
          ExactShape(model_, shapes_, state.next.value) != state.current.shape)
        Fail("the state {} and its output differ in type or shape",
             Quoted(model_[state.current.value].name));
      const Tensor current = network_.tensors[state.current.tensor];
      const Quantization held =
          IsCode(type) ? PlainIntegers(type) : current.meaning.value_or(Quantization());
      Lowered value = AnyValueOf(state.next.value);
      if (!current.IsFloat()) {
        value = builder_.Quantize(value, held, current.type);
        value.quantization = held;
        if (value.pad) value.pad->fill = held.RealOf(value.pad->fill);
      } else if (!builder_[value].IsFloat()) {
        value = builder_.Apply(Identity(), value);
      }
      next.push_back(value);

      const std::vector<double>& initial = states_[i].initial;
      if (initial.size() > 1 && std::ssize(initial) != current.elements)
        Fail("the state {} has other first values than elements",
             Quoted(model_[state.current.value].name));
      for (const float number : initial)
        state.initial.push_back(current.IsFloat() ? number : held.CodeOf(number));
      if (initial.empty())
        state.initial = {current.IsFloat() ? 0.0F : current.meaning.value_or(held).zero_point};
    }
    WriteStates(builder_, std::move(next));
  }

  void Define(ValueId id, Lowered value) {
    value.exclusive = value.exclusive && needed_.Reads(id) == 1;
    const int32_t producer = builder_[value].producer;
    if (producer >= 0 && !value.pad && needed_.InMainGraph(id)) {
      Layer& layer = network_.layers[producer];
      if (!layer.witness && layer.output.tensor == value.tensor)
        layer.witness = {needed_.InMainGraph(id), value.view, value.quantization};
    }
    values_[id] = std::move(value);
  }

  // After a refused node, its outputs are made up, so that later nodes can still be judged.
  Lowered ValueOf(ValueId id) {
    std::optional<Lowered>& value = values_[needed_.Original(id)];
    if (value) return *value;
    const ElementType type = shapes_[id].type;
    if (!shapes_[id].dims || !shapes_[id].IsExact() || shapes_[id].bytes == 0 ||
        (type != ElementType::kFloat && !IsCode(type)))
      throw Unjudged();
    return NewTensorFor(id);
  }

  Lowered AnyValueOf(ValueId id) {
    id = needed_.Original(id);
    return constants_.Has(id) ? ConstantTensor(builder_, constants_.Of(id)) : ValueOf(id);
  }

  Call::Argument ArgumentFor(ValueId input) {
    if (!input) return {};
    if (constants_.Has(needed_.Original(input))) return needed_.Original(input);
    return ValueOf(input);
  }

  Call::Argument DequantizedAt(const Node& node, size_t slot, int64_t channel_axis) {
    const ValueId codes = node.Input(slot);
    if (!codes || !node.Input(slot + 1)) Fail("its input {} or its scale is missing", slot);
    if (constants_.Has(codes))
      return constants_.Dequantized(codes, node.Input(slot + 1), node.Input(slot + 2),
                                    channel_axis);
    const ElementType type = shapes_[codes].type;
    return builder_.Dequantize(
        ValueOf(codes), constants_.QuantizationOf(node.Input(slot + 1), node.Input(slot + 2), type),
        type);
  }

  Lowered QuantizedAt(const Node& node, size_t scale_slot, const Lowered& value) {
    const ElementType type = shapes_[node.outputs[0]].type;
    return builder_.Quantize(
        value, constants_.QuantizationOf(node.Input(scale_slot), node.Input(scale_slot + 1), type),
        type);
  }

  // Whether the node only helps to work out the indices of Gathers, as an embedding's do when they
  // wrap negative ones. An index that a float cannot hold lies outside every tensor anyway.
  bool OnlyFindsIndices(const Node& node, int depth = 0) const {
    static const std::set<std::string_view> exact = {"Add",     "Sub",   "Mul",  "Less",
                                                     "Greater", "Where", "Cast", "Reshape"};
    const ValueId output = node.Output(0);
    if (!output || depth > kMaxIndexSteps || !node.domain.empty() ||
        !exact.contains(node.op_type) || uses_.IsOutput(output) ||
        !(IsWideInteger(shapes_[output].type) || shapes_[output].type == ElementType::kBool))
      return false;
    return std::ranges::all_of(uses_.Readers(output), [&](NodeId reader) {
      return model_[reader].Is("Gather") ? model_[reader].Input(0) != output
                                         : OnlyFindsIndices(model_[reader], depth + 1);
    });
  }

  // Floats hold the integers up to 2^24, and do not wrap around as ONNX's integers do.
  void RequireExactness(const Call& call, const Rule& rule) const {
    const ElementType type = shapes_[call.node.Output(0)].type;
    if (rule.integers == Rule::Integers::kNone && type != ElementType::kFloat &&
        type != ElementType::kBool)
      Fail("it computes on integers without a scale");
    for (size_t slot = 0; slot < call.arguments.size(); ++slot) {
      const auto* const value = std::get_if<Lowered>(&call.arguments[slot]);
      if (value != nullptr && IsWideInteger(builder_[*value].type) &&
          rule.integers != Rule::Integers::kAll &&
          shapes_[call.node.inputs[slot]].type != ElementType::kFloat)
        Fail("an input of type int32 or int64 can only be cast, or be the indices of a Gather");
    }
  }

  void LowerNode(const Node& node) {
    const std::optional<QuantizedForm> form = QuantizedFormOf(node);
    Call call{builder_, constants_, node, form ? form->op_type : node.op_type};
    const bool converts =
        (node.op_type == "QuantizeLinear" || node.op_type == "DequantizeLinear") &&
        (node.domain.empty() || node.domain == kMicrosoftDomain);
    const std::optional<Rule> rule = FindRule(node, call.op_type, form.has_value());
    if (node.Is("If")) Fail("its condition depends on the data");
    if (!rule && !converts) Fail("there is no kernel for this operator");
    if (Recognize(node) == nullptr) Fail("its opset version or one of its attributes is unknown");
    if (IsRandom(node, AliasingOf(node), shapes_)) Fail("it is random");

    if (form) {
      for (const size_t slot : form->operands)
        call.arguments.push_back(DequantizedAt(node, slot, form->ChannelAxis(node)));
      if (node.Input(form->bias)) call.arguments.push_back(ArgumentFor(node.Input(form->bias)));
    } else {
      for (const ValueId input : node.inputs) call.arguments.push_back(ArgumentFor(input));
    }
    for (const ValueId output : node.outputs) {
      const bool is_read = output && needed_.Reads(output) > 0;
      if (is_read && !call.is_read.empty() && !(rule && rule->has_several_outputs))
        Fail("only its first output can be computed");
      if (!output && node.Is("Split")) Fail("it leaves out an output");
      if (is_read) RequireSupportedType(output);
      call.is_read.push_back(is_read);
      call.output_shapes.push_back(is_read || node.Is("Split") ? ExactShape(model_, shapes_, output)
                                                               : Shape());
      if (Product(call.output_shapes.back()) == 0) Fail("it has a tensor without elements");
    }
    if (converts) return Define(node.outputs[0], Converted(node, call));
    if (!form && node.Output(0) && !OnlyFindsIndices(node)) RequireExactness(call, *rule);

    Outputs results = rule->lower(call);
    for (size_t slot = 0; slot < node.outputs.size(); ++slot) {
      if (!call.IsRead(slot)) continue;
      Lowered& result = results.at(slot);
      if (result.shape() != call.output_shapes[slot]) Fail("its output has an unexpected shape");
      const ElementType type = shapes_[node.outputs[slot]].type;
      if (form && node.Input(form->output_scale)) {
        result = QuantizedAt(node, form->output_scale, result);
      } else if (IsCode(type) && builder_[result].IsFloat()) {
        result = builder_.Quantize(result, PlainIntegers(type), type);
        network_.tensors[result.tensor].meaning.reset();
      }
      Define(node.outputs[slot], std::move(result));
    }
  }

  Lowered Converted(const Node& node, const Call& call) {
    if (node.Int("block_size", 0) != 0) Fail("it quantizes in blocks");
    if (call.IsConstant(0)) Fail("its scale and zero point must be constants");
    return node.op_type == "QuantizeLinear" ? QuantizedAt(node, 1, call.Value(0))
                                            : std::get<Lowered>(DequantizedAt(node, 0, 0));
  }

  const Model& model_;
  const Shapes& shapes_;
  bool int8_io_;
  std::vector<StreamState> states_;
  std::vector<ValueId> outputs_;
  Constants constants_;
  NeededNodes needed_;
  Uses uses_{model_};
  Network network_;
  NetworkBuilder builder_{network_};
  IdVector<ValueId, std::optional<Lowered>> values_;
  std::string refusals_;
};

}  // namespace

Network LowerModel(const Model& model, const Shapes& shapes, bool int8_io,
                   std::span<const StatePair> state) try {
  return ModelLowering(model, shapes, int8_io, state).Lower();
} catch (const Error& error) {
  Fail("{}: {}", model.name(), error);
}

}  // namespace onnx_memopt::compile
