#include <algorithm>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/interrupt.h"
#include "onnx_memopt/compile/stages/planning.h"

namespace onnx_memopt::compile {
namespace {

class ProgramReplay {
 public:
  explicit ProgramReplay(const Program& program)
      : program_(program),
        network_(program.network),
        owners_(program.arena_bytes, kNobody),
        state_owners_(program.state_bytes, kNobody) {}

  void Play() && {
    for (const Port& input : network_.inputs) WriteWhole(input.tensor);
    for (const State& state : network_.states) WriteWhole(state.current.tensor);
    for (const Stage& stage : program_.stages) {
      CheckForInterrupt();
      for (int64_t tick = 0; tick < stage.ticks; ++tick) {
        for (layer_ = stage.first; layer_ <= stage.last(); ++layer_) {
          const Turn& turn = stage.turns[layer_ - stage.first];
          const int64_t waited = tick - turn.start;
          if (waited >= 0 && waited % turn.period == 0 && waited / turn.period < turn.steps)
            PlayStep(stage, turn, waited / turn.period);
        }
      }
    }
    for (const Port& output : network_.outputs) ExpectWhole(output.tensor);
    for (const State& state : network_.states) {
      ExpectWhole(state.next.tensor);
      if (Whole(state.next.tensor).data() != Whole(state.current.tensor).data())
        Fail<CheckFailed>("the next run would look for a state in another place");
    }
  }

 private:
  // A tensor, and how many times its ring has wrapped. Scratch has the negative numbers.
  struct Owner {
    int32_t tensor = 0;
    int32_t lap = 0;
    bool operator==(const Owner&) const = default;
  };
  static constexpr Owner kNobody = {-1, -1};

  std::span<Owner> Bytes(int64_t offset, int64_t count, bool in_state = false) {
    std::vector<Owner>& owners = in_state ? state_owners_ : owners_;
    if (count == 0) return {};
    if (offset < 0 || offset + count > std::ssize(owners))
      Fail<CheckFailed>("layer {} reaches outside the arena or the state", layer_);
    return std::span(owners).subspan(offset, count);
  }

  std::span<Owner> Whole(TensorId id) {
    return Bytes(program_.offsets[id], network_.tensors[id].bytes(), network_.tensors[id].in_state);
  }

  void WriteWhole(TensorId tensor) { std::ranges::fill(Whole(tensor), Owner{tensor.index()}); }

  void Expect(std::span<const Owner> bytes, Owner owner) const {
    if (std::ranges::count(bytes, owner) != std::ssize(bytes))
      Fail<CheckFailed>("layer {} would read bytes that are overwritten or not yet written",
                        layer_);
  }

  void ExpectWhole(TensorId tensor) {
    if (network_.tensors[tensor].constant.empty()) Expect(Whole(tensor), {tensor.index()});
  }

  std::pair<std::span<Owner>, Owner> Pixel(const Operand& operand, int64_t ring, int64_t row,
                                           int64_t column) {
    const int64_t offset = program_.offsets[operand.tensor] +
                           row % ring * network_.RowBytes(operand) +
                           column * network_.PixelBytes(operand);
    return {Bytes(offset, network_.PixelBytes(operand), network_[operand].in_state),
            {operand.tensor.index(), static_cast<int32_t>(row / ring)}};
  }

  void ExpectWindow(const Reading& reading, int64_t row, int64_t column) {
    const auto for_each_tap = [](const WindowAxis& axis, int64_t position, int64_t size,
                                 const auto& use) {
      const int64_t end = std::min(size, axis.Origin(position) + axis.reach());
      for (int64_t tap = axis.Origin(position); tap < end; tap += axis.dilation) {
        if (tap >= 0) use(tap);
      }
    };
    for_each_tap(reading.down, row, reading.operand.image.rows, [&](int64_t y) {
      for_each_tap(reading.across, column, reading.operand.image.columns, [&](int64_t x) {
        const auto [bytes, owner] = Pixel(reading.operand, reading.ring, y, x);
        Expect(bytes, owner);
      });
    });
  }

  // A kernel may write any of a pixel before it has read all of that pixel's window.
  void PlayStep(const Stage& stage, const Turn& turn, int64_t step) {
    const Layer& layer = network_.layers[layer_];
    const bool is_last = step + 1 == turn.steps;
    const std::span<Owner> scratch =
        Bytes(turn.scratch_offset, program_.EntryOf(layer_, turn).scratch_bytes);
    const Owner scratch_owner{-1, static_cast<int32_t>(layer_)};
    if (!turn.accumulates || step == 0) std::ranges::fill(scratch, scratch_owner);
    const size_t first_initial = layer.inputs.size() - layer.carried.size();
    for (size_t i = 0; step == 0 && i < layer.carried.size(); ++i) {
      ExpectWhole(layer.inputs[first_initial + i].tensor);
      WriteWhole(layer.carried[i].tensor);
    }
    std::vector<Reading> readings;
    for (const Operand& input : layer.inputs) {
      if (!input.whole) readings.push_back(ReadingOf(network_, stage, layer_, input));
    }
    for (int64_t column = 0; column < layer.output.image.columns; ++column) {
      if (!turn.accumulates || is_last) {
        const auto [bytes, owner] =
            Pixel(layer.output, turn.ring, turn.accumulates ? 0 : step, column);
        std::ranges::fill(bytes, owner);
      }
      for (const Reading& reading : readings) ExpectWindow(reading, step, column);
    }
    Expect(scratch, scratch_owner);
    // A whole tensor is written once, before the stage, so damage to it lasts until the end.
    if (step != 0 && !is_last) return;
    for (const Operand& input : std::span(layer.inputs).first(first_initial)) {
      if (input.whole) ExpectWhole(input.tensor);
    }
    for (const Operand& carried : layer.carried) ExpectWhole(carried.tensor);
  }

  const Program& program_;
  const Network& network_;
  std::vector<Owner> owners_;
  std::vector<Owner> state_owners_;
  size_t layer_ = 0;
};

}  // namespace

void VerifyProgram(const Program& program) { ProgramReplay(program).Play(); }

}  // namespace onnx_memopt::compile
