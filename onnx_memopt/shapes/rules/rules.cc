#include "onnx_memopt/shapes/rules/rules.h"

#include <array>
#include <boost/unordered/unordered_flat_map.hpp>

namespace onnx_memopt {
namespace {

constexpr std::string_view kNchwcDomain = "com.microsoft.nchwc";

struct Domain {
  std::string_view name;
  std::string_view prefix;
};

// The empty prefix matches everything, so it is last.
constexpr auto kDomains = std::to_array<Domain>({{kMicrosoftDomain, "ms."},
                                                 {kNchwcDomain, "nchwc."},
                                                 {"ai.onnx.ml", "ml."},
                                                 {"ai.onnx.preview.training", "training."},
                                                 {"ai.onnx.preview", "preview."},
                                                 {"", ""}});

using RulesByDomain =
    std::array<boost::unordered_flat_map<std::string_view, const Rule*>, kDomains.size()>;

void Add(const Rule& rule, RulesByDomain& rules) {
  for (size_t begin = 0; begin < rule.operators.size();) {
    const size_t end = std::min(rule.operators.find(' ', begin), rule.operators.size());
    const std::string_view name = rule.operators.substr(begin, end - begin);
    size_t domain = 0;
    while (!name.starts_with(kDomains[domain].prefix)) ++domain;
    rules[domain].emplace(name.substr(kDomains[domain].prefix.size()), &rule);
    begin = end + 1;
  }
}

RulesByDomain AllRules() {
  RulesByDomain rules;
  for (const auto table : {ElementwiseRules(), ReshapingRules(), IndexingRules(), GeneratingRules(),
                           ReducingRules(), WindowRules(), NetworkRules(), AttentionRules(),
                           ClassicalRules(), SequenceRules(), ControlFlowRules()}) {
    for (const Rule& rule : table) Add(rule, rules);
  }
  return rules;
}

}  // namespace

const Rule* FindRule(const Node& node) {
  static const RulesByDomain rules = AllRules();
  for (size_t domain = 0; domain < kDomains.size(); ++domain) {
    if (node.domain != kDomains[domain].name) continue;
    const auto found = rules[domain].find(node.op_type);
    return found != rules[domain].end() ? found->second : nullptr;
  }
  return nullptr;
}

}  // namespace onnx_memopt
