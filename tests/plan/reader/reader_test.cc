#include "onnx_memopt/reader.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <random>
#include <string>

namespace {

using testing::HasSubstr;

constexpr uint32_t kAll = ~0U;

const std::string kPlan = R"({
  "format": 1, "fingerprint": "f", "alignment": 64, "dims": {"batch": 2}, "a_later_key": [1],
  "requires": ["inplace", "fused", "memories"], "inplace_ops": ["Relu"],
  "arena_bytes": 384, "lower_bound": 384, "storages": [128, 64, 64],
  "target": {"name": "chip"}, "fused": [{"nodes": [1, 3]}], "skipped_nodes": [1],
  "memories": [{"name": "sram", "base": 0, "bytes": 256, "alignment": 64},
               {"name": "dram", "base": 256, "bytes": 128, "alignment": 64}],
  "scratch": [{"node": 3, "bytes": 60, "offset": 128, "storage": 2}],
  "read_counts": [{"space": "weights", "offset": 0, "bytes": 4096, "count": 2}],
  "weight_layout": [{"name": "w", "offset": 0, "bytes": 12}],
  "state": [{"input": "x", "output": "y"}],
  "unplanned": [{"name": "s", "reason": "a sequence"}],
  "tensors": [
    {"name": "x", "bytes": 128, "offset": 0, "storage": 0, "type": 1, "shape": [2, 16]},
    {"name": "y", "bytes": 128, "offset": 0, "storage": 0, "reuse": "inplace", "of": "x"},
    {"name": "x", "scope": "2/body", "bytes": 8, "offset": 320, "storage": 1, "memory": 1}]})";

class Opened {
 public:
  explicit Opened(const std::string& text, uint32_t accepted = kAll)
      : status_(onnx_memopt_open_text(text.data(), text.size(), accepted, &plan_)) {}
  Opened(const Opened&) = delete;
  ~Opened() { onnx_memopt_close(plan_); }

  onnx_memopt_status status() const { return status_; }
  operator const onnx_memopt_plan*() const { return plan_; }

 private:
  onnx_memopt_plan* plan_ = nullptr;
  onnx_memopt_status status_;
};

std::string Edited(const std::string& from, const std::string& to) {
  return std::string(kPlan).replace(kPlan.find(from), from.size(), to);
}

// A protobuf field that holds fewer than 16384 bytes.
std::string Field(int number, const std::string& bytes) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size() | 0x80),
                     static_cast<char>(bytes.size() >> 7)} +
         bytes;
}

std::string ModelWith(const std::string& key) {
  return "\x08\x0a" + Field(7, "a graph") + Field(14, Field(1, "author") + Field(2, "")) +
         Field(14, Field(1, key) + Field(2, kPlan));
}

onnx_memopt_status OpenModel(const std::string& bytes) {
  onnx_memopt_plan* plan = nullptr;
  const onnx_memopt_status status = onnx_memopt_open_model(bytes.data(), bytes.size(), kAll, &plan);
  EXPECT_EQ(plan != nullptr, status == ONNX_MEMOPT_OK);
  for (size_t i = 0; const onnx_memopt_tensor* tensor = onnx_memopt_tensor_at(plan, i); ++i) {
    EXPECT_LE(tensor->offset + tensor->bytes, onnx_memopt_get_info(plan)->arena_bytes);
  }
  onnx_memopt_close(plan);
  return status;
}

TEST(ReaderTest, FindsTensorsByNameAndScope) {
  const Opened plan(kPlan);
  ASSERT_EQ(plan.status(), ONNX_MEMOPT_OK) << onnx_memopt_last_error();
  EXPECT_EQ(onnx_memopt_get_info(plan)->arena_bytes, 384);
  const onnx_memopt_tensor* x = onnx_memopt_find_tensor(plan, "x", nullptr);
  EXPECT_EQ(x->element_type, 1);
  EXPECT_THAT(std::vector(x->shape, x->shape + x->rank), testing::ElementsAre(2, 16));
  const onnx_memopt_tensor* y = onnx_memopt_find_tensor(plan, "y", "");
  EXPECT_EQ(y->rank, -1);
  EXPECT_EQ(y->reuse, ONNX_MEMOPT_INPLACE);
  EXPECT_EQ(y->of, x);
  EXPECT_EQ(onnx_memopt_state_at(plan, 0)->output, y);
  EXPECT_EQ(onnx_memopt_find_tensor(plan, "x", "2/body")->offset, 320);
  EXPECT_EQ(onnx_memopt_find_tensor(plan, "y", "2/body"), nullptr);
  EXPECT_EQ(onnx_memopt_storage_bytes(plan, 1), 64);
  EXPECT_EQ(onnx_memopt_storage_bytes(plan, 3), -1);
  EXPECT_EQ(onnx_memopt_dim_at(plan, 0)->size, 2);
  EXPECT_STREQ(onnx_memopt_unplanned_at(plan, 0)->name, "s");
  EXPECT_STREQ(onnx_memopt_inplace_op_at(plan, 0), "Relu");
  EXPECT_EQ(onnx_memopt_tensor_at(plan, 3), nullptr);
}

