#pragma once

#include <map>
#include <mutex>

#include "onnx_memopt/run/session/footprint.h"
#include "onnx_memopt/run/session/phase_planner.h"
#include "onnx_memopt/run/session/step_runner.h"

namespace onnx_memopt::session {

using Inputs = std::map<ValueId, runtime::ValueRef>;

// What a run was found to need.
struct RunReport {
  Footprint footprint;
  std::string inputs;              // "image float[1,3,224,224]".
  std::vector<std::string> loops;  // In words.
};

// Where a run's outputs go, if the caller has memory of its own for them.
struct OutputSink {
  OutputMaker make;
  bool is_in_pool = false;  // It allocates from the thread's account.
};

// Runs a prepared model within its pool's limit. Several threads may run it at once, unless it has
// state.
class Engine final : public runtime::SpareHolder {
 public:
  // Throws CheckFailed if no run could keep the limit.
  static std::shared_ptr<Engine> Open(Model model, WeightFile file, Settings settings);

  // The inputs are only read. Returns a value of the caller's own for each of the model's outputs,
  // and nothing for a state. Throws CheckFailed, before it allocates, if the run would not fit.
  std::vector<runtime::ValueRef> Run(const Inputs& inputs, const OutputSink& sink = {});

  // What a run would need for inputs of these shapes, as far as the shapes decide it. It reads no
  // input, and runs nothing. The weights are those that it would keep if it had room.
  struct Forecast {
    RunReport report;
    bool is_complete = false;
    int64_t wanted_bytes = 0;  // With all the weights that it reads resident or packed.
  };
  Forecast ForecastFor(const Inputs& inputs);

  const Model& model() const { return model_; }
  const Settings& settings() const { return settings_; }
  // From each state's input to its output.
  const std::map<ValueId, ValueId>& state() const { return state_; }
  // A copy; nothing before the first run.
  runtime::ValueRef ValueOfState(ValueId input);
  void ResetState();
  // Gives back free pages and resident weights.
  void ReleaseMemory();

  RunReport last_run() const;
  RunReport largest_run() const;

  void GiveWay(int64_t bytes) override;

 private:
  friend class SessionRun;

  Engine(Model model, WeightFile file, Settings settings);

  void RequireCountable() const;
  std::unique_lock<std::mutex> TakeTurn();
  std::vector<int64_t> FirstShapeOf(ValueId state, const Inputs& fed) const;
  void RequireRoomInState(ValueId input) const;
  Footprint FootprintAt(const Peak& peak, int64_t held, int64_t interface) const;
  [[noreturn]] void FailAsTooLarge(const std::string& inputs, const Footprint& least,
                                   NodeId at) const;
  // A sentence that names the dimension along which a state grows without end, if one does.
  std::string EndlessState() const;
  void Record(RunReport report);

  const Model model_;
  const Settings settings_;
  runtime::Account kept_;
  const Program program_;
  Weights weights_;
  KernelCache kernels_;
  PhasePlanner planner_;
  // Whether a small run may be one call to ONNX Runtime.
  std::atomic<bool> may_run_whole_;

  std::map<ValueId, ValueId> state_;
  runtime::Account state_account_;
  std::mutex turn_;
  int turn_forks_ = runtime::ForkCount();
  Inputs state_values_;
  bool state_is_damaged_ = false;

  RunReport last_run_;
  RunReport largest_run_;
};

}  // namespace onnx_memopt::session
