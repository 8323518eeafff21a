#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/json.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/plan/format/plan_fields.h"
#include "onnx_memopt/plan/format/plan_json.h"
#include "onnx_memopt/plan/format/ranges_json.h"

namespace onnx_memopt {
namespace {

std::string Dump(const OrderedJson& value) {
  try {
    return value.dump();
  } catch (const OrderedJson::type_error&) {
    Fail("a name in {} is not valid UTF-8, which ONNX requires and the plan needs",
         Printable(
             value.dump(-1, ' ', false, OrderedJson::error_handler_t::replace).substr(0, 200)));
  }
}

bool NeedsNoEscape(std::string_view text) {
  static constexpr std::array<bool, 256> kPlain = [] {
    std::array<bool, 256> plain{};
    for (char c = ' '; c <= '~'; ++c) plain[c] = c != '"' && c != '\\';
    return plain;
  }();
  return std::ranges::all_of(text, [](unsigned char c) { return kPlain[c]; });
}

// It streams: a tree of JSON values for the tensors would take longer than planning does.
class PlanWriter {
 public:
  std::string Write(const Plan& plan) && {
    out_.reserve(plan.tensors.size() * 192);
    Raw("{");
    Field("format", kPlanFormat);
    plan_fields::HeaderFields(*this, plan);
    Lists(plan, false);
    if (plan.first_training_node) {
      Raw(R"(,"training":{)");
      Field("first_node", plan.first_training_node);
      Lists(plan, true);
      Raw("}");
    }
    if (plan.ranges) Raw(R"(,"ranges":)" + RangesToJson(*plan.ranges));
    Raw("}");
    return fmt::to_string(out_);
  }

  static bool Has(std::string_view, bool worth_writing) { return worth_writing; }

  void Field(std::string_view key, const auto& field) {
    Raw(out_[out_.size() - 1] == '{' ? "\"" : ",\"");
    Raw(key);
    Raw("\":");
    Value(field);
  }

  void Word(std::string_view key, bool flag, std::string_view no, std::string_view yes) {
    Field(key, flag ? yes : no);
  }

  void Requires(const Plan& plan) {
    constexpr std::array kStoredOrder = {0, 1, 2, 3, 7, 4, 5, 8, 6};
    static_assert(kStoredOrder.size() == kRequirements.size());
    std::vector<std::string_view> names;
    for (const int bit : kStoredOrder) {
      if (plan.Requirements()[bit]) names.push_back(kRequirements[bit]);
    }
    Field("requires", names);
  }

  void Target(const Plan& plan) { Field("target", OrderedJson::parse(plan.target)); }

 private:
  // Those of the inference graph, or of the training step.
  void Lists(const Plan& plan, bool training) {
    const auto is_in_part = [&](const auto& entry) { return entry.training == training; };
    const auto is_node_in_part = [&](int32_t node) {
      return (node >= plan.first_training_node.value_or(INT32_MAX)) == training;
    };
    Field("unplanned", plan.unplanned | std::views::filter(is_in_part));
    Field("skipped_nodes", plan.skipped_nodes | std::views::filter(is_node_in_part));
    Field("tensors", plan.tensors | std::views::filter(is_in_part));
  }

  void Raw(std::string_view text) { out_.append(text); }

  template <typename T>
  void Value(const T& value) {
    if constexpr (std::same_as<T, bool>) {
      Raw(value ? "true" : "false");
    } else if constexpr (std::integral<T>) {
      const fmt::format_int digits(value);
      Raw({digits.data(), digits.size()});
    } else if constexpr (std::same_as<T, Reuse>) {
      Value(NameOf(value));
    } else if constexpr (std::same_as<T, OrderedJson> || requires { typename T::mapped_type; }) {
      Raw(Dump(value));
    } else if constexpr (std::convertible_to<T, std::string_view>) {
      if (!NeedsNoEscape(value)) return Raw(Dump(value));
      out_.push_back('"');
      Raw(value);
      out_.push_back('"');
    } else if constexpr (requires { value.has_value(); }) {
      Value(*value);
    } else if constexpr (std::ranges::range<T>) {
      Raw("[");
      // A filter cannot be walked while it is const.
      for (const auto& item : std::conditional_t<std::ranges::view<T>, T, const T&>(value)) {
        if (out_[out_.size() - 1] != '[') Raw(",");
        Value(item);
      }
      Raw("]");
    } else {
      Raw("{");
      plan_fields::Fields(*this, value);
      Raw("}");
    }
  }

  fmt::memory_buffer out_;
};

}  // namespace

std::string PlanToJson(const Plan& plan) { return PlanWriter().Write(plan); }

}  // namespace onnx_memopt
