// Runs each entry of the planner's in-place table in place, on ONNX Runtime's kernels: for each
// operand, each type and opset that has a kernel, and each way of broadcasting.
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/model/ops/operator.h"
#include "onnx_memopt/ort/interface/ort_library.h"
#include "onnx_memopt/planner/search/planner.h"
#include "onnx_memopt/run/check/check.h"
#include "tests/support/text_model.h"

namespace onnx_memopt {
namespace {

struct InplaceEntry : Aliasing {
  std::string_view domain;
  std::string_view op_type;
};

// Longer than any block that a kernel works in, and no multiple of a vector's length.
constexpr std::string_view kWhole = "[2,4,1031]";
constexpr std::array<std::string_view, 5> kBroadcasts = {kWhole, "", "[1031]", "[4,1]",
                                                         "[2,1,1031]"};
constexpr std::array<std::string_view, 10> kTypes = {
    "float", "float16", "double", "bfloat16", "int8", "uint8", "int32", "uint32", "int64", "bool"};
constexpr std::array kOpsets = {11, 18, 24};

// T stands for each of kTypes. An operand with no shape takes the whole shape when it is
// overwritten, and else each of kBroadcasts.
struct Recipe {
  std::vector<std::string> operands = {"T"};
  std::string attributes;
  std::string result = "T";
  std::string more_outputs;
};

std::vector<Recipe> RecipesFor(std::string_view op_type) {
  std::vector<Recipe> recipes;
  const auto add = [&](std::initializer_list<std::string_view> op_types, const Recipe& recipe) {
    if (std::ranges::count(op_types, op_type) > 0) recipes.push_back(recipe);
  };
  add({"Clip"}, {{"T", "T[]", "T[]"}});
  for (const char* half : {"", "<upper = 0>"}) add({"Trilu"}, {{"T"}, half});
  for (const char* axis : {"<axis = -1>", "<axis = 1>"})
    add({"Softmax", "LogSoftmax"}, {{"T"}, axis});
  const std::vector<std::string> with_statistics = {"T", "T[4]", "T[4]", "T[4]", "T[4]"};
  add({"BatchNormalization"}, {with_statistics});
  add({"BatchNormalization"}, {with_statistics, "<training_mode = 1>", "T", ", mean, variance"});
  add({"InstanceNormalization"}, {{"T", "T[4]", "T[4]"}});
  add({"GroupNormalization"}, {{"T", "T[4]", "T[4]"}, "<num_groups = 2>"});
  add({"LayerNormalization"}, {{"T", "T[1031]", "T[1031]"}});
  add({"LayerNormalization"}, {{"T", "T[4,1031]"}, "<axis = 1>", "T", ", mean, inverse"});
  add({"RMSNormalization", "SimplifiedLayerNormalization", "BiasGelu"}, {{"T", "T[1031]"}});
  for (const char* reduction : {"", "<reduction = \"add\">"}) {
    add({"ScatterND"}, {{"T", "int64[1,2]", "T[1,1031]"}, reduction});
    add({"ScatterElements"}, {{"T", "int64[1,4,1031]", "T[1,4,1031]"}, reduction});
  }
  add({"TensorScatter"}, {{"T", "T[2,1,1031]", "int64[2]"}});
  add({"Add", "Sub", "Mul", "Div", "Max", "Min", "Pow", "PRelu", "Sum", "Mean", "And", "Or", "Xor",
       "BitwiseAnd", "BitwiseOr", "BitwiseXor"},
      {{"T", "T"}});
  add({"Sum", "Mean", "Max", "Min"}, {{"T", "T", "T"}});
  for (const char* sign : {"", "<fmod = 1>"}) add({"Mod"}, {{"T", "T"}, sign});
  add({"BitShift"}, {{"T", "T"}, "<direction = \"LEFT\">"});
  add({"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}, {{"T", "T"}, "", "bool"});
  add({"Where"}, {{"bool", "T", "T"}});
  add({"QLinearAdd", "QLinearMul"},
      {{"T", "float[]", "T[]", "T", "float[]", "T[]", "float[]", "T[]"}});
  add({"Cast"}, {{"T"}, "<to = 1>", "float"});
  add({"Cast"}, {{"T"}, "<to = 7>", "int64"});
  add({"Cast"}, {{"T"}, "<to = 9>", "bool"});
  add({"Cast"}, {{"T"}, "<to = 10>", "float16"});
  add({"CastLike"}, {{"T", "float[]"}, "", "float"});
  add({"Dropout"}, {{"T", "float[]", "bool[]"}, "", "T", ", mask"});
  return recipes.empty() ? std::vector<Recipe>(1) : recipes;
}

// False if ONNX Runtime has no such kernel, or the planner would not run it in place. Every operand
// but `slot` is kept, so that is the only one that the output can take.
bool Prove(const InplaceEntry& tested, const Recipe& recipe, size_t slot, int opset,
           std::string_view type, std::string_view others) {
  const auto typed = [&](std::string text) {
    return text.starts_with('T') ? text.replace(0, 1, type) : text;
  };
  PlannerOptions options;
  std::vector<std::string> inputs;
  std::vector<std::string> names;
  for (size_t i = 0; i < recipe.operands.size(); ++i) {
    std::string operand = typed(recipe.operands[i]);
    if (operand.ends_with("[]")) {
      operand.resize(operand.size() - 2);
    } else if (!operand.ends_with(']')) {
      operand += i == slot || (i == 0 && tested.op_type == "PRelu") ? kWhole : others;
    }
    inputs.push_back(operand + " " + names.emplace_back(Format("x{}", i)));
    if (i != slot) options.keep.push_back(names.back());
  }
  const std::string text = fmt::format(
      R"(<ir_version: 10, opset_import: ["": {}, "com.microsoft": 1]>
         g ({}) => ({}{} y) {{ y{} = {}{}{} {} ({}) }})",
      opset, fmt::join(inputs, ", "), typed(recipe.result), kWhole, recipe.more_outputs,
      tested.domain, tested.domain.empty() ? "" : ".", tested.op_type, recipe.attributes,
      fmt::join(names, ", "));
  Model model = ModelFromText(text);
  try {
    const PlannerResult result = MakePlan(model, options);
    const auto y = std::ranges::find(result.plan.tensors, "y", &PlannedTensor::name);
    if (y == result.plan.tensors.end() || y->reuse != Reuse::kInplace || y->of != names[slot])
      return false;
    runtime::CheckPlan(model, result, {}, MemoryLayout::kArena);
  } catch (const CheckFailed& fault) {
    ADD_FAILURE() << fault.what() << "\n" << text;
  } catch (const Error&) {
    return false;
  }
  return true;
}

int ProveOperand(const InplaceEntry& tested, const Recipe& recipe, size_t slot) {
  const auto is_shapeless = [](const std::string& operand) { return !operand.ends_with(']'); };
  const bool broadcasts = std::ranges::count_if(recipe.operands, is_shapeless) > 1;
  int proofs = 0;
  for (const int opset : kOpsets) {
    for (const std::string_view type : kTypes) {
      if (!Prove(tested, recipe, slot, opset, type, kWhole)) continue;
      ++proofs;
      for (size_t i = 1; broadcasts && opset == kOpsets.back() && i < kBroadcasts.size(); ++i) {
        EXPECT_TRUE(Prove(tested, recipe, slot, opset, type, kBroadcasts[i]))
            << type << kBroadcasts[i];
      }
    }
  }
  return proofs;
}

class InplaceTableTest : public testing::TestWithParam<InplaceEntry> {};

TEST_P(InplaceTableTest, GivesThePlainSessionsBits) {
  const InplaceEntry& tested = GetParam();
  if (tested.op_type == "TensorScatter" && runtime::OrtVersion() < "1.25") {
    GTEST_SKIP() << "no kernel in this ONNX Runtime; tests/run/check/test_run.py uses a later one";
  }
  unsigned proven = 0;
  for (const Recipe& recipe : RecipesFor(tested.op_type)) {
    const bool only_first = tested.variadic && recipe.operands.size() > 2;
    for (size_t slot = 0; slot < (only_first ? 1 : recipe.operands.size()); ++slot) {
      if ((tested.inplace_inputs >> slot & 1) == 0) continue;
      EXPECT_GT(ProveOperand(tested, recipe, slot), 0) << recipe.attributes << " operand " << slot;
      proven |= 1U << slot;
    }
  }
  EXPECT_EQ(proven, tested.inplace_inputs);
}

std::vector<InplaceEntry> InplaceEntries() {
  std::vector<InplaceEntry> entries;
  for (const auto& [name, entry] : AllOperators()) {
    // Only ONNX Runtime's optimizer writes blocked nodes, so tests/run/session proves those.
    if (entry->aliasing.inplace_inputs != 0 && name.first != kBlockedDomain)
      entries.push_back({entry->aliasing, name.first, name.second});
  }
  return entries;
}

INSTANTIATE_TEST_SUITE_P(Table, InplaceTableTest, testing::ValuesIn(InplaceEntries()),
                         [](const auto& entry) { return std::string(entry.param.op_type); });

}  // namespace
}  // namespace onnx_memopt
