#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "onnx_memopt/options.h"

// How a value gets from a front end into a field of an options struct. The command line gives text,
// which is parsed by the field's type. Python gives typed values, which are stored as they are.
namespace onnx_memopt {

struct OptionValue {
  using List = std::vector<OptionValue>;

  std::variant<std::monostate, bool, int64_t, double, std::string, Range, List> value;
  // An entry of a mapping has a name. On the command line it is still part of the text, NAME=VALUE.
  std::optional<std::string> name = std::nullopt;
};

// How a flag is written on the command line.
enum class FlagForm : uint8_t { kSwitch, kOnce, kRepeated };

// Stores a value in one field. It throws Error, which names `flag`, if the value does not suit.
struct Setter {
  FlagForm form = FlagForm::kOnce;
  std::function<void(std::string_view flag, const OptionValue& value)> set;
};

// One option, bound to its field. The field must outlive it.
struct OptionField {
  std::string_view flag;     // A switch that starts with "--no-" sets its field to false.
  std::string_view keyword;  // In Python.
  std::string_view shown;    // What the help shows for the value.
  Setter setter;
  std::string_view help;
  std::string_view field = keyword;  // In C++.
};

using OptionFields = std::vector<OptionField>;

Setter Into(bool& field);
Setter Into(int& field);
Setter Into(std::optional<int>& field);
Setter Into(int64_t& field);
Setter Into(std::optional<double>& field);
Setter Into(std::string& field);
Setter Into(std::optional<std::string>& field);
Setter Into(std::vector<std::string>& field);
Setter Into(std::map<std::string, int64_t>& field);
Setter Into(std::map<std::string, std::vector<int64_t>>& field);
Setter Into(std::optional<ReuseKinds>& field);

// A number of bytes, or a size with a unit.
Setter IntoBytes(std::optional<int64_t>& field);
// The same, or one of the words "least" and "auto".
Setter IntoMemory(std::optional<int64_t>& bytes, bool& least, bool& automatic);
Setter IntoPercent(double& field);
// A number, a range or a relation for each name.
Setter IntoDims(PlanOptions& options);
// Pairs of names. Text is split at its first `=`, or at its last if the left name may hold one.
Setter IntoPairs(std::vector<std::pair<std::string, std::string>>& field, bool split_at_last);

// Calls `choose` with the position of the given word among `words`.
Setter OneOf(std::vector<std::string_view> words, std::function<void(size_t)> choose);

// The word itself.
Setter IntoWord(std::string& field, const std::vector<std::string_view>& words);

// For an enumeration, or a bool, whose values have these words in order.
template <typename Field>
Setter IntoChoice(Field& field, std::vector<std::string_view> words) {
  return OneOf(std::move(words), [&field](size_t index) { field = static_cast<Field>(index); });
}

}  // namespace onnx_memopt
