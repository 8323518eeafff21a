#pragma once

#include <span>
#include <string>
#include <vector>

#include "onnx_memopt/planner/search/planner.h"

// Plans models that run in turn, such as an encoder and then a decoder, into one arena.
//
// Each model is first planned alone, without the tensors that pass between models. Its plan is then
// one rigid shape in time and address, in which a state lasts for all time. The packer places these
// shapes one after another in time, and beside them each passed tensor, from its birth to the end.
namespace onnx_memopt {

// An output of one model that is an input of later ones.
using PassedTensor = NamePair;

// Outputs and inputs of the same name are passed too. The plans are not yet verified. Throws Error.
std::vector<PlanResult> PlanInOneArena(std::span<Model> models, std::vector<PlannerOptions> options,
                                       std::vector<PassedTensor> passed);

}  // namespace onnx_memopt
