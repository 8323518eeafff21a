#include "onnx_memopt/compile/stages/planning.h"

#include <algorithm>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"

namespace onnx_memopt::compile {

Program PlanProgram(Network network, bool overlap) {
  FoldTables(network);
  const std::vector<Kernel> kernels = ChooseKernels(network);
  Program best{.arena_bytes = INT64_MAX};
  for (const std::vector<size_t>& order : LayerOrders(network)) {
    Program program{.network = network};
    program.network.KeepLayers(order);
    for (const size_t layer : order) program.kernels.push_back(kernels[layer]);
    ChooseStages(program, overlap);
    if (std::ranges::max(program.stages, {}, &Stage::load).load >= best.arena_bytes) continue;
    PlaceStages(program);
    if (program.arena_bytes < best.arena_bytes) best = std::move(program);
  }
  if (best.arena_bytes + best.state_bytes > kMaxArenaBytes)
    Fail("the arena would be {}, and the limit is {}",
         HumanBytes(best.arena_bytes + best.state_bytes), HumanBytes(kMaxArenaBytes));
  VerifyProgram(best);
  return best;
}

}  // namespace onnx_memopt::compile
