// --dim, --shape and --bound; declared shapes; and what is refused.
#include <gmock/gmock.h>

#include "tests/model/shapes/inferred.h"

namespace onnx_memopt {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view kDynamic = R"(
  g (float[batch, ?, 4] x, float[batch, "?", -1] y) => (z) { z = Relu(x) })";

TEST(BindingTest, ListsTheFlagsToAdd) {
  EXPECT_THAT(Refusal(kDynamic),
              HasSubstr("add --dim batch=N --dim x:1=N --dim y:1=N --dim y:2=N"));
  EXPECT_THAT(Refusal("g (float[] x) => (z) { z = Relu(x) }"), HasSubstr("--shape x="));
}

TEST(BindingTest, ShapesBecomeDimsThatGiveTheSameResult) {
  const Inferred first(kDynamic, {.dims = {{"y:1", 7}, {"y:2", 1}}, .shapes = {{"x", {2, 3, 4}}}});
  EXPECT_EQ(first.Size("y"), "float[2, 7, 1]");
  EXPECT_TRUE(first.shapes.assumptions.shapes.empty());
  EXPECT_EQ(Inferred(kDynamic, first.shapes.assumptions).Size("z"), "float[2, 3, 4]");
}

TEST(BindingTest, RefusesWrongFlags) {
  EXPECT_THAT(Refusal(kDynamic, {.dims = {{"bacth", 1}}}), HasSubstr("did you mean 'batch'"));
  EXPECT_THAT(Refusal(kDynamic, {.dims = {{"batch", -1}}}), HasSubstr("negative"));
  EXPECT_THAT(Refusal(kDynamic, {.shapes = {{"x", {1, 2}}}}), HasSubstr("that input has 3"));
  EXPECT_THAT(Refusal(kDynamic, {.shapes = {{"x", {1, 2, 5}}}}), HasSubstr("fixes it at 4"));
  EXPECT_THAT(Refusal(kDynamic, {.shapes = {{"x", {1, 2, 4}}, {"y", {2, 2, 2}}}}),
              HasSubstr("another option"));
  EXPECT_THAT(
      Refusal("g (float[n] image) => (z) { z = Relu(image) }", {.shapes = {{"imgae", {1}}}}),
      HasSubstr("did you mean 'image'"));
}

TEST(BindingTest, WorksOutNamesThatAreFormulas) {
  const Inferred g(
      R"(g (float[past] a, float[new] b, float["past + 2*new"] c) => (z) { z = Relu(c) })",
      {.dims = {{"past", 5}, {"new", 3}}});
  EXPECT_EQ(g.Size("z"), "float[11]");
}

TEST(RefusalTest, NamesTheNodeAndTheSizes) {
  EXPECT_THAT(Refusal("g (float[2, 3] a, float[4] b) => (z) { z = Add(a, b) }"),
              HasSubstr("node 0 (Add) cannot run: the shapes differ: 3 does not broadcast with 4"));
  EXPECT_THAT(Refusal("g (float[2, 3] a) => (z) <int64[2] s = {4, -1}> { z = Reshape(a, s) }"),
              HasSubstr("6 is no multiple of 4"));
  EXPECT_THAT(
      Refusal("g (float[1] a) => (z) <int64[2] s = {4294967296, 4294967296}> { z = Expand(a, s) }"),
      HasSubstr("overflows"));
  EXPECT_THAT(Refusal("g (float[1] a) => (z) { z = MatMul(a) }"), HasSubstr("input 1 is missing"));
}

TEST(HintTest, WarnsOfAFewStaleShapesAndCountsTheRest) {
  const Inferred g(
      R"(g (float[8] x) => (float[1] e) <float[1] a, float[1] b, float[1] c, float[1] d> {
    a = Relu(x)  b = Relu(a)  c = Relu(b)  d = Relu(c)  e = Relu(d) })");
  EXPECT_EQ(g.Size("e"), "float[8]");
  EXPECT_THAT(
      Collect(g.shapes.warnings, &Message::text),
      ElementsAre(HasSubstr("'a'"), HasSubstr("'b'"), HasSubstr("'c'"), HasSubstr("2 more")));
}

