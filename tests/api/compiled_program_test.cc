#include <gtest/gtest.h>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/compile/lower/lower.h"
#include "onnx_memopt/compile/stages/planning.h"
#include "onnx_memopt/compile/stages/stage.h"
#include "onnx_memopt/model/ops/infer_shapes.h"
#include "tests/support/text_model.h"

namespace onnx_memopt::compile {
namespace {

// Each pool's window is 3x3, on an image of 20x12 pixels of 4 bytes.
Program ProgramOfPools(std::string_view nodes) {
  const Model model =
      ModelFromText(std::string("g (int8[1,20,12,4] x) => (int8[1,?,?,4] y) {"
                                "  first = Transpose<perm = [0, 3, 1, 2]>(x)") +
                    std::string(nodes) + "y = Transpose<perm = [0, 2, 3, 1]>(last) }");
  return PlanProgram(LowerModel(model, InferShapes(model, {}), false), true);
}

// Makes all the layers one stage, with its output `distance` below its input and its rings above.
void PlaceAsOneStage(Program& program, int64_t distance) {
  const Network& network = program.network;
  program.stages = {
      *MakeStage(program, FindLastReaders(network), 0, network.layers.size() - 1, true)};
  program.arena_bytes = 8192;
  program.offsets[network.outputs[0].tensor] = 0;
  program.offsets[network.inputs[0].tensor] = distance;
  program.stages[0].turns[0].scratch_offset = program.stages[0].turns.back().scratch_offset = 8000;
  for (size_t layer = 0; layer + 1 < network.layers.size(); ++layer)
    program.offsets[network.layers[layer].output.tensor] = 4096 + 1024 * layer;
}

constexpr std::string_view kSamePool = "MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>";

TEST(CompiledProgram, OneByteLessOfDistanceFailsTheReplay) {
  Program program = ProgramOfPools(Format("last = {}(first)", kSamePool));
  // A pixel is written while the one above it and to its left is still to be read.
  constexpr int64_t kDistance = (12 + 1 + 1) * 4;
  EXPECT_EQ(program.stages[0].distance, kDistance);
  EXPECT_EQ(program.arena_bytes, 20 * 12 * 4 + kDistance + program.kernels[0].entry.scratch_bytes);
  PlaceAsOneStage(program, kDistance);
  EXPECT_NO_THROW(VerifyProgram(program));
  PlaceAsOneStage(program, kDistance - 1);
  EXPECT_THROW(VerifyProgram(program), CheckFailed);
}

TEST(CompiledProgram, ARingOfOneRowLessOrAnEarlyStartFailsTheReplay) {
  Program program = ProgramOfPools(Format("middle = {0}(first) last = {0}(middle)", kSamePool));
  PlaceAsOneStage(program, 2048);
  EXPECT_EQ(program.stages[0].turns[0].ring, 3);
  EXPECT_NO_THROW(VerifyProgram(program));

  Program short_ring = program;
  --short_ring.stages[0].turns[0].ring;
  EXPECT_THROW(VerifyProgram(short_ring), CheckFailed);
  --program.stages[0].turns[1].start;
  EXPECT_THROW(VerifyProgram(program), CheckFailed);
}

}  // namespace
}  // namespace onnx_memopt::compile
