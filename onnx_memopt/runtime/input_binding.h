#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "onnx_memopt/format/plan.h"
#include "onnx_memopt/io/model.h"
#include "onnx_memopt/runtime/array.h"

namespace onnx_memopt::runtime {

// The binding of a ranged plan at which to run: `dims`, then what the inputs' shapes say, and for
// the other free dimensions the plan's own values. Throws Error if two disagree.
std::map<std::string, int64_t> BindingOf(const Model& model, const Plan& plan, const Feeds& inputs,
                                         std::map<std::string, int64_t> dims);

}  // namespace onnx_memopt::runtime
