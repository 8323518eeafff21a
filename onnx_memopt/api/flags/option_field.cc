#include "onnx_memopt/api/flags/option_field.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/split.hpp>
#include <charconv>
#include <cmath>
#include <utility>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"

namespace onnx_memopt {
namespace {

using List = OptionValue::List;

template <typename T>
const T* As(const OptionValue& given) {
  return std::get_if<T>(&given.value);
}

struct Shown {
  std::string operator()(std::monostate) const { return "None"; }
  std::string operator()(const std::string& text) const { return Quoted(text); }
  std::string operator()(const Range&) const { return "a range"; }
  std::string operator()(const List&) const { return "this collection"; }
  std::string operator()(auto number) const { return Format("{}", number); }
};

[[noreturn]] void Refuse(std::string_view flag, const OptionValue& given, std::string_view wanted) {
  if (const auto* text = As<std::string>(given); text != nullptr && given.name)
    Fail("{}: the value must be {}", Option(flag, {TextEntry(*given.name, *text)}), wanted);
  Fail("{} cannot be {}{}; it takes {}", Option(flag), std::visit(Shown(), given.value),
       given.name ? " for " + Quoted(*given.name) : "", wanted);
}

template <typename Number>
std::optional<Number> NumberIn(const OptionValue& given) {
  if (const auto* whole = As<int64_t>(given)) return static_cast<Number>(*whole);
  if (const auto* exact = As<Number>(given)) return *exact;
  const auto* text = As<std::string>(given);
  if (text == nullptr) return std::nullopt;
  Number number{};
  const char* const end = text->data() + text->size();
  const auto [stop, error] = std::from_chars(text->data(), end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

template <typename Whole>
Whole WholeOf(std::string_view flag, const OptionValue& given) {
  const std::optional<int64_t> number = NumberIn<int64_t>(given);
  if (!number || !std::in_range<Whole>(*number)) Refuse(flag, given, "a whole number");
  return static_cast<Whole>(*number);
}

double RealOf(std::string_view flag, const OptionValue& given) {
  const std::optional<double> number = NumberIn<double>(given);
  if (!number) Refuse(flag, given, "a number");
  return *number;
}

std::string TextOf(std::string_view flag, const OptionValue& given) {
  if (As<std::string>(given) == nullptr) Refuse(flag, given, "text");
  return std::get<std::string>(given.value);
}

int64_t BytesIn(std::string_view flag, const OptionValue& given) {
  if (const auto* text = As<std::string>(given)) return ParseBytes(*text, Option(flag));
  const std::optional<double> amount = NumberIn<double>(given);
  if (!amount || !(*amount >= 0 && *amount < 0x1p63))
    Refuse(flag, given, "a size such as 4096, 512KiB or 1.5MB");
  return NumberIn<int64_t>(given).value_or(static_cast<int64_t>(*amount));
}

// The items of a list, or else the value alone.
List ItemsOf(const OptionValue& given) {
  return As<List>(given) != nullptr ? std::get<List>(given.value) : List{given};
}

// The same, but text is split at its commas.
List PartsOf(const OptionValue& given) {
  const auto* text = As<std::string>(given);
  if (text == nullptr) return ItemsOf(given);
  std::vector<std::string> words;
  if (!text->empty()) boost::split(words, *text, [](char c) { return c == ','; });
  List parts;
  for (std::string& word : words) parts.push_back({std::move(word)});
  return parts;
}

// Gives each item its name, from a pair or from NAME=VALUE.
List EntriesOf(std::string_view flag, const OptionValue& given, bool split_at_last = true) {
  List entries = ItemsOf(given);
  for (OptionValue& entry : entries) {
    if (entry.name) continue;
    const List pair = ItemsOf(entry);
    const std::string text = pair.empty() ? "" : TextOf(flag, pair[0]);
    const size_t equals = split_at_last ? text.rfind('=') : text.find('=');
    if (pair.size() == 2) {
      entry = {pair[1].value, text};
    } else if (pair.size() == 1 && equals != std::string::npos && equals > 0) {
      entry = {text.substr(equals + 1), text.substr(0, equals)};
    } else {
      Refuse(flag, entry, "a name and its value, as in NAME=VALUE");
    }
  }
  return entries;
}

template <typename T>
void SetOnce(std::string_view flag, const OptionValue& entry, const T& value,
             std::map<std::string, T>& into) {
  if (into.try_emplace(entry.name.value(), value).first->second != value)
    Fail("{} gives {} two different values", Option(flag), Quoted(entry.name.value()));
}

std::optional<int64_t> CountIn(const OptionValue& given) {
  const std::optional<int64_t> count = NumberIn<int64_t>(given);
  return count >= 0 ? count : std::nullopt;
}

// A range is itself, a list of its two ends, or text such as 64..256:16.
std::optional<Range> RangeIn(const OptionValue& given) {
  if (const auto* range = As<Range>(given)) return *range;
  if (const auto* ends = As<List>(given)) {
    if (ends->size() != 2 || !CountIn(ends->front())) return std::nullopt;
    if (!CountIn(ends->back()) && As<std::monostate>(ends->back()) == nullptr) return std::nullopt;
    return Range{CountIn(ends->front()).value(), CountIn(ends->back())};
  }
  const auto* text = As<std::string>(given);
  const size_t dots = text != nullptr ? text->find("..") : std::string::npos;
  if (dots == std::string::npos) return std::nullopt;
  const size_t colon = text->find(':', dots);
  const std::string end = text->substr(0, colon).substr(dots + 2);
  const auto min = ParseCount(text->substr(0, dots));
  const auto step = colon == std::string::npos ? 1 : ParseCount(text->substr(colon + 1));
  if (!min || !step || (!end.empty() && !ParseCount(end))) return std::nullopt;
  return Range{*min, ParseCount(end), *step};
}

bool IsRelation(const OptionValue& given) {
  const auto* text = As<std::string>(given);
  return text != nullptr && text->find("..") == std::string::npos &&
         text->find_first_not_of("0123456789-., ") != std::string::npos;
}

size_t IndexAmong(std::string_view flag, const OptionValue& given,
                  const std::vector<std::string_view>& words) {
  const auto found = std::ranges::find(words, TextOf(flag, given));
  if (found == words.end()) Refuse(flag, given, fmt::format("one of {}", fmt::join(words, ", ")));
  return found - words.begin();
}

template <typename Field, typename Convert>
Setter Assigning(Field& field, Convert convert) {
  return {FlagForm::kOnce, [&field, convert](std::string_view flag, const OptionValue& given) {
            field = convert(flag, given);
          }};
}

template <typename Store>
Setter ForEachEntry(Store store, bool split_at_last = true) {
  return {FlagForm::kRepeated, [=](std::string_view flag, const OptionValue& given) {
            for (const OptionValue& entry : EntriesOf(flag, given, split_at_last))
              store(flag, entry);
          }};
}

}  // namespace

Setter Into(bool& field) {
  return {FlagForm::kSwitch, [&field](std::string_view flag, const OptionValue& given) {
            if (As<std::string>(given) != nullptr) Refuse(flag, given, "true or false");
            field =
                As<bool>(given) != nullptr ? std::get<bool>(given.value) : RealOf(flag, given) != 0;
          }};
}

Setter Into(int& field) { return Assigning(field, WholeOf<int>); }
Setter Into(std::optional<int>& field) { return Assigning(field, WholeOf<int>); }
Setter Into(int64_t& field) { return Assigning(field, WholeOf<int64_t>); }
Setter Into(std::optional<double>& field) { return Assigning(field, RealOf); }
Setter Into(std::string& field) { return Assigning(field, TextOf); }
Setter Into(std::optional<std::string>& field) { return Assigning(field, TextOf); }
Setter IntoBytes(std::optional<int64_t>& field) { return Assigning(field, BytesIn); }

Setter Into(std::vector<std::string>& field) {
  return {FlagForm::kRepeated, [&field](std::string_view flag, const OptionValue& given) {
            for (const OptionValue& item : ItemsOf(given)) field.push_back(TextOf(flag, item));
          }};
}

Setter Into(std::map<std::string, int64_t>& field) {
  return ForEachEntry([&field](std::string_view flag, const OptionValue& entry) {
    const std::optional<int64_t> count = CountIn(entry);
    if (!count) Refuse(flag, entry, "one whole number from 0 up");
    SetOnce(flag, entry, *count, field);
  });
}

Setter Into(std::map<std::string, std::vector<int64_t>>& field) {
  return ForEachEntry([&field](std::string_view flag, const OptionValue& entry) {
    std::vector<int64_t> shape;
    for (const OptionValue& part : PartsOf(entry)) {
      const std::optional<int64_t> size = CountIn(part);
      if (!size) Refuse(flag, entry, "whole numbers from 0 up, as in 1,3,224,224");
      shape.push_back(*size);
    }
    SetOnce(flag, entry, shape, field);
  });
}

Setter Into(std::optional<ReuseKinds>& field) {
  return Assigning(field, [](std::string_view flag, const OptionValue& given) {
    ReuseKinds kinds{false, false, false, false};
    const std::array chosen = {&kinds.view, &kinds.inplace, &kinds.concat, &kinds.addto};
    const List parts = PartsOf(given);
    if (parts.size() == 1 && TextOf(flag, parts[0]) == "none") return kinds;
    for (const OptionValue& part : parts)
      *chosen[IndexAmong(flag, part, {"view", "inplace", "concat", "addto"})] = true;
    return kinds;
  });
}

Setter IntoMemory(std::optional<int64_t>& bytes, bool& least, bool& automatic) {
  return {FlagForm::kOnce, [&](std::string_view flag, const OptionValue& given) {
            const std::string* const word = As<std::string>(given);
            least = word != nullptr && *word == "least";
            automatic = word != nullptr && *word == "auto";
            bytes.reset();
            if (least || automatic) return;
            if (word != nullptr && word->find_first_of("0123456789") == std::string::npos)
              Refuse(flag, given, "auto, least or a size such as 512KiB or 1.5GB");
            bytes = BytesIn(flag, given);
          }};
}

Setter IntoPercent(double& field) {
  return Assigning(field, [](std::string_view flag, OptionValue given) {
    auto* const text = std::get_if<std::string>(&given.value);
    if (text != nullptr && text->ends_with('%')) text->pop_back();
    return RealOf(flag, given);
  });
}

Setter IntoDims(PlanOptions& options) {
  return ForEachEntry([&options](std::string_view flag, const OptionValue& entry) {
    if (const auto count = CountIn(entry)) return SetOnce(flag, entry, *count, options.dims);
    if (const auto range = RangeIn(entry)) return SetOnce(flag, entry, *range, options.ranges);
    if (IsRelation(entry)) return SetOnce(flag, entry, TextOf(flag, entry), options.relations);
    Refuse(flag, entry,
           "a whole number from 0 up, a range (1..32, 1.., 64..256:16) or a relation "
           "(past+sequence)");
  });
}

Setter IntoPairs(std::vector<std::pair<std::string, std::string>>& field, bool split_at_last) {
  const auto store = [&field](std::string_view flag, const OptionValue& entry) {
    field.emplace_back(entry.name.value(), TextOf(flag, entry));
  };
  return ForEachEntry(store, split_at_last);
}

Setter IntoWord(std::string& field, const std::vector<std::string_view>& words) {
  return OneOf(words, [&field, words](size_t index) { field = words[index]; });
}

Setter OneOf(std::vector<std::string_view> words, std::function<void(size_t)> choose) {
  return {FlagForm::kOnce, [words = std::move(words), choose = std::move(choose)](
                               std::string_view flag, const OptionValue& given) {
            choose(IndexAmong(flag, given, words));
          }};
}

}  // namespace onnx_memopt
