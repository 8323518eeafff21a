#pragma once

#include <list>

#include "onnx_memopt/run/session/phase_draft.h"

namespace onnx_memopt::session {

// Plans phases as their shapes arrive, and remembers the latest. It runs nothing and times nothing,
// so the same shapes and the same room always give the same plan.
class PhasePlanner {
 public:
  // All must outlive it.
  PhasePlanner(const Model& model, const Program& program, const Weights& weights,
               const Settings& settings, KernelCache& kernels, runtime::Account& kept);

  // Thrown if no plan fits, with the least that one needs beyond what the run holds.
  struct TooLarge {
    Peak least;
    int64_t output_bytes = 0;
  };

  // The phase that starts at this position, for a run that holds `held` bytes. Its peak is at most
  // `most`, and what the limit has room for.
  std::shared_ptr<const Phase> Plan(ScopeId scope, size_t position, const Values& values,
                                    int64_t held, int64_t most = INT64_MAX);

 private:
  using Remembered = std::list<std::shared_ptr<const Phase>>;

  // For the peak of a phase that takes over `given` bytes.
  int64_t Room(int64_t held, int64_t given) const;
  std::shared_ptr<const Phase> MakeGrowing(ScopeId scope, size_t position, const Values& values,
                                           int64_t held, const Phase& last);
  std::shared_ptr<const Phase> Make(PhaseDraft draft, int64_t held, int64_t most);
  void Remember(Remembered& remembered, std::shared_ptr<const Phase> phase);

  const Model& model_;
  const Weights& weights_;
  const Settings& settings_;
  KernelCache& kernels_;
  runtime::Account& kept_;
  PhaseDrafter drafter_;
  std::map<std::pair<ScopeId, size_t>, Remembered> remembered_;  // The last used is first.
  int64_t remembered_bytes_ = 0;
  int exact_plans_owed_ = 0;  // After a plan for several lengths could not be made.
};

}  // namespace onnx_memopt::session
