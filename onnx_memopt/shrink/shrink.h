#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onnx_memopt/model/io/model.h"
#include "onnx_memopt/ort/stock/prediction.h"
#include "onnx_memopt/planner/search/planner.h"
#include "onnx_memopt/shrink/rewrite.h"

namespace onnx_memopt {

// ShrinkOptions once its target is loaded.
struct RewriteOptions {
  PlannerOptions plan;
  std::optional<int64_t> budget;
  double max_extra_compute = 15;  // In percent of the model's arithmetic.
  std::function<void(std::string_view line)> progress;
  // For a subgraph that is shrunk as a model: those that it goes back into, outermost first.
  std::vector<const Model*> enclosing;
};

struct ShrinkResult {
  struct Original {
    Model model;
    Shapes shapes;
  };

  Model model;  // The plan is not yet verified or embedded.
  PlannerResult planned;
  std::optional<Original> original;  // Absent if nothing was rewritten.
  int64_t arena_before = 0;
  int64_t interface_bytes = 0;  // What the inputs or the outputs alone need: no arena is less.
  double arithmetic_before = 0;
  // These two are estimated.
  double time_before = 0;
  double extra_time_percent = 0;
  size_t nodes_before = 0;
  stock::Prediction stock_before;
  std::vector<Rewrite> rewrites;
  // The limits that the search had.
  double max_extra_compute = 0;
  std::optional<int64_t> budget;
  // What the model now enforces, because the rewrites rely on it.
  std::map<std::string, int64_t> fixed_dims;
  std::vector<std::string> fixed_shapes;    // Inputs whose declared shapes were open.
  std::vector<std::string> fixed_defaults;  // Inputs with a default, which are now constants.
  // Weights cut out of external ones, which the model holds itself until SaveShrunk.
  std::vector<std::string> detached_weights;
  std::vector<Message> warnings;

  double ExtraComputePercent() const;
};

// Rewrites the model so that its arena is smaller, and plans it. If no rewrite fits the budget, the
// result is the least that was reached.
ShrinkResult Shrink(Model model, const RewriteOptions& options);

// As SaveModel, but detached weights go to a new file beside `path`, with the other external ones.
// The model then no longer finds its weights. Returns warnings.
std::vector<std::string> SaveShrunk(Model& model, std::span<const std::string> detached_weights,
                                    const std::filesystem::path& path);

}  // namespace onnx_memopt
