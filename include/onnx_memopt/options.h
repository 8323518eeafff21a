#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Later releases add fields at the end, so set them by name. docs/reference/command-line.md
// describes each under the flag that stands in its comment.
namespace onnx_memopt {

// The values min, min + step, ... up to max. A range without `max` is open.
struct Range {
  int64_t min = 0;
  std::optional<int64_t> max = std::nullopt;
  int64_t step = 1;
  bool operator==(const Range&) const = default;
};

enum class Strategy : uint8_t { kBest, kWic, kShared, kPool, kNaive };

struct ReuseKinds {
  bool view = true;
  bool inplace = true;
  bool concat = true;
  bool addto = false;
};

struct PlanOptions {
  std::map<std::string, int64_t> dims = {};                     // --dim batch=1
  std::map<std::string, Range> ranges = {};                     // --dim batch=1..32
  std::map<std::string, std::string> relations = {};            // --dim total=past+sequence
  std::map<std::string, std::vector<int64_t>> shapes = {};      // --shape
  std::map<std::string, int64_t> bounds = {};                   // --bound
  Strategy strategy = Strategy::kBest;                          // --strategy
  std::optional<ReuseKinds> reuse = std::nullopt;               // --reuse
  bool reorder = true;                                          // --no-reorder
  std::optional<int64_t> alignment = std::nullopt;              // --alignment
  bool keep_inputs = false;                                     // --keep-inputs
  bool external_io = false;                                     // --external-io
  bool constants_in_arena = false;                              // --constants arena
  std::vector<std::string> keep = {};                           // --keep
  std::vector<std::pair<std::string, std::string>> state = {};  // --state: input and output
  std::optional<std::string> target = std::nullopt;             // --target
  std::vector<std::pair<std::string, std::string>> pins = {};   // --pin: tensor and memory
  std::optional<int64_t> budget = std::nullopt;                 // --budget
  int effort = 1;                                               // --effort
  std::optional<double> timeout_seconds = std::nullopt;         // --timeout
};

struct ShrinkOptions {
  PlanOptions plan = {};
  double max_extra_compute = 15;  // --max-extra-compute, in percent
  bool check = false;             // --check
  // Is given the lines that the command prints while it works.
  std::function<void(std::string_view line)> progress = nullptr;
  bool last_token = false;  // --last-token
};

struct PrepareOptions {
  PlanOptions plan = {};
  std::optional<int64_t> memory = std::nullopt;  // --memory SIZE
  bool least_memory = false;                     // --memory least
  bool last_token = false;                       // --last-token
  std::function<void(std::string_view line)> progress = nullptr;
  bool as_operator = false;  // --operator
  bool auto_memory = false;  // --memory auto
};

struct CompileOptions {
  std::map<std::string, int64_t> dims = {};                     // --dim
  std::map<std::string, std::vector<int64_t>> shapes = {};      // --shape
  bool int8_io = false;                                         // --io int8
  std::string prefix = "model";                                 // --prefix
  std::optional<int64_t> budget = std::nullopt;                 // --budget
  bool overlap = true;                                          // --no-overlap
  bool check = false;                                           // --check
  std::vector<std::pair<std::string, std::string>> state = {};  // --state: input and output
};

}  // namespace onnx_memopt
