// For the packer, time counts layers. An overlap ties a stage's output to a place just below its
// input, so a chain of overlaps is a staircase that moves as one group. Each step of it widens the
// group, so overlaps are switched on and off, one at a time, while that lowers the arena.

#include <algorithm>
#include <ranges>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/base/interrupt.h"
#include "onnx_memopt/compile/stages/planning.h"
#include "onnx_memopt/compile/stages/stage.h"
#include "onnx_memopt/planner/pack/solve.h"

namespace onnx_memopt::compile {
namespace {

constexpr int64_t kTrialSteps = 300'000;
constexpr int kMaxTrials = 200;

// The first buffers are the tensors, by ID. Each stage's workspace follows.
pack::Problem ProblemWithoutOverlaps(const Program& program) {
  const Network& network = program.network;
  pack::Problem problem{std::vector<pack::Buffer>(network.tensors.size(), {.upper = 1})};
  const auto add = [&](TensorId tensor, int64_t lower, int64_t upper) {
    problem.buffers[tensor.index()] = {lower, upper, ArenaBytes(network.tensors[tensor])};
  };
  for (const Port& input : network.inputs) add(input.tensor, 0, 1);
  for (const Stage& stage : program.stages) {
    add(network.layers[stage.last()].output.tensor, stage.first, stage.last() + 1);
    for (const Layer& layer : std::span(network.layers).subspan(stage.first, stage.turns.size())) {
      for (const Operand& carried : layer.carried)
        add(carried.tensor, stage.first, stage.last() + 1);
    }
    for (const TensorId input : stage.inputs)
      problem.buffers[input.index()].upper = stage.last() + 1;
    for (pack::Buffer buffer : stage.workspace.buffers) {
      buffer.lower += stage.first;
      buffer.upper += stage.first;
      problem.buffers.push_back(buffer);
    }
  }
  for (const Port& output : network.outputs)
    problem.buffers[output.tensor.index()].upper = std::ssize(network.layers) + 1;
  return problem;
}

pack::Problem WithOverlaps(pack::Problem problem, const Program& program,
                           const std::vector<bool>& overlaps) {
  int32_t groups = 0;
  for (size_t index = overlaps.size(); index-- > 0;) {
    if (!overlaps[index]) continue;
    const Stage& stage = program.stages[index];
    pack::Buffer& input = problem.buffers[stage.overlapped.index()];
    pack::Buffer& output =
        problem.buffers[program.network.layers[stage.last()].output.tensor.index()];
    if (output.group == pack::kNoGroup) output.group = groups++;
    input.group = output.group;
    input.offset_in_group = output.offset_in_group + AlignUp(stage.distance, kArenaAlignment);
  }
  return problem;
}

}  // namespace

void PlaceStages(Program& program) {
  const Network& network = program.network;
  const int64_t peak = std::ranges::max(program.stages | std::views::transform(&Stage::load));
  std::vector<bool> overlaps;
  overlaps.reserve(program.stages.size());
  for (const Stage& stage : program.stages)
    overlaps.push_back(stage.load + OverlapSaving(network, stage) > peak);
  const pack::Problem apart = ProblemWithoutOverlaps(program);
  const auto solve = [&](int64_t steps) {
    CheckForInterrupt();
    return pack::Solve(WithOverlaps(apart, program, overlaps), {.threads = 1, .max_steps = steps});
  };
  pack::Solution best = solve(10 * kTrialSteps);
  int trials = 0;
  for (int64_t before = INT64_MAX; best.height < std::exchange(before, best.height);) {
    for (size_t index = 0; index < overlaps.size() && best.height > peak; ++index) {
      const Stage& stage = program.stages[index];
      if (!stage.overlapped || stage.load + OverlapSaving(network, stage) < peak / 2) continue;
      if (++trials > kMaxTrials) break;
      overlaps[index].flip();
      pack::Solution other = solve(kTrialSteps);
      if (other.height < best.height) {
        best = std::move(other);
      } else {
        overlaps[index].flip();
      }
    }
  }

  program.arena_bytes = best.height;
  auto offset = best.offsets.begin() + std::ssize(network.tensors);
  program.offsets.assign(best.offsets.begin(), offset);
  for (Stage& stage : program.stages) {
    for (size_t layer = stage.first; layer <= stage.last(); ++layer) {
      stage.turns[layer - stage.first].scratch_offset = *offset++;
      if (layer != stage.last()) program.offsets[network.layers[layer].output.tensor] = *offset++;
    }
  }
  for (const State& state : network.states) {
    program.offsets[state.current.tensor] = program.offsets[state.next.tensor] =
        program.state_bytes;
    program.state_bytes += AlignUp(network.tensors[state.current.tensor].bytes(), kArenaAlignment);
  }
}

}  // namespace onnx_memopt::compile
