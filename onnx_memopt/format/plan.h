#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onnx_memopt/format/reuse.h"

// The plan as it is stored. docs/plan-format.md says what each field means.
namespace onnx_memopt {

inline constexpr std::string_view kPlanKey = "onnx_memopt.plan";
inline constexpr int kPlanFormat = 1;

struct PlannedTensor {
  std::string name;
  std::string scope;
  int64_t bytes = 0;
  int64_t offset = 0;
  int64_t storage_offset = 0;
  int32_t storage = 0;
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

  bool operator==(const PlannedState&) const = default;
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

  bool operator==(const Plan&) const = default;
};

}  // namespace onnx_memopt
