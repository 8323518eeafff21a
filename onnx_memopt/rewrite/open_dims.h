#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "onnx_memopt/io/model.h"
#include "onnx_memopt/shapes/shapes.h"

namespace onnx_memopt::rewrite {

// One bit for each dynamic dimension of the inputs. The last bit stands for all further ones.
using DimSet = uint64_t;

// Which axes of which values depend on which of the inputs' dynamic dimensions.
class OpenDims {
 public:
  OpenDims() = default;
  OpenDims(const Model& model, const Assumptions& given);

  bool any() const { return !names_.empty(); }
  // Those that the user gave as ranges.
  DimSet ranged() const { return ranged_; }
  Expr Axis(ValueId value, int32_t axis) const;
  DimSet Behind(const Expr& size) const;
  // For a small tensor that shapes decide.
  DimSet BehindElements(ValueId value) const;
  // With each dimension that shares an input's axis with one of these, as in "past+sequence".
  DimSet Closure(DimSet dims) const;
  std::vector<std::string> Names(DimSet dims) const;
  // What the user said, for a model in which these are numbers.
  Assumptions AssumptionsWithout(DimSet fixed) const;

 private:
  Assumptions given_;
  std::vector<std::string> names_;  // In the order of their bits, and of their symbols.
  std::vector<DimSet> input_axes_;
  DimSet ranged_ = 0;
  std::shared_ptr<const Shapes> open_;  // Null if inference needs the numbers.
};

}  // namespace onnx_memopt::rewrite
