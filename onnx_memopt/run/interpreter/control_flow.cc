#include "onnx_memopt/run/interpreter/control_flow.h"

#include <algorithm>
#include <cstring>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/interrupt.h"
#include "onnx_memopt/base/text.h"

namespace onnx_memopt::runtime {
namespace {

int64_t Entry(std::span<const int64_t> list, size_t index) {
  return index < list.size() ? list[index] : 0;
}

// A tensor as `rows` runs of `length` pieces, where `length` is its size along one axis.
struct Strides {
  Strides(ElementType type, std::span<const int64_t> shape, size_t axis)
      : rows(ElementCount(shape.first(axis))),
        length(shape[axis]),
        piece(BytesOf(type, ElementCount(shape.subspan(axis + 1)))) {}

  int64_t At(int64_t row, int64_t position) const { return (row * length + position) * piece; }

  int64_t rows;
  int64_t length;
  int64_t piece;
};

class ControlFlow {
 public:
  ControlFlow(const Model& model, NodeId node, Frame& frame)
      : model_(model), frame_(frame), id_(node), node_(model[node]) {}

  void RunIf();
  void RunLoop();
  void RunScan();

 private:
  // One scan output: the slices of all iterations, end to end.
  struct Stack {
    ValueId slice;
    ValueId output;
    int64_t count = 0;
    ElementType type = ElementType::kUndefined;
    std::vector<int64_t> shape;  // Of a slice.
    ValueRef gathered;           // Unless the output has planned bytes.
  };

  const ValueRef& Read(ValueId value) { return frame_.Read(value, id_); }
  void Write(ValueId value, const ValueRef& from) { frame_.Write(value, from, id_); }
  template <typename T>
  T ReadScalar(ValueId value);
  template <typename T>
  void WriteScalar(ValueId value, ElementType type, T number);
  // All at once: no source is overwritten before it is read.
  void Assign(std::span<const ValueId> from, std::span<const ValueId> to);
  void ReleaseOutputs(ScopeId body, std::span<const ValueId> but);

  static std::vector<Stack> Stacks(std::span<const ValueId> slices,
                                   std::span<const ValueId> outputs);
  void Push(Stack& stack);
  void Finish(Stack& stack, int64_t axis, bool reversed);

