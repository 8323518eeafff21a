#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "onnx_memopt/error.h"

namespace onnx_memopt {

// A model file, or with `bytes` a serialized ModelProto. `path` then only names the model in errors
// and says where its external data lies. The bytes are copied.
struct ModelSource {
  std::filesystem::path path;
  std::optional<std::string_view> bytes = std::nullopt;
};

// A model with a verified plan embedded in it. Threads may share one.
//
// Every function throws Error on bad input, and CheckFailed if a check or a budget fails.
class PlannedModel {
 public:
  // `flags` are those of the command of that name, such as {"--dim=batch=1", "--keep-inputs"}.
  static PlannedModel Plan(const ModelSource& source, const std::vector<std::string>& flags = {});
  // Rewrites the model so that it needs a smaller arena, and plans that.
  static PlannedModel Shrink(const ModelSource& source, const std::vector<std::string>& flags = {});
  // From a model that was planned for a range, the plain plan for one binding.
  static PlannedModel Resolve(const ModelSource& source, const std::vector<std::string>& flags);
  // Verifies the plan that a model already holds.
  static PlannedModel Open(const ModelSource& source);

  // Its ModelSource's, made absolute: the external data stays where it was found.
  const std::filesystem::path& path() const;
  int64_t arena_bytes() const;
  const std::vector<std::string>& warnings() const;

  // The embedded text.
  std::string PlanJson() const;
  // What `show`, `show --json` and `report` give. After Shrink, the summaries list the rewrites.
  std::string SummaryText() const;
  std::string SummaryJson() const;
  std::string ReportHtml() const;

  // Writes the model whole or not at all, with its external data beside it. Returns warnings.
  std::vector<std::string> Save(const std::filesystem::path& path) const;
  // The ModelProto.
  std::string Serialize() const;

 private:
  struct State;
  explicit PlannedModel(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

// A model's embedded plan, checked for form but not against the model. Throws Error.
std::string ReadPlanJson(const ModelSource& source);

}  // namespace onnx_memopt
