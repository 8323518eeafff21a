#include "onnx_memopt/runtime/loaded_model.h"

namespace onnx_memopt::runtime {

LoadedModel::LoadedModel(Model model, const ExecutorOptions& options)
    : model_(std::move(model)),
      verified_(ReadVerifiedPlan(model_)),
      kernels_(model_, options.threads) {
  if (verified_.plan.fused.empty() && verified_.plan.kept.empty()) kernels_.ConsumeWeights(model_);
  interpreter_.emplace(model_, verified_.plan, verified_.shapes, kernels_, options.layout);
}

}  // namespace onnx_memopt::runtime
