#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "onnx_memopt/model/io/model.h"
#include "onnx_memopt/model/shapes/shapes.h"
#include "onnx_memopt/model/tensor/array.h"

namespace onnx_memopt::runtime {

class Session;

// The whole model in one ONNX Runtime session with optimizations off. It needs no plan. It rounds
// each float16 tensor, as a runtime that stores it must: see session_model.h.
class PlainSession {
 public:
  // `names` are any of the main graph's values. If one belongs to the training step, that runs too,
  // and the weights that it updates can be fed. The model must outlive the session.
  PlainSession(const Model& model, const Shapes& shapes, const std::vector<std::string>& names,
               int threads = 1);
  ~PlainSession();

  // In the order of `names`. Feeds that the session has no input for are ignored.
  std::vector<Datum> Run(const Feeds& feeds);

 private:
  const Model& model_;
  std::vector<ValueId> inputs_;
  std::vector<std::string> outputs_;
  std::vector<size_t> output_of_name_;
  int threads_;
  std::string serialized_;
  std::filesystem::path data_folder_;
  std::unique_ptr<Session> session_;
  std::vector<std::string> fed_;
};

// A copy in which each random operator has a seed; nothing if each has one already.
std::optional<Model> WithSeeds(const Model& model);

}  // namespace onnx_memopt::runtime
