#pragma once

#include <optional>

#include "onnx_memopt/shrink/slice_maps.h"

// The functions behind each kind of Slicing. Each may rely on exact, non-empty tensors.
namespace onnx_memopt::rewrite::maps {

using Map = std::optional<SliceMap>;

// A map under which every input is needed whole.
SliceMap WholeInputs(const Op& op);
// Maps the first input's `axis` one to one.
SliceMap Along(const Op& op, Cut cut);
// `from` input positions for every `to` output positions; raises the map's grain to suit.
AxisMap Scale(int64_t from, int64_t to, SliceMap& map);
// Slices an operand that is broadcast against the output, aligned at the last axis, unless it is 1
// there.
void Broadcast(const Net& net, const Op& op, size_t slot, Cut cut, SliceMap& map);
// Slices an optional operand that holds one value, or one for each position of the cut.
void PerPosition(const Net& net, const Op& op, size_t slot, Cut cut, SliceMap& map);
// Of the images of a convolution or a pool.
int32_t ChannelAxis(const Net& net, const Op& op);
int32_t Normalized(int64_t axis, int32_t rank);
// An attribute, or in later opsets an input. Nothing if only a run can tell; empty if absent.
std::optional<Extents> Numbers(const Net& net, const Op& op, std::string_view name, size_t slot);

// The dimensions that a shape operand's values follow from.
DimSet DimsBehindValues(const Net& net, TensorId operand);

// The arithmetic of an operator that does a little for each element.
double PerElement(const Net& net, const Op& op);

// Each file here lists the rules that it implements.
using Rule = std::pair<Slicing, OperatorRule>;
std::vector<Rule> PointwiseRules();
std::vector<Rule> WindowRules();
std::vector<Rule> ResamplingRules();
std::vector<Rule> ProductRules();
std::vector<Rule> LayoutRules();

}  // namespace onnx_memopt::rewrite::maps