  const Model& model_;
  Frame& frame_;
  NodeId id_;
  const Node& node_;
};

ValueRef NewBytes(int64_t count) { return ValueRef::Allocate(ElementType::kUint8, {&count, 1}); }

template <typename T>
T ControlFlow::ReadScalar(ValueId value) {
  const Bytes bytes = Read(value).bytes();
  if (bytes.size() != sizeof(T)) {
    Fail("{}: {} must be a single {}", model_.Describe(id_), Quoted(model_[value].name),
         sizeof(T) == 1 ? "bool" : "int64");
  }
  T number;
  std::memcpy(&number, bytes.data(), sizeof number);
  return number;
}

template <typename T>
void ControlFlow::WriteScalar(ValueId value, ElementType type, T number) {
  const std::optional<Dims> dims = frame_.Expected(value).dims;
  const ValueRef scalar =
      ValueRef::Allocate(type, std::vector<int64_t>(dims ? dims->size() : 0, 1));
  std::memcpy(scalar.bytes().data(), &number, sizeof number);
  Write(value, scalar);
}

void ControlFlow::Assign(std::span<const ValueId> from, std::span<const ValueId> to) {
  std::vector<ValueRef> sources(to.size());
  for (size_t i = 0; i < to.size(); ++i) {
    if (!to[i]) continue;
    const ValueRef& source = Read(from[i]);
    const auto covers = [&](ValueId earlier) {
      return earlier && Overlap(frame_.RoomOf(earlier).value_or(Bytes()), source.bytes());
    };
    const bool must_copy = frame_.RoomOf(from[i]) &&
                           (!frame_.RoomOf(to[i]) || std::ranges::any_of(to.first(i), covers));
    sources[i] = must_copy ? source.Clone() : source;
  }
  for (size_t i = 0; i < to.size(); ++i) {
    if (to[i]) Write(to[i], sources[i]);
  }
}

void ControlFlow::ReleaseOutputs(ScopeId body, std::span<const ValueId> but) {
  for (const ValueId output : model_[body].outputs) {
    if (model_[output].scope == body && std::ranges::count(but, output) == 0)
      frame_.ReleaseResult(output);
  }
}

void ControlFlow::RunIf() {
  const bool first_is_then = model_[node_.bodies[0]].attribute == "then_branch";
  const bool condition = ReadScalar<uint8_t>(node_.Input(0)) != 0;
  const ScopeId branch = node_.bodies[condition == first_is_then ? 0 : 1];
  frame_.RunBody(branch);
  Assign(model_[branch].outputs, node_.outputs);
  ReleaseOutputs(branch, {});
}

void ControlFlow::RunLoop() {
  const ScopeId body = node_.bodies[0];
  const std::span<const ValueId> inputs = model_[body].inputs;
  const std::span<const ValueId> outputs = model_[body].outputs;
  const std::span<const ValueId> carried = inputs.subspan(2);
  std::span<const ValueId> state = node_.inputs.subspan(2);
  std::vector<Stack> stacks =
      Stacks(outputs.subspan(1 + state.size()), node_.outputs.subspan(state.size()));
  const int64_t trips = node_.Input(0) ? ReadScalar<int64_t>(node_.Input(0)) : INT64_MAX;
  bool going = !node_.Input(1) || ReadScalar<uint8_t>(node_.Input(1)) != 0;
  for (int64_t trip = 0; going && trip < trips; ++trip) {
    Assign(state, carried);
    ReleaseOutputs(body, carried);
    WriteScalar(inputs[0], ElementType::kInt64, trip);
    WriteScalar(inputs[1], ElementType::kBool, true);
    CheckForInterrupt();
    frame_.RunBody(body);
    going = ReadScalar<uint8_t>(outputs[0]) != 0;
    for (Stack& stack : stacks) Push(stack);
    state = outputs.subspan(1, state.size());
  }
  Assign(state, node_.outputs.first(state.size()));
  ReleaseOutputs(body, {});
  for (Stack& stack : stacks) Finish(stack, 0, false);
}

void ControlFlow::RunScan() {
  const ScopeId body = node_.bodies[0];
  const std::span<const ValueId> inputs = model_[body].inputs;
  const std::span<const ValueId> outputs = model_[body].outputs;
  const size_t states = inputs.size() - node_.Int("num_scan_inputs", 0);
  std::span<const ValueId> state = node_.inputs.first(states);
  std::vector<Stack> stacks = Stacks(outputs.subspan(states), node_.outputs.subspan(states));

  struct Source {
    ValueRef whole;
    Strides strides;
    std::vector<int64_t> slice_shape;
  };
  std::vector<Source> sources;
  for (const ValueId input : node_.inputs.subspan(states)) {
    const ValueRef& whole = Read(input);
    std::vector<int64_t> shape = whole.shape();
    int64_t axis = Entry(node_.Ints("scan_input_axes"), sources.size());
    if (axis < 0) axis += std::ssize(shape);
    if (axis < 0 || axis >= std::ssize(shape) ||
        (!sources.empty() && shape[axis] != sources[0].strides.length)) {
      Fail("{}: {} cannot be scanned with the others", model_.Describe(id_),
           Quoted(model_[input].name));
    }
    const Strides strides(whole.type(), shape, axis);
    shape.erase(shape.begin() + axis);
    sources.push_back({whole, strides, std::move(shape)});
  }
  const int64_t trips = sources[0].strides.length;
  for (int64_t trip = 0; trip < trips; ++trip) {
    Assign(state, inputs.first(states));
    ReleaseOutputs(body, inputs.first(states));
    for (size_t i = 0; i < sources.size(); ++i) {
      const auto& [whole, strides, shape] = sources[i];
      const bool reversed = Entry(node_.Ints("scan_input_directions"), i) != 0;
      const ValueRef slice = ValueRef::Allocate(whole.type(), shape);
      const std::byte* const from = whole.bytes().data();
      std::byte* const to = slice.bytes().data();
      for (int64_t row = 0; row < strides.rows; ++row) {
        std::copy_n(from + strides.At(row, reversed ? trips - 1 - trip : trip), strides.piece,
                    to + row * strides.piece);
      }
      Write(inputs[states + i], slice);
    }
    CheckForInterrupt();
    frame_.RunBody(body);
    for (Stack& stack : stacks) Push(stack);
    state = outputs.first(states);
  }
  for (const ValueId input : node_.inputs.subspan(states)) Read(input);
  Assign(state, node_.outputs.first(states));
  ReleaseOutputs(body, {});
  for (size_t i = 0; i < stacks.size(); ++i) {
    Finish(stacks[i], Entry(node_.Ints("scan_output_axes"), i),
           Entry(node_.Ints("scan_output_directions"), i) != 0);
  }
}

std::vector<ControlFlow::Stack> ControlFlow::Stacks(std::span<const ValueId> slices,
                                                    std::span<const ValueId> outputs) {
  std::vector<Stack> stacks(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) stacks[i] = {slices[i], outputs[i]};
  return stacks;
}

void ControlFlow::Push(Stack& stack) {
  if (!stack.output) return;
  const ValueRef& slice = Read(stack.slice);
  if (stack.count == 0) std::tie(stack.type, stack.shape) = std::pair(slice.type(), slice.shape());
  if (slice.shape() != stack.shape) {
    Fail("{}: the scan output {} changes its shape between iterations", model_.Describe(id_),
         Quoted(model_[stack.slice].name));
  }
  const Bytes bytes = slice.bytes();
  const size_t filled = stack.count++ * bytes.size();
  const std::optional<Bytes> room = frame_.RoomOf(stack.output);
  if (room && filled + bytes.size() > room->size()) {
    Fail<CheckFailed>("{}: in iteration {}, {} outgrows the {} bytes that the plan gives it",
                      model_.Describe(id_), stack.count, Quoted(model_[stack.output].name),
                      room->size());
  }
  if (!room && (!stack.gathered || filled + bytes.size() > stack.gathered.bytes().size())) {
    const ValueRef larger = NewBytes(static_cast<int64_t>(filled + filled / 2 + bytes.size()));
    if (filled > 0) std::copy_n(stack.gathered.bytes().begin(), filled, larger.bytes().begin());
    stack.gathered = larger;
  }
  std::ranges::copy(bytes, (room ? *room : stack.gathered.bytes()).subspan(filled).begin());
}

void ControlFlow::Finish(Stack& stack, int64_t axis, bool reversed) {
  if (!stack.output) return;
  std::vector<int64_t>& shape = stack.shape;
  if (stack.count == 0) {
    const ValueShape slice = frame_.Expected(stack.slice);
    stack.type = slice.type;
    for (const Expr& dim : slice.dims.value_or(Dims()))
      shape.push_back(dim.IsNumber() ? dim.Number() : 0);
  }
  if (axis < 0) axis += std::ssize(shape) + 1;
  if (axis < 0 || axis > std::ssize(shape)) {
    Fail("{}: one of its scan_output_axes is out of range", model_.Describe(id_));
  }
  shape.insert(shape.begin() + axis, stack.count);
  if (stack.count == 0 && frame_.RoomOf(stack.output)) {
    const auto planned = ExactShape(frame_.Expected(stack.output));
    if (planned && ElementCount(*planned) == 0) shape = *planned;
  }
  const Bytes bytes = frame_.Place(stack.output, stack.type, shape);
  if (!stack.gathered && (axis != 0 || reversed)) {
    stack.gathered = NewBytes(std::ssize(bytes));
    std::ranges::copy(bytes, stack.gathered.bytes().begin());
  }
  if (!bytes.empty() && stack.gathered) {
    const Bytes slices = stack.gathered.bytes();
    const Strides strides(stack.type, shape, axis);
    for (int64_t trip = 0; trip < stack.count; ++trip) {
      for (int64_t row = 0; row < strides.rows; ++row) {
        std::copy_n(&slices[(trip * strides.rows + row) * strides.piece], strides.piece,
                    &bytes[strides.At(row, reversed ? stack.count - 1 - trip : trip)]);
      }
    }
  }
  stack.gathered = {};
  frame_.Filled(stack.output, id_);
}

}  // namespace

bool IsSteppedInto(const Model& model, const Node& node,
                   const std::function<ElementType(ValueId)>& type_of) {
  if (node.Is("If")) {
    return node.Input(0) && node.bodies.size() == 2 &&
           std::ranges::all_of(node.bodies, [&](ScopeId body) {
             return model[body].outputs.size() == node.outputs.size();
           });
  }
  const bool is_loop = node.Is("Loop");
  if (node.bodies.size() != 1 || !(is_loop || (node.Is("Scan") && node.opset >= 9))) return false;
  const Scope& body = model[node.bodies[0]];
  const int64_t states = std::ssize(node.inputs) - (is_loop ? 2 : node.Int("num_scan_inputs", 0));
  if (states < 0 || states > std::ssize(node.outputs) ||
      (!is_loop && states >= std::ssize(node.inputs)) || body.inputs.size() != node.inputs.size() ||
      body.outputs.size() != node.outputs.size() + (is_loop ? 1 : 0) ||
      std::ranges::count(node.inputs.subspan(is_loop ? 2 : 0), ValueId()) > 0) {
    return false;
  }
  // Slices are cut and stacked as whole bytes.
  const auto has_whole_bytes = [&](ValueId value) { return BitsOf(type_of(value)) >= 8; };
  return std::ranges::all_of(std::span(body.outputs).last(node.outputs.size() - states),
                             has_whole_bytes) &&
         (is_loop || std::ranges::all_of(std::span(body.inputs).subspan(states), has_whole_bytes));
}

void RunControlFlow(const Model& model, NodeId node, Frame& frame) {
  ControlFlow flow(model, node, frame);
  if (model[node].Is("If")) return flow.RunIf();
  model[node].Is("Loop") ? flow.RunLoop() : flow.RunScan();
}

}  // namespace onnx_memopt::runtime
