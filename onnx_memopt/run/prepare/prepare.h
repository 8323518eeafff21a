#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "onnx_memopt/base/platform/unnamed_file.h"
#include "onnx_memopt/model/shapes/assumptions.h"
#include "onnx_memopt/run/prepare/optimize.h"
#include "onnx_memopt/run/prepare/prepared.h"
#include "onnx_memopt/run/session/engine.h"

// Preparing does once what does not depend on an input: it has ONNX Runtime optimize the graph, and
// lays the weights out for streaming. It runs nothing and times nothing, so the same model gives
// the same files.
namespace onnx_memopt::session {

struct PreparerOptions {
  Assumptions assumptions;
  // Each is an input and its output, perhaps with a `*` in both.
  std::vector<std::pair<std::string, std::string>> state;
  std::optional<int64_t> arena_budget;
  std::optional<int64_t> memory;
  bool least_memory = false;
  bool auto_memory = false;
  bool last_token = false;
  OptimizerOptions optimizer;
};

// The assumptions with an open range for each dimension of the inputs that they leave out. Throws
// Error on one that the model contradicts.
Assumptions WithOpenRanges(const Model& model, const PreparerOptions& options);
// Fills in all that the options say of how the model is to run.
void TakeOptions(const Model& model, const PreparerOptions& options, Prepared& prepared);

// A prepared model and its weights, before they have their place.
class Preparation {
 public:
  // The weights are written beside `path`. With an empty one, they go to a file without a name.
  Preparation(Original& original, const PreparerOptions& options, std::filesystem::path path);

  Model model() const;  // A copy.
  const WeightFile& weights() const { return weights_; }
  Prepared& prepared() { return prepared_; }
  const std::string& cut_output() const { return cut_output_; }

  // Gives the weights their name, and returns the model that knows them by it. Unless it may
  // `replace` another file of that name, it takes a new one and adds a warning.
  Model CommitWeights(bool replace, std::vector<std::string>& warnings);

 private:
  std::filesystem::path path_;
  std::optional<UnnamedFile> unnamed_;
  std::optional<OutputFile> file_;
  std::optional<Model> model_;
  WeightFile weights_;
  Prepared prepared_;
  std::string cut_output_;
};

// `pool` is the process's, and is used unless the model has a limit of its own.
std::shared_ptr<Engine> OpenEngine(Model model, WeightFile weights, const Prepared& prepared,
                                   int threads, std::shared_ptr<runtime::Pool> pool = nullptr);

}  // namespace onnx_memopt::session
