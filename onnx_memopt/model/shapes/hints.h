#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "onnx_memopt/model/io/model.h"
#include "onnx_memopt/model/shapes/binding.h"
#include "onnx_memopt/model/shapes/shapes.h"

namespace onnx_memopt {

class Sweep;

// The types that a model declares. They are believed for inputs and for the outputs of unknown
// operators; elsewhere they are compared with what was inferred.
class Hints {
 public:
  Hints(const Model& model, const Binding& binding) : model_(model), binding_(binding) {}

  ValueShape OfInput(ValueId id, Sweep& sweep) const;
  ValueShape OfUnknown(ValueId id, Sweep& sweep);

  void NoteOpset(const Node& node);
  void NoteUnknownOperator(const Node& node, std::string part) {
    unknown_[&node] = std::move(part);
  }
  bool IsUnknownOperator(const Node& node) const { return unknown_.contains(&node); }
  std::vector<Message> Warnings(const Shapes& shapes) const;

 private:
  bool InUnknownOperator(ScopeId scope) const;
  void WarnOfWrongHints(const Shapes& shapes, std::vector<Message>& warnings) const;

  const Model& model_;
  const Binding& binding_;
  std::map<const Node*, std::string> unknown_;  // With the part that no rule was written for.
  std::map<std::string_view, int64_t> newer_opsets_;
  std::set<ValueId> guessed_types_;
};

// A proven bound can be far above any real run, and then it decides the arena. Warns if one dwarfs
// every known size, and names the flag that tightens it. Symbols from `first_data_symbol` on stand
// for sizes that depend on the data.
void WarnOfLooseBound(const Model& model, int64_t first_data_symbol, Shapes& shapes);

}  // namespace onnx_memopt
