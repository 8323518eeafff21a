#pragma once

#include <string>
#include <vector>

#include "onnx_memopt/target/formula.h"

namespace onnx_memopt {

struct ScratchFormula::Term {
  enum class Kind : uint8_t {
    kNumber,
    kAttribute,
    kDim,
    kCount,
    kBytes,
    kRank,
    kWidth,
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kCeilDiv,
    kAlign,
    kMin,
    kMax,
    kOtherwise,
  };

  Kind kind = Kind::kNumber;
  std::string name;    // As written: of an attribute, an input or an output.
  int64_t number = 0;  // Or the slot.
  bool is_output = false;
  std::optional<int64_t> index;
  std::vector<Term> operands;
};

}  // namespace onnx_memopt