TEST(ReaderTest, OffersWhatATargetAdds) {
  const Opened plan(kPlan);
  EXPECT_STREQ(onnx_memopt_get_info(plan)->target, "chip");
  EXPECT_EQ(onnx_memopt_group_at(plan, 0)->nodes[1], 3);
  EXPECT_TRUE(onnx_memopt_is_skipped(plan, 1));
  EXPECT_FALSE(onnx_memopt_is_skipped(plan, 3));
  EXPECT_EQ(onnx_memopt_find_scratch(plan, 3, nullptr)->offset, 128);
  EXPECT_EQ(onnx_memopt_find_scratch(plan, 1, nullptr), nullptr);
  EXPECT_STREQ(onnx_memopt_memory_at(plan, onnx_memopt_tensor_at(plan, 2)->memory)->name, "dram");
  EXPECT_EQ(onnx_memopt_read_count_at(plan, 0)->memory, -1);
  EXPECT_EQ(onnx_memopt_weight_at(plan, 0)->bytes, 12);
}

TEST(ReaderTest, RefusesWhatItOrTheRuntimeDoesNotKnow) {
  EXPECT_EQ(Opened(Edited("\"format\": 1", "\"format\": 2")).status(), ONNX_MEMOPT_UNSUPPORTED);
  EXPECT_EQ(Opened(Edited("[\"inplace\"", "[\"teleport\"")).status(), ONNX_MEMOPT_UNSUPPORTED);
  EXPECT_THAT(onnx_memopt_last_error(), HasSubstr("teleport"));
  EXPECT_EQ(Opened(kPlan, ONNX_MEMOPT_BASIC).status(), ONNX_MEMOPT_UNSUPPORTED);
  EXPECT_THAT(onnx_memopt_last_error(), HasSubstr("fused"));
}

TEST(ReaderTest, RefusesEachRequirementThatIsNotAccepted) {
  std::string plan = Edited(R"(["inplace")", R"(["overlap", "growing_state", "addto", "inplace")");
  plan.insert(plan.find(R"("output": "y")"), R"("grows": true, )");
  ASSERT_EQ(Opened(plan).status(), ONNX_MEMOPT_OK);
  for (const auto& [bit, name] : {std::pair(ONNX_MEMOPT_INPLACE, "inplace"),
                                  {ONNX_MEMOPT_ADDTO, "addto"},
                                  {ONNX_MEMOPT_FUSED, "fused"},
                                  {ONNX_MEMOPT_MEMORIES, "memories"},
                                  {ONNX_MEMOPT_GROWING_STATE, "growing_state"},
                                  {ONNX_MEMOPT_OVERLAP, "overlap"}}) {
    EXPECT_EQ(Opened(plan, kAll & ~bit).status(), ONNX_MEMOPT_UNSUPPORTED);
    EXPECT_THAT(onnx_memopt_last_error(), HasSubstr(name));
  }
}

TEST(ReaderTest, RefusesEntriesThatWouldLeadARuntimeAstray) {
  for (const auto& [from, to] : std::initializer_list<std::pair<std::string, std::string>>{
           {"\"offset\": 320", "\"offset\": 384"},
           {"\"offset\": 320", "\"offset\": 321"},
           {"\"offset\": 320", "\"offset\": -64"},
           {"\"offset\": 320", "\"offset\": 9223372036854775744"},
           {"\"offset\": 128", "\"offset\": 256"},
           {"\"storage\": 1", "\"storage\": 3"},
           {"\"memory\": 1", "\"memory\": 2"},
           {"\"base\": 256", "\"base\": 320"},
           {"[2, 16]", "[2, 17]"},
           {"[2, 16]", "[4611686018427387904, 16]"},
           {"\"of\": \"x\"", "\"of\": \"z\""},
           {"\"name\": \"y\"", "\"name\": \"x\""},
           {"\"alignment\": 64", "\"alignment\": 0"},
           {"[1, 3]", "[]"}}) {
    EXPECT_EQ(Opened(Edited(from, to)).status(), ONNX_MEMOPT_DAMAGED) << to;
  }
  EXPECT_EQ(Opened(std::string(100'000, '[')).status(), ONNX_MEMOPT_DAMAGED);
}

TEST(ReaderTest, TellsAModelWithoutAPlanFromADamagedOne) {
  const std::string model = ModelWith("onnx_memopt.plan");
  EXPECT_EQ(OpenModel(model), ONNX_MEMOPT_OK);
  EXPECT_EQ(OpenModel(ModelWith("other")), ONNX_MEMOPT_NO_PLAN);
  EXPECT_EQ(OpenModel(model.substr(0, model.size() - 1)), ONNX_MEMOPT_DAMAGED);
  onnx_memopt_plan* plan = nullptr;
  EXPECT_EQ(onnx_memopt_open_file("absent.onnx", kAll, &plan), ONNX_MEMOPT_CANNOT_READ);
  EXPECT_EQ(onnx_memopt_open_file(nullptr, kAll, &plan), ONNX_MEMOPT_BAD_ARGUMENT);
  EXPECT_EQ(onnx_memopt_open_text("{}", 2, kAll, nullptr), ONNX_MEMOPT_BAD_ARGUMENT);
  EXPECT_EQ(onnx_memopt_get_info(nullptr), nullptr);
}

TEST(ReaderTest, SurvivesRandomDamage) {
  std::mt19937 random(0);
  int opened = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string model = ModelWith("onnx_memopt.plan");
    model[random() % model.size()] = static_cast<char>(round % 2 ? random() : '0' + random() % 10);
    opened += OpenModel(model) == ONNX_MEMOPT_OK ? 1 : 0;
  }
  EXPECT_GT(opened, 0);
  EXPECT_LT(opened, 1500);
}

}  // namespace
