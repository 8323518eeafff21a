#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onnx_memopt/options.h"
#include "onnx_memopt/plan/format/ranges.h"
#include "onnx_memopt/plan/format/reuse.h"

// The plan as it is stored. docs/reference/plan-format.md says what each field means.
namespace onnx_memopt {

inline constexpr std::string_view kPlanKey = "onnx_memopt.plan";
// The metadata entry that marks an output of `shrink`.
inline constexpr std::string_view kShrunkKey = "onnx_memopt.shrunk";
inline constexpr int kPlanFormat = 1;
// What `requires` may hold, in the order of the bits in reader.h. The kinds of reuse come first.
inline constexpr std::array<std::string_view, 9> kRequirements = {
    "view",     "inplace",        "concat",        "addto",  "fused",
    "memories", "ranged_scratch", "growing_state", "overlap"};

struct PlannedTensor {
  std::string name;
  std::string scope;
  int64_t bytes = 0;
  int64_t offset = 0;
  int64_t storage_offset = 0;
  int32_t storage = 0;
  int32_t memory = 0;
  int32_t element_type = 0;  // A TensorProto.DataType.
  // If `bound`, `bytes` and each dimension are the most that a run can need; -1 is unknown.
  std::optional<std::vector<int64_t>> shape;
  bool bound = false;
  bool training = false;  // Stored apart: it belongs to the training step.
  Reuse reuse = Reuse::kNone;
  std::string of;

  bool operator==(const PlannedTensor&) const = default;
};

struct UnplannedValue {
  std::string name;
  std::string scope;
  std::string reason;
  bool training = false;

  bool operator==(const UnplannedValue&) const = default;
};

// `output` ends a run at the address where `input` starts the next.
struct PlannedState {
  std::string input;
  std::string output;
  bool grows = false;  // The node that writes `output` adds rows to `input` where that lies.

  bool operator==(const PlannedState&) const = default;
};

// Main-graph nodes, by rising position, that run as one kernel where the last of them stands.
struct FusedGroup {
  std::vector<int32_t> nodes;

  bool operator==(const FusedGroup&) const = default;
};

// A kernel's workspace. A fused group's belongs to its last node.
struct PlannedScratch {
  int32_t node = 0;
  std::string scope;
  int64_t bytes = 0;
  int64_t offset = 0;
  int32_t storage = 0;
  int32_t memory = 0;

  bool operator==(const PlannedScratch&) const = default;
};

inline std::string NameOf(const PlannedScratch& scratch) {
  return "the scratch of node " + std::to_string(scratch.node);
}

// The stretch of the arena's addresses that one of several memories holds.
struct PlannedMemory {
  std::string name;
  int64_t base = 0;
  int64_t bytes = 0;
  int64_t alignment = 1;

  bool operator==(const PlannedMemory&) const = default;
};

// Whole pages, counted from the start of a memory or of the weights.
struct ReadCount {
  bool weights = false;
  int32_t memory = 0;
  int64_t offset = 0;
  int64_t bytes = 0;
  int32_t count = 1;

  bool operator==(const ReadCount&) const = default;
};

// Where the weights' read counts take a constant to be.
struct PlacedWeight {
  std::string name;
  std::string scope;
  int64_t offset = 0;
  int64_t bytes = 0;

  bool operator==(const PlacedWeight&) const = default;
};

struct Plan {
  std::string fingerprint;
  std::vector<std::string> shape_constants;
  std::string strategy;
  int64_t alignment = 1;

  std::map<std::string, int64_t> dims;
  std::map<std::string, std::vector<int64_t>> shapes;
  std::map<std::string, int64_t> bounds;
  std::vector<std::string> assumed_defaults;

  ReuseSet required;
  std::vector<std::string> inplace_ops;
  bool overlap = false;  // Some output overlaps its input, as far as the target allows.
  bool keep_inputs = false;
  bool external_io = false;
  bool constants_in_arena = false;
  std::vector<std::string> kept;
  std::vector<PlannedState> state;

  int64_t arena_bytes = 0;
  int64_t lower_bound = 0;
  std::optional<int64_t> any_order_bound;
  std::vector<int64_t> storages;
  std::vector<PlannedTensor> tensors;
  std::vector<UnplannedValue> unplanned;
  // Positions in the main graph. The training step's nodes count on from its end.
  std::vector<int32_t> skipped_nodes;
  // The position of the training step's first node, if the model has such a step.
  std::optional<int32_t> first_training_node;

  std::string target;  // The target file's JSON, or nothing.
  std::string target_name;
  std::vector<FusedGroup> fused;
  std::vector<PlannedScratch> scratch;
  std::vector<PlannedMemory> memories;  // Empty if there is only one.
  std::vector<ReadCount> read_counts;
  std::vector<PlacedWeight> weight_layout;

  std::optional<Ranges> ranges;

  // Of the target's memory with this index.
  int64_t BytesIn(size_t memory) const {
    return memories.empty() ? arena_bytes : memories[memory].bytes;
  }

  // Scratch then moves with the binding, which a runtime must know of.
  bool HasRangedScratch() const { return ranges && !scratch.empty(); }

  bool HasGrowingState() const { return std::ranges::any_of(state, &PlannedState::grows); }
  // For each of kRequirements, whether the plan has it.
  std::array<bool, kRequirements.size()> Requirements() const {
    return {required.Has(Reuse::kView),
            required.Has(Reuse::kInplace),
            required.Has(Reuse::kConcat),
            required.Has(Reuse::kAddto),
            !fused.empty(),
            !memories.empty(),
            HasRangedScratch(),
            HasGrowingState(),
            overlap};
  }

  bool operator==(const Plan&) const = default;
};

// In the order of Strategy.
inline constexpr std::array<std::string_view, 5> kStrategyNames = {"best", "wic", "shared", "pool",
                                                                   "naive"};

}  // namespace onnx_memopt
