#pragma once

#include <map>
#include <set>
#include <vector>

#include "onnx_memopt/model/io/model.h"

// ONNX Runtime's optimizer holds several copies of each weight that it sees. So it is shown the
// graph a section at a time, and without the large weights whose values it has no use for.
namespace onnx_memopt::session {

struct Section {
  std::vector<NodeId> nodes;
  // Among them. What only converts a value is in each section that needs the result.
  std::set<NodeId> followers;
  std::set<ValueId> inputs;       // From the caller, or from earlier sections.
  std::set<ValueId> shown;        // Initializers.
  std::vector<ValueId> stood_in;  // Among those. See stand_in_filters.h.
  std::set<ValueId> hidden;       // Initializers that it takes for inputs.
  std::vector<ValueId> outputs;
  int64_t bytes = 0;  // Of the weights that it shows.
};

// A section ends once it shows about `bytes` of weights.
std::vector<Section> CutIntoSections(const Model& model, int64_t bytes);

// `types` has those of the section's inputs. Weights stay as the model has them.
onnx::ModelProto ModelOfSection(const Model& model, const Section& section,
                                const std::map<std::string, onnx::ValueInfoProto>& types);

}  // namespace onnx_memopt::session
