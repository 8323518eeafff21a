// A long stage needs many rings, and a short one a whole tensor at each end. The bytes in use
// during a stage do not depend on how the other layers are cut, so dynamic programming over the
// cuts finds the least peak. A second pass keeps that peak with as few overlaps as it can, since
// each one constrains the packing.

#include <algorithm>
#include <numeric>

#include "onnx_memopt/base/interrupt.h"
#include "onnx_memopt/compile/stages/planning.h"
#include "onnx_memopt/compile/stages/stage.h"
#include "onnx_memopt/planner/pack/solve.h"

namespace onnx_memopt::compile {
namespace {

constexpr size_t kMaxStageLayers = 64;

struct StageLoad {
  size_t first = 0;
  int64_t bytes = 0;
  int64_t bytes_apart = 0;  // Without its overlap.
};

// For each layer, the bytes of the tensors that exist before it and are read by it or later.
std::vector<int64_t> BytesBefore(const Network& network, const LastReaders& last_readers) {
  std::vector<int64_t> bytes(network.layers.size() + 2);
  for (const TensorId id : network.tensors.ids()) {
    const Tensor& tensor = network.tensors[id];
    if (!tensor.IsInArena() || last_readers[id] < 0) continue;
    bytes[tensor.producer + 1] += ArenaBytes(tensor);
    bytes[last_readers[id] + 1] -= ArenaBytes(tensor);
  }
  std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
  return bytes;
}

// For each layer, the stages that can end with it.
std::vector<std::vector<StageLoad>> ListStages(const Program& program,
                                               const LastReaders& last_readers, bool overlap) {
  const Network& network = program.network;
  const std::vector<int64_t> before = BytesBefore(network, last_readers);
  std::vector<std::vector<StageLoad>> ending(network.layers.size());
  for (size_t last = 0; last < ending.size(); ++last) {
    CheckForInterrupt();
    int64_t output = ArenaBytes(network[network.layers[last].output]);
    for (size_t count = 1; count <= std::min(last + 1, overlap ? kMaxStageLayers : 1); ++count) {
      const size_t first = last + 1 - count;
      for (const Operand& carried : network.layers[first].carried)
        output += ArenaBytes(network[carried]);
      const std::optional<Stage> stage = MakeStage(program, last_readers, first, last, overlap);
      if (!stage) continue;
      const int64_t apart = before[first] + output + pack::LivePeak(stage->workspace);
      ending[last].push_back({first, apart - OverlapSaving(network, *stage), apart});
    }
  }
  return ending;
}

}  // namespace

void ChooseStages(Program& program, bool overlap) {
  const size_t layers = program.network.layers.size();
  const LastReaders last_readers = FindLastReaders(program.network);
  const std::vector<std::vector<StageLoad>> ending = ListStages(program, last_readers, overlap);

  std::vector<int64_t> peaks(layers + 1, INT64_MAX);
  peaks[0] = 0;
  for (size_t end = 1; end <= layers; ++end) {
    for (const StageLoad& load : ending[end - 1])
      peaks[end] = std::min(peaks[end], std::max(peaks[load.first], load.bytes));
  }

  struct Cut {
    int64_t overlaps = INT32_MAX;
    size_t chained = 0;
    size_t first = 0;
    int64_t load = 0;
    auto operator<=>(const Cut&) const = default;
  };
  std::vector<Cut> cuts(layers + 1);
  cuts[0].overlaps = 0;
  for (size_t end = 1; end <= layers; ++end) {
    for (const StageLoad& load : ending[end - 1]) {
      const Cut& earlier = cuts[load.first];
      if (load.bytes > peaks.back()) continue;
      cuts[end] =
          std::min(cuts[end], {earlier.overlaps + (load.bytes_apart > peaks.back() ? 1 : 0),
                               earlier.chained + end - 1 - load.first, load.first, load.bytes});
    }
  }
  for (size_t end = layers; end > 0; end = cuts[end].first) {
    program.stages.push_back(*MakeStage(program, last_readers, cuts[end].first, end - 1, overlap));
    program.stages.back().load = cuts[end].load;
  }
  std::ranges::reverse(program.stages);
}

}  // namespace onnx_memopt::compile
