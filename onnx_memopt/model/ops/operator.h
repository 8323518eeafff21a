#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>

#include "onnx_memopt/model/io/model.h"
#include "onnx_memopt/model/shapes/op.h"

// All that the planner knows of an operator stands in one entry. docs/internals/operators.md shows
// how to write one.
namespace onnx_memopt {

inline constexpr size_t kAny = SIZE_MAX;

// The most that an operator has in any version up to LastKnownOpset. A node that has more is not
// recognized, and is treated as an unknown operator.
struct Signature {
  size_t inputs = 0;
  size_t outputs = 0;
  std::string_view attributes;  // Separated by spaces.
};

// For each output that equals a run of the first input's bytes: where that run starts.
using ViewStarts = boost::container::small_vector<std::optional<Expr>, 1>;

enum class Randomness : uint8_t { kNever, kAlways, kInTraining };

// What the planner may assume of the operator's kernel. The defaults share nothing.
struct Aliasing {
  // Bit i: the first output may be written over input i.
  uint8_t inplace_inputs = 0;
  // It combines its inputs from left to right, so of three or more it may overwrite only the first.
  bool variadic = false;
  // For doubles, ONNX Runtime's kernel reads the input again after it has written the output.
  bool rereads_doubles = false;
  // One of the functions in views.h.
  ViewStarts (*view)(const Node&, const Shapes&) = nullptr;
  // It lays its inputs side by side along `axis`, as Concat does.
  bool joins_inputs = false;
  // It adds its inputs, so their producers could accumulate into its output.
  bool sums_inputs = false;
  // The input of which it reads only the shape or the type.
  int8_t unread_input = -1;
  Randomness random = Randomness::kNever;
  // Its output is a sequence or an optional that may point at its inputs.
  bool holds_inputs = false;
};

// How `shrink` and a session compute a slice of the output from slices of the inputs, and what
// arithmetic they count. Each is named after the operator that it is typical of; shrink/maps/
// implements them.
enum class Slicing : uint8_t {
  kNone,
  kElementwise,  // With broadcasting, and one operation for each element.
  kCopy,         // The same with no arithmetic.
  kQuantization,
  kBatchNormalization,
  kInstanceNormalization,
  kPerSample,
  kLayerNormalization,
  kSoftmax,
  kAcrossChannels,
  kReduction,
  kGlobalPool,
  kConvolution,
  kIntegerConvolution,
  kFusedConvolution,  // These three end in an activation or a scale, so their sums cannot be split.
  kFusedMatMul,
  kFusedGemm,
  kTransposedConvolution,
  kPool,
  kPad,
  kResize,
  kBlocks,
  kReorder,  // These two are for images in blocks of channels.
  kBlockedResize,
  kScaledMatMul,
  kFusedAttention,
  kMatMul,
  kIntegerMatMul,
  kPackedMatMul,
  kGemm,
  kAttention,
  kEinsum,
  kReshape,
  kTranspose,
  kConcat,
  kQuantizedConcat,
  kSplit,
  kSlice,
  kGather,
  kExpand,
  kTile,
  kFill,
};

struct Operator {
  // One or more operators that are alike in all the rest, separated by spaces. A prefix gives the
  // domain: none for ai.onnx, "ms." for com.microsoft, "nchwc." for com.microsoft.nchwc, "ml." for
  // ai.onnx.ml, "preview." for ai.onnx.preview and "training." for ai.onnx.preview.training.
  std::string_view names;
  Signature signature;
  ShapeRule shape;
  Aliasing aliasing;
  Slicing slicing = Slicing::kNone;
};

// Every entry, by domain and operator.
std::map<std::pair<std::string_view, std::string_view>, const Operator*> AllOperators();

// The node's entry, if that was written for all that the node has: its opset version, its inputs
// and outputs, and its attributes. Otherwise null.
const Operator* Recognize(const Node& node);

// The same for shape inference, which also reports what it did not recognize.
RuleLookup FindShapeRule(const Node& node);

// A node that is not recognized keeps only those facts of its entry that ask for care.
Aliasing AliasingOf(const Node& node);

// Whether equal inputs may give other outputs on the next run.
bool IsRandom(const Node& node, const Aliasing& aliasing, const Shapes& shapes);

}  // namespace onnx_memopt