TEST(HintTest, AnUnknownOperatorUsesItsDeclaredShapeOrTheUsers) {
  constexpr std::string_view kText = R"(g (float[n] x) => (z) <int8[n, 3] said> {
    said = vendor.Relu(x)  unsaid = vendor.Relu(x)  z = Neg(unsaid) })";
  const Inferred g(kText, {.dims = {{"n", 2}}});
  EXPECT_EQ(g.Size("said"), "int8[2, 3]");
  EXPECT_THAT(g.Why("z"), HasSubstr("node 1 (Relu) is an unknown operator"));
  EXPECT_THAT(g.Why("z"), HasSubstr("--shape unsaid="));
  EXPECT_EQ(Inferred(kText, {.dims = {{"n", 2}}, .shapes = {{"unsaid", {9}}}}).Size("z"),
            "float[9]");
}

TEST(HintTest, AnUnknownOperatorsSubgraphHasDimensionsOfItsOwn) {
  const Inferred g(R"(g (float[batch] x) => (float[batch] z) {
    z = vendor.Search(x) <decoder = d (float[batch] beams, float[3] fixed) => (next) { next = Neg(beams) }> })",
                   {.dims = {{"batch", 2}}});
  EXPECT_EQ(g.Size("z"), "float[2]");
  EXPECT_EQ(g.Size("fixed"), "float[3]");
  EXPECT_THAT(g.Why("next"), HasSubstr("--bound beams:0=N"));
}

TEST(BoundTest, WarnsOfOneThatDwarfsEveryKnownSize) {
  constexpr std::string_view kText = R"(g (float[4000] x) => (pairs) {
    hits = NonZero(x)  column = Transpose(hits)  pairs = Sub(hits, column) })";
  EXPECT_THAT(Collect(Inferred(kText).shapes.warnings, &Message::text),
              ElementsAre(HasSubstr("add --bound hits:1=N")));
  const Inferred stated(kText, {.bounds = {{"hits:1", 3000}}});
  EXPECT_EQ(stated.Size("pairs"), "<= 72000000");
  EXPECT_THAT(Collect(stated.shapes.warnings, &Message::text), ElementsAre());
}

TEST(BoundTest, TheSuggestedFlagSizesAllThatFollows) {
  constexpr std::string_view kText = R"(g (int64 n) => (z) <int64 zero = {0}, int64 one = {1}> {
    r = Range(zero, n, one)  again = Range(zero, n, one)  z = Concat<axis = 0>(r, again) })";
  EXPECT_THAT(Inferred(kText).Why("z"), HasSubstr("add --bound r:0=N"));
  EXPECT_EQ(Inferred(kText, {.bounds = {{"r:0", 10}}}).Size("z"), "<= 160");
  EXPECT_EQ(Inferred(kText, {.bounds = {{"r", 10}}}).Size("z"), "<= 160");
  EXPECT_THAT(Refusal(kText, {.bounds = {{"r:1", 10}}}), HasSubstr("has no axis 1"));
  EXPECT_THAT(Refusal(kText, {.bounds = {{"agian:0", 10}}}), HasSubstr("did you mean 'again'"));
}

TEST(BoundTest, CannotShrinkAKnownSize) {
  EXPECT_THAT(Refusal("g (float[8] x) => (z) { z = Relu(x) }", {.bounds = {{"z:0", 4}}}),
              HasSubstr("at least 8"));
  EXPECT_THAT(Refusal("g (float[8] x) => (z) { z = Relu(x) }", {.bounds = {{"x", 4}}}),
              HasSubstr("use --dim"));
}

TEST(ConstantsUsedTest, HoldsTheWeightsThatDecidedAShape) {
  const Inferred g(R"(g (float[4] x, int64[1] reps) => (z)
    <int64[1] reps = {3}, int64[1] two = {2}, float[1] gain = {2}, int64[1] measured = {5}> {
    s = Shape(measured)  some = Mul(reps, two)  all = Mul(some, s)
    t = Tile(x, all)  z = Mul(t, gain) })");
  EXPECT_EQ(g.Size("z"), "float[24]");
  EXPECT_EQ(g.ConstantsUsed(), "reps two ");
}

}  // namespace
}  // namespace onnx_memopt
