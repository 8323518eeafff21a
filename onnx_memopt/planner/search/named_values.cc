#include "onnx_memopt/planner/search/named_values.h"

#include <algorithm>
#include <set>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"

namespace onnx_memopt {
namespace {

ValueId MainGraphValue(const Model& model, std::string_view flag, std::string_view name) {
  if (const ValueId value = model.Find(kMainScope, name)) return value;
  std::vector<ValueId> all;
  for (const ValueId value : model.values().ids()) {
    if (model[value].scope == kMainScope) all.push_back(value);
  }
  Fail("{}: the main graph has no tensor {}{}", Option(flag), Quoted(name),
       Suggestion(name, model.NamesOf(all)));
}

class StateMatcher {
 public:
  explicit StateMatcher(const Model& model)
      : model_(model),
        main_(model[kMainScope]),
        outputs_(main_.outputs.begin(), main_.outputs.end()) {}

  // The command line splits INPUT=OUTPUT at its first `=`, but the input's name may hold one too.
  std::vector<StatePair> Match(const NamePair& given) const {
    auto [left, right] = given;
    while (true) {
      if (std::vector<StatePair> pairs = Match(left, right); !pairs.empty()) return pairs;
      const size_t equals = right.find('=');
      if (equals == std::string::npos) FailAsUnmatched(given.first, given.second);
      left += "=" + right.substr(0, equals);
      right.erase(0, equals + 1);
    }
  }

 private:
  ValueId Input(std::string_view name) const {
    const ValueId value = model_.Find(kMainScope, name);
    return value && (model_[value].origin == Origin::kInput || model_[value].overridable)
               ? value
               : ValueId();
  }

  ValueId Output(std::string_view name) const {
    const ValueId value = model_.Find(kMainScope, name);
    return outputs_.contains(value) ? value : ValueId();
  }

  std::vector<StatePair> Match(std::string_view left, std::string_view right) const {
    if (Input(left) && Output(right)) return {{Input(left), Output(right)}};
    const size_t left_star = left.find('*');
    const size_t right_star = right.find('*');
    if (left_star == std::string_view::npos || right_star == std::string_view::npos) return {};
    std::vector<StatePair> pairs;
    for (const ValueId input : main_.inputs) {
      const std::string_view name = model_[input].name;
      if (!Input(name) || name.size() + 1 < left.size() ||
          !name.starts_with(left.substr(0, left_star)) ||
          !name.ends_with(left.substr(left_star + 1))) {
        continue;
      }
      const std::string_view starred = name.substr(left_star, name.size() + 1 - left.size());
      if (const ValueId output = Output(std::string(right).replace(right_star, 1, starred))) {
        pairs.push_back({input, output});
      }
    }
    return pairs;
  }

  [[noreturn]] void FailAsUnmatched(std::string_view left, std::string_view right) const {
    const Message option = Option("--state", {TextEntry(left, right)});
    if (std::ranges::count(left, '*') + std::ranges::count(right, '*') > 0) {
      Fail("{}: no input and output match it; it takes one * on each side", option);
    }
    if (!Input(left)) {
      Fail("{}: {} is not an input{}", option, Quoted(left),
           Suggestion(left, model_.NamesOf(main_.inputs)));
    }
    Fail("{}: {} is not an output{}", option, Quoted(right),
         Suggestion(right, model_.NamesOf(main_.outputs)));
  }

  const Model& model_;
  const Scope& main_;
  std::set<ValueId> outputs_;
};

}  // namespace

std::vector<ValueId> ResolveKept(const Model& model, std::span<const std::string> names) {
  return Collect(names, [&](const auto& name) { return MainGraphValue(model, "--keep", name); });
}

std::vector<Pin> ResolvePins(const Model& model, const Target& target,
                             std::span<const NamePair> given) {
  const std::vector<std::string> memories = Collect(target.memories, &Memory::name);
  std::vector<Pin> pins;
  for (const auto& [tensor, name] : given) {
    const auto memory = std::ranges::find(memories, name);
    if (memory == memories.end()) {
      Fail("{}: the target has no memory {}{}", Option("--pin", {TextEntry(tensor, name)}),
           Quoted(name), Suggestion(name, memories));
    }
    const Pin pin{MainGraphValue(model, "--pin", tensor),
                  static_cast<int32_t>(memory - memories.begin())};
    const auto earlier = std::ranges::find(pins, pin.value, &Pin::value);
    if (earlier != pins.end() && earlier->memory != pin.memory)
      Fail("{} gives {} two different memories", Option("--pin"), Quoted(model[pin.value].name));
    pins.push_back(pin);
  }
  return pins;
}

std::vector<StatePair> ResolveState(const Model& model, std::span<const NamePair> patterns) {
  std::vector<StatePair> pairs;
  std::set<std::pair<ValueId, ValueId>> seen;
  const auto add = [&](std::span<const StatePair> found) {
    for (const StatePair& pair : found) {
      if (seen.emplace(pair.current, pair.next).second) pairs.push_back(pair);
    }
  };
  for (const NamePair& pattern : patterns) add(StateMatcher(model).Match(pattern));
  add(model.training_updates());
  return pairs;
}

}  // namespace onnx_memopt
