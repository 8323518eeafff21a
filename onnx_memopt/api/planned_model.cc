#include <mutex>

#include "onnx_memopt/api/planning.h"
#include "onnx_memopt/api/spelling.h"
#include "onnx_memopt/model/io/load.h"
#include "onnx_memopt/model/io/save.h"
#include "onnx_memopt/report/html.h"

namespace onnx_memopt {
namespace {

template <typename Job>
PlannedModel PublishForCpp(Job job) {
  return SpeltFor(Caller::kCpp, [&] { return Publish(job(), Caller::kCpp); });
}

}  // namespace

struct PlannedModel::State : Planning {
  State(Planning planning, Caller caller)
      : Planning(std::move(planning)), warnings(Respell(result.warnings, caller)) {}

  std::filesystem::path path = model.folder() / model.path().filename();
  std::vector<std::string> warnings;
  // For a while, saving may change where the weights say that they lie.
  std::mutex writing;
};

struct PlannedModelMaker {
  static PlannedModel Make(Planning planning, Caller caller) {
    return PlannedModel(std::make_shared<PlannedModel::State>(std::move(planning), caller));
  }
};

PlannedModel::PlannedModel(std::shared_ptr<State> state) : state_(std::move(state)) {}

PlannedModel Publish(Planning planning, Caller caller) {
  planning.RequireFit();
  return PlannedModelMaker::Make(std::move(planning), caller);
}

PlannedModel PlanModel(const ModelSource& source, const PlanOptions& options) {
  return PublishForCpp([&] { return PlanJob(source, options); });
}

PlannedModel ShrinkModel(const ModelSource& source, const ShrinkOptions& options) {
  return PublishForCpp([&] { return ShrinkJob(source, options); });
}

PlannedModel ResolveModel(const ModelSource& source, const std::map<std::string, int64_t>& dims) {
  return PublishForCpp([&] { return ResolveJob(source, dims); });
}

PlannedModel PlannedModel::Open(const ModelSource& source) {
  return Publish(OpenJob(source), Caller::kCpp);
}

const std::filesystem::path& PlannedModel::path() const { return state_->path; }

int64_t PlannedModel::arena_bytes() const { return state_->result.plan.arena_bytes; }

const std::vector<std::string>& PlannedModel::warnings() const { return state_->warnings; }

std::string PlannedModel::PlanJson() const {
  return std::string(state_->model.Metadata(kPlanKey).value());
}

std::string PlannedModel::SummaryText() const { return state_->Summary(false); }
std::string PlannedModel::SummaryJson() const { return state_->Summary(true); }
std::string PlannedModel::ReportHtml() const { return HtmlReport(state_->model, state_->result); }

std::vector<std::string> PlannedModel::Save(const std::filesystem::path& path) const {
  const std::scoped_lock lock(state_->writing);
  if (state_->detached_weights.empty()) return state_->Save(path);
  // Saving takes those weights out of the model, and this one may be saved again.
  Planning copy(ParseModel(SerializeModel(state_->model), state_->path));
  copy.original_weights = state_->original_weights;
  copy.target = state_->target;
  copy.detached_weights = state_->detached_weights;
  return copy.Save(path);
}

std::string PlannedModel::Serialize() const {
  const std::scoped_lock lock(state_->writing);
  return SerializeModel(state_->model);
}

std::string ReadPlanJson(const ModelSource& source) {
  const Model model = LoadSource(source);
  ReadEmbeddedPlan(model);
  return std::string(model.Metadata(kPlanKey).value());
}

}  // namespace onnx_memopt
