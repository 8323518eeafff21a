#pragma once

#include "onnx_memopt/compile/stages/program.h"

namespace onnx_memopt::compile {

// Chooses the kernels, the order of the layers and the stages, places them, and verifies the
// result. Without `overlap`, each layer is a stage and shares no bytes with its inputs.
Program PlanProgram(Network network, bool overlap);

// Its steps, in order.

// Replaces element-wise layers that compute one byte from one byte by a table of their 256 results.
// Several layers become one if nothing else reads what lies between them. So x * Sigmoid(x) is a
// single lookup, with the same rounding at each step as before. Layers that nothing reads go.
void FoldTables(Network& network);

// A few different orders in which the layers can run. The first is the one that they have.
std::vector<std::vector<size_t>> LayerOrders(const Network& network);

// Cuts the layers of a program that has its kernels into the stages with the lowest peak. Without
// `overlap`, each layer is a stage and shares no bytes with its inputs.
void ChooseStages(Program& program, bool overlap);

// Gives every tensor, ring and scratch its address. A stage keeps its overlap only if that helps.
void PlaceStages(Program& program);

// Plays the program pixel by pixel at its final addresses, noting whose each byte is. It trusts no
// ring size, start or distance. Throws CheckFailed if a kernel could read a byte that is not, or is
// no longer, the one that it wants.
void VerifyProgram(const Program& program);

}  // namespace onnx_memopt::compile
