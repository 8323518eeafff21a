#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "onnx_memopt/api/spelling.h"
#include "onnx_memopt/plan/steps/plan_result.h"
#include "onnx_memopt/planner.h"

// The jobs that end in a planned model. Their errors spell options as flags; see spelling.h.
namespace onnx_memopt {

// A plan that misses its budget is not embedded, but can still be summarized.
struct Planning {
  explicit Planning(Model loaded);

  bool Fits() const;
  // Throws CheckFailed, with what holds the peak, unless it fits.
  void RequireFit() const;
  std::string Summary(bool as_json) const;
  // Returns warnings. The model then no longer finds its `detached_weights`.
  std::vector<std::string> Save(const std::filesystem::path& path);

  Model model;
  PlanResult result;
  std::optional<int64_t> budget;
  // Saving must leave these files alone.
  std::vector<std::filesystem::path> original_weights;
  std::optional<std::string> target;
  // These three come from `shrink` alone.
  std::optional<std::string> shrink_text;
  std::optional<std::string> shrink_json;
  std::vector<std::string> detached_weights;
};

Model LoadSource(const ModelSource& source);

Planning PlanJob(const ModelSource& source, const PlanOptions& options);
Planning ShrinkJob(const ModelSource& source, const ShrinkOptions& options);
Planning ResolveJob(const ModelSource& source, const std::map<std::string, int64_t>& dims);
// Verifies the plan that the model already holds.
Planning OpenJob(const ModelSource& source);

// Throws CheckFailed unless it fits. Its warnings spell options as the caller does.
PlannedModel Publish(Planning planning, Caller caller);

}  // namespace onnx_memopt
