#include <algorithm>
#include <limits>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/json.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/plan/format/plan_fields.h"
#include "onnx_memopt/plan/format/plan_json.h"
#include "onnx_memopt/plan/format/ranges_json.h"

namespace onnx_memopt {
namespace {

constexpr int kMaxDepth = 64;

[[noreturn]] void FailAsDamaged(std::string_view key, std::string_view problem) {
  Fail("the plan is damaged: {} {}", Quoted(key), problem);
}

[[noreturn]] void FailAsUnknown(std::string_view name) {
  Fail<UnsupportedPlan>("the plan requires {}, which this release does not know", Quoted(name));
}

// Each overload refuses a wrong type, where nlohmann's would round or wrap it.
void Read(const Json& json, std::string_view key, std::string& into) {
  if (!json.is_string()) FailAsDamaged(key, "must be text");
  into = json.get_ref<const std::string&>();
}

void Read(const Json& json, std::string_view key, bool& into) {
  if (!json.is_boolean()) FailAsDamaged(key, "must be true or false");
  into = json.get<bool>();
}

template <std::signed_integral Integer>
void Read(const Json& json, std::string_view key, Integer& into) {
  const bool fits = json.is_number_unsigned()
                        ? json.get<uint64_t>() <= std::numeric_limits<Integer>::max()
                        : key == "shape" && json.is_number_integer() && json == -1;
  if (!fits) FailAsDamaged(key, "must be a whole number, not negative and not too large");
  into = json.get<Integer>();
  if (key == "alignment" && into == 0) FailAsDamaged(key, "must not be 0");
}

void Read(const Json& json, std::string_view key, Reuse& into) {
  std::string name;
  Read(json, key, name);
  const std::optional<Reuse> kind = ReuseNamed(name);
  if (!kind) FailAsUnknown(name);
  into = *kind;
}

template <typename Entry>
  requires std::is_aggregate_v<Entry>
void Read(const Json& json, std::string_view key, Entry& into);

// Appends, so that the training step's lists follow the others.
template <typename T>
void Read(const Json& json, std::string_view key, std::vector<T>& into) {
  if (!json.is_array()) FailAsDamaged(key, "must be a list");
  into.reserve(into.size() + json.size());
  for (const Json& item : json) Read(item, key, into.emplace_back());
}

template <typename T>
void Read(const Json& json, std::string_view key, std::map<std::string, T>& into) {
  if (!json.is_object()) FailAsDamaged(key, "must be an object");
  for (const auto& item : json.items()) Read(item.value(), key, into[item.key()]);
}

template <typename T>
void Read(const Json& json, std::string_view key, std::optional<T>& into) {
  Read(json, key, into.emplace());
}

// Writing JSON out again recurses, so its depth is checked first.
bool IsShallow(const Json& json, int depth) {
  return !json.is_structured() || (depth > 0 && std::ranges::all_of(json, [&](const Json& item) {
                                     return IsShallow(item, depth - 1);
                                   }));
}

// Reads the fields of one object.
struct FieldReader {
  const Json& json;

  bool Has(std::string_view key, bool = true) const { return json.contains(key); }

  void Field(std::string_view key, auto& field) const {
    const auto found = json.find(key);
    if (found == json.end()) FailAsDamaged(key, "is missing");
    Read(*found, key, field);
  }

  void Word(std::string_view key, bool& flag, std::string_view no, std::string_view yes) const {
    std::string word;
    Field(key, word);
    flag = word == yes;
    if (!flag && word != no) FailAsDamaged(key, Format("must be {} or {}", no, yes));
  }

  // The other requirements follow from other fields, and are compared with those at the end.
  void Requires(Plan& plan) {
    Field("requires", required);
    for (const std::string& name : required) {
      if (std::ranges::count(kRequirements, name) == 0) FailAsUnknown(name);
      plan.required.Add(ReuseNamed(name).value_or(Reuse::kNone));
      plan.overlap = plan.overlap || name == "overlap";
    }
  }

  void Target(Plan& plan) const {
    const Json& target = json.at("target");
    if (!IsShallow(target, kMaxDepth)) FailAsDamaged("target", "is nested too deeply");
    FieldReader{target}.Field("name", plan.target_name);
    plan.target = target.dump();
  }

  void Lists(Plan& plan, bool training) const {
    const size_t tensors = plan.tensors.size();
    const size_t unplanned = plan.unplanned.size();
    Field("tensors", plan.tensors);
    Field("unplanned", plan.unplanned);
    if (Has("skipped_nodes")) Field("skipped_nodes", plan.skipped_nodes);
    for (size_t i = tensors; i < plan.tensors.size(); ++i) plan.tensors[i].training = training;
    for (size_t i = unplanned; i < plan.unplanned.size(); ++i)
      plan.unplanned[i].training = training;
  }

  std::vector<std::string> required = {};
};

template <typename Entry>
  requires std::is_aggregate_v<Entry>
void Read(const Json& json, std::string_view, Entry& into) {
  FieldReader reader{json};
  plan_fields::Fields(reader, into);
}

}  // namespace

Plan PlanFromJson(std::string_view text) {
  Json json;
  try {
    json = ParseJson(text);
  } catch (const Error& error) {
    Fail("the plan is damaged: {}", error);
  }
  if (!json.is_object()) Fail("the plan is damaged: it is not a JSON object");
  FieldReader reader{json};
  int64_t format = 0;
  reader.Field("format", format);
  if (format != kPlanFormat) {
    Fail<UnsupportedPlan>("the plan has format {}, and this release reads format {}", format,
                          kPlanFormat);
  }
  Plan plan;
  plan_fields::HeaderFields(reader, plan);
  reader.Lists(plan, false);
  if (reader.Has("training")) {
    const FieldReader training{json.at("training")};
    training.Field("first_node", plan.first_training_node);
    training.Lists(plan, true);
  }
  if (const auto ranges = json.find("ranges"); ranges != json.end()) {
    plan.ranges = RangesFromJson(*ranges, plan.tensors.size(), plan.scratch.size());
  }
  for (size_t bit = 0; bit < kRequirements.size(); ++bit) {
    if (plan.Requirements()[bit] != (std::ranges::count(reader.required, kRequirements[bit]) > 0))
      FailAsDamaged(kRequirements[bit], "disagrees with `requires`");
  }
  return plan;
}

}  // namespace onnx_memopt
