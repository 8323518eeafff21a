#pragma once

#include "onnx_memopt/run/session/phase_draft.h"
#include "onnx_memopt/shrink/parts/split_work.h"

namespace onnx_memopt::session {

Peak PeakOf(const Model& model, const parts::Work& work, const parts::OpOrder& order);

// Turns a draft and its chosen loops into steps. Weights are streamed for as long as that takes no
// more than `streaming_seconds` in all, and the others stay resident.
std::unique_ptr<Phase> LowerPhase(const Model& model, const Settings& settings,
                                  const Weights& weights, KernelCache& kernels, PhaseDraft& draft,
                                  const parts::Split& split, double streaming_seconds);

}  // namespace onnx_memopt::session
