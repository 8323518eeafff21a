#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "onnx_memopt/rewrite/draft.h"

namespace onnx_memopt::rewrite {

struct WrittenModel {
  Model model;
  DimSet fixed = 0;
  std::vector<std::string> detached_weights;
};

// Turns drafts into ONNX models.
class ModelWriter {
 public:
  // `dims` are the values that the user gave the dynamic dimensions.
  ModelWriter(const Model& original, const Net& net, std::map<std::string, int64_t> dims);

  // Without `with_weights`, large weights point at a file that is not there: enough to plan.
  WrittenModel Write(const Draft& draft, bool with_weights) const;

 private:
  const Model& original_;
  const Net& net_;
  std::map<std::string, int64_t> dims_;
  std::shared_ptr<const onnx::ModelProto> shell_;  // All but the nodes and the initializers.
};

}  // namespace onnx_memopt::rewrite
