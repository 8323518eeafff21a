#pragma once

#include <optional>

#include "onnx_memopt/run/session/settings.h"
#include "onnx_memopt/shrink/parts/work.h"

// How a session calls a kernel, and what memory that takes.
namespace onnx_memopt::session {

// Whether the node's kernel is given its weights when it is made.
bool HoldsWeights(const Node& node);
bool IsRecurrent(const Node& node);
// Whether it is a mixture that is fed its experts, and not given them to pack. That is slower, but
// packing takes several times the size of them all.
bool IsRouted(const parts::Net& net, const rewrite::Op& op, const Settings& settings);
inline constexpr int64_t kMostRoutedRows = 128;
inline constexpr size_t kRouterWeightsSlot =
    14;  // Like the scores, they have a row for each token.
// How many time steps a recurrent layer is called for at a time, or how many tokens causal
// attention is. Nothing if all.
std::optional<int64_t> StepsPerCall(const parts::Net& net, const rewrite::Op& op);
// Whether a product of few rows is faster with its operands swapped.
bool GainsFromSwapping(const parts::Net& net, const rewrite::Op& op);

struct Scratch {
  int64_t bytes = 0;
  bool is_bound = true;  // Or else a guess.
  int64_t heap = 0;      // Among the bytes.
};
Scratch ScratchOf(const parts::Net& net, const rewrite::Op& op, const Settings& settings);

}  // namespace onnx_memopt::session
