#include "onnx_memopt/executor.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "onnx_memopt/model/io/load.h"
#include "onnx_memopt/model/io/save.h"
#include "onnx_memopt/model/ops/infer_shapes.h"
#include "onnx_memopt/planner/search/planner.h"
#include "onnx_memopt/run/check/random_inputs.h"
#include "onnx_memopt/run/interpreter/interpreter.h"
#include "onnx_memopt/run/interpreter/planned_memory.h"
#include "onnx_memopt/verify/verify.h"
#include "tests/support/text_model.h"

namespace onnx_memopt {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kSquare = "g (float[4] x) => (float[4] y) { a = Neg(x) y = Mul(a, a) }";

Executor Load(Model model, const PlannerOptions& options = {}, const ExecutorOptions& how = {}) {
  EmbedPlan(model, MakePlan(model, options));
  const std::filesystem::path path =
      testing::TempDir() + "executor" + std::to_string(std::random_device()()) + ".onnx";
  SaveModel(model, path);
  Executor executor(path, how);
  std::filesystem::remove(path);
  return executor;
}

void Fill(Executor& executor, std::string_view input, float number) {
  std::ranges::fill(executor.Input(input).As<float>(), number);
}

std::vector<float> Floats(Executor& executor, std::string_view output) {
  const std::span<float> numbers = executor.Output(output).As<float>();
  return {numbers.begin(), numbers.end()};
}

TEST(ExecutorTest, LoadsOnceAndRunsManyTimesInEitherLayout) {
  for (const MemoryLayout layout : {MemoryLayout::kArena, MemoryLayout::kStorages}) {
    Executor executor = Load(ModelFromText(kSquare), {}, {.layout = layout, .threads = 2});
    EXPECT_THAT(executor.InputNames(), ElementsAre("x"));
    EXPECT_THAT(executor.OutputNames(), ElementsAre("y"));
    EXPECT_LE(executor.PlannedBytes(), 64);
    for (const float x : {2.0F, 3.0F}) {
      Fill(executor, "x", x);
      executor.Run();
      EXPECT_THAT(Floats(executor, "y"), ElementsAre(x * x, x * x, x * x, x * x));
    }
    EXPECT_EQ(executor.Output("y").bytes.data(), executor.Input("x").bytes.data());
  }
}

TEST(ExecutorTest, NeedsItsInputsAgainUnlessThePlanKeepsThem) {
  Executor executor = Load(ModelFromText(kSquare));
  EXPECT_THAT(ErrorOf([&] { executor.Output("y"); }), HasSubstr("finished run"));
  Fill(executor, "x", 2);
  executor.Run();
  EXPECT_THAT(ErrorOf([&] { executor.Run(); }), HasSubstr("'x' is not set"));
  EXPECT_THAT(ErrorOf([&] { executor.Output("a"); }), HasSubstr("'a' is no output"));

  Executor keeping = Load(ModelFromText(kSquare), {.keep_inputs = true});
  Fill(keeping, "x", 2);
  keeping.Run();
  keeping.Run();
  EXPECT_THAT(Floats(keeping, "y"), Each(4));
}

TEST(ExecutorTest, RefusesAnInputThatThePlanDoesNotAllow) {
  Executor executor = Load(ModelFromText(kSquare));
  const std::vector<float> five(5);
  const auto set = [&](int32_t type, int64_t length, size_t count) {
    return ErrorOf([&] {
      executor.SetInput("x", type, {&length, 1}, std::as_bytes(std::span(five).first(count)));
    });
  };
  EXPECT_THAT(set(1, 5, 5), HasSubstr("larger than the plan allows"));
  EXPECT_THAT(set(6, 4, 4), HasSubstr("is int32[4], but the plan is for float[4]"));
  EXPECT_THAT(set(1, 4, 3), HasSubstr("12 bytes are no float[4]"));
  EXPECT_EQ(set(1, 4, 4), "");
}

TEST(ExecutorTest, CarriesStateOnItsOwnBytes) {
  Executor executor =
      Load(ModelFromText("g (float[4] x, float[4] sum) => (float[4] next) { next = Add(sum, x) }"),
           {.state = {{"sum", "next"}}});
  const std::byte* const address = executor.Input("sum").bytes.data();
  Fill(executor, "sum", 10);
  for (const float x : {1.0F, 2.0F, 3.0F}) {
    Fill(executor, "x", x);
    executor.Run();
  }
  EXPECT_THAT(Floats(executor, "next"), Each(16));
  EXPECT_EQ(executor.Output("next").bytes.data(), address);
}

TEST(ExecutorTest, FoldsAgainWhenADefaultIsOverridden) {
  Executor executor = Load(ModelFromText(R"(
      g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> {
        twice = Add(w, w)
        y = Mul(x, twice)
      })"));
  Fill(executor, "x", 1);
  executor.Run();
  EXPECT_THAT(Floats(executor, "y"), ElementsAre(2, 4));
  Fill(executor, "x", 1);
  Fill(executor, "w", 5);
  executor.Run();
  EXPECT_THAT(Floats(executor, "y"), ElementsAre(10, 10));
}

TEST(ExecutorTest, TrainsOnlyWhenAsked) {
  Executor executor = Load(LoadModel(ONNX_MEMOPT_MODELS "/training_step.onnx"));
  const auto predict = [&] {
    Fill(executor, "x", 0.5);
    executor.Run();
    return Floats(executor, "prediction")[0];
  };
  const float before = predict();
  EXPECT_EQ(predict(), before);
  for (int step = 0; step < 30; ++step) {
    Fill(executor, "x", 0.5);
    Fill(executor, "target", before + 1);
    executor.Train();
  }
  EXPECT_NEAR(predict(), before + 1, 0.01);
}

TEST(InterpreterTest, ViewsAndPlacedConcatsNeedNoKernelAndNoCopy) {
  Model model = ModelFromText(R"(
      g (float[1,16] x, float[1,16] z) => (float[16] y, float[16] rest) {
        a = Neg(x)
        b = Abs(z)
        joined = Concat<axis = 1>(a, b)
        shape = Constant<value_ints = [32]>()
        flat = Reshape(joined, shape)
        y, rest = Split<num_outputs = 2>(flat)
      })");
  const PlannerResult result = MakePlan(model, {});
  const runtime::Program program(model, result, MemoryLayout::kArena);
  std::vector<std::string_view> working;
  for (const runtime::Step& step : program.scopes[kMainScope].steps) {
    if (step.kind != runtime::Step::Kind::kCopies || !step.copies.empty())
      working.push_back(model[step.node].op_type);
  }
  EXPECT_THAT(working, ElementsAre("Neg", "Abs"));
}

TEST(RandomInputsTest, StayWithinWhatTheyIndex) {
  const Model model = ModelFromText(R"(
      g (float[7,2] table, int32[500] ids, float16[500] h, int64[500] mask) => (float[500,2] y) {
        wide = Cast<to = 7>(ids)
        y = Gather(table, wide)
      })");
  const Shapes shapes = InferShapes(model, {});
  const runtime::Feeds feeds = runtime::RandomInputs(model, shapes, 1);
  const auto range = [&](const std::string& name) {
    const auto [least, most] = std::ranges::minmax(runtime::Numbers(feeds.at(name)));
    return std::pair(least, most);
  };
  EXPECT_EQ(range("ids"), std::pair(0.0, 6.0));
  EXPECT_EQ(range("mask"), std::pair(0.0, 1.0));
  EXPECT_THAT(range("h").first, testing::AllOf(testing::Ge(0), testing::Lt(0.05)));
  EXPECT_THAT(range("h").second, testing::AllOf(testing::Gt(0.95), testing::Lt(1)));
  EXPECT_EQ(feeds, runtime::RandomInputs(model, shapes, 1));
  EXPECT_NE(feeds, runtime::RandomInputs(model, shapes, 2));
}

TEST(LiveBytesTest, AgreesWithCountingEachByte) {
  std::mt19937 random(0);
  std::array<std::byte, 64> memory{};
  std::array<runtime::Bytes, 8> held;
  runtime::LiveBytes live;
  for (int round = 0; round < 2000; ++round) {
    const size_t value = random() % held.size();
    if (held[value].empty()) {
      held[value] = std::span(memory).subspan(random() % 48, 1 + random() % 16);
      live.Add(ValueId(value), held[value]);
    } else {
      held[value] = {};
      live.Remove(ValueId(value));
    }
    memory.fill(std::byte{0});
    for (const runtime::Bytes bytes : held) std::ranges::fill(bytes, std::byte{1});
    ASSERT_EQ(live.total(), std::ranges::count(memory, std::byte{1}));
    for (const runtime::Bytes dead : live.DeadParts(memory)) std::ranges::fill(dead, std::byte{2});
    ASSERT_EQ(std::ranges::count(memory, std::byte{2}), std::ssize(memory) - live.total());
    ASSERT_EQ(std::ranges::count(memory, std::byte{0}), 0);
  }
}

}  // namespace
}  // namespace onnx_memopt
