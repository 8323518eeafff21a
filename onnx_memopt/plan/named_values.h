#pragma once

#include <span>
#include <string>
#include <vector>

#include "onnx_memopt/io/model.h"

// From the names that a user gives to the values that they mean. Each throws Error on a wrong name.
namespace onnx_memopt {

std::vector<ValueId> ResolveKept(const Model& model, std::span<const std::string> names);

// The pairs that the patterns match, then the training step's updates.
std::vector<StatePair> ResolveState(const Model& model, std::span<const std::string> patterns);

}  // namespace onnx_memopt
