#pragma once

#include <concepts>

#include "onnx_memopt/plan/format/plan.h"

// The fields of each of a plan's JSON objects, in their stored order. The reader and the writer
// both go through these lists, as an `io` with three functions:
//
//   io.Field(key, field)          reads or writes a field that must be there.
//   io.Word(key, flag, no, yes)   the same for a bool that is stored as one of two words.
//   io.Has(key, worth_writing)    says whether a field that may be absent is to be read or written.
namespace onnx_memopt::plan_fields {

// The writer's entries are const, and the reader's are not.
template <typename Entry, typename Kind>
concept Is = std::same_as<std::remove_const_t<Entry>, Kind>;

// It is left out while it has its type's default value.
template <typename T>
void Optional(auto& io, std::string_view key, T& field) {
  if (io.Has(key, field != T{})) io.Field(key, field);
}

// It is always written, but a reader can do without it.
void Usual(auto& io, std::string_view key, auto& field) {
  if (io.Has(key, true)) io.Field(key, field);
}

void Fields(auto& io, Is<PlannedTensor> auto& tensor) {
  io.Field("name", tensor.name);
  Optional(io, "scope", tensor.scope);
  io.Field("bytes", tensor.bytes);
  io.Field("offset", tensor.offset);
  io.Field("storage", tensor.storage);
  Optional(io, "storage_offset", tensor.storage_offset);
  Optional(io, "memory", tensor.memory);
  Usual(io, "type", tensor.element_type);
  Optional(io, "shape", tensor.shape);
  Optional(io, "bound", tensor.bound);
  Optional(io, "reuse", tensor.reuse);
  if (tensor.reuse != Reuse::kNone) io.Field("of", tensor.of);
}

void Fields(auto& io, Is<UnplannedValue> auto& value) {
  io.Field("name", value.name);
  Usual(io, "reason", value.reason);
  Optional(io, "scope", value.scope);
}

void Fields(auto& io, Is<PlannedState> auto& pair) {
  io.Field("input", pair.input);
  io.Field("output", pair.output);
  Optional(io, "grows", pair.grows);
}

void Fields(auto& io, Is<FusedGroup> auto& group) { io.Field("nodes", group.nodes); }

void Fields(auto& io, Is<PlannedScratch> auto& scratch) {
  io.Field("node", scratch.node);
  io.Field("bytes", scratch.bytes);
  io.Field("offset", scratch.offset);
  io.Field("storage", scratch.storage);
  Optional(io, "scope", scratch.scope);
  Optional(io, "memory", scratch.memory);
}

void Fields(auto& io, Is<PlannedMemory> auto& memory) {
  io.Field("name", memory.name);
  io.Field("base", memory.base);
  io.Field("bytes", memory.bytes);
  io.Field("alignment", memory.alignment);
}

void Fields(auto& io, Is<ReadCount> auto& range) {
  io.Word("space", range.weights, "arena", "weights");
  io.Field("offset", range.offset);
  io.Field("bytes", range.bytes);
  io.Field("count", range.count);
  Optional(io, "memory", range.memory);
}

void Fields(auto& io, Is<PlacedWeight> auto& weight) {
  io.Field("name", weight.name);
  io.Field("offset", weight.offset);
  io.Field("bytes", weight.bytes);
  Optional(io, "scope", weight.scope);
}

// All but the format, the ranges, and the lists that the training step has of its own. The reader
// and the writer each have their own `Requires` and `Target`.
void HeaderFields(auto& io, Is<Plan> auto& plan) {
  io.Field("fingerprint", plan.fingerprint);
  Usual(io, "strategy", plan.strategy);
  io.Field("alignment", plan.alignment);
  io.Field("dims", plan.dims);
  io.Requires(plan);
  Usual(io, "inplace_ops", plan.inplace_ops);
  io.Field("arena_bytes", plan.arena_bytes);
  io.Field("lower_bound", plan.lower_bound);
  io.Field("storages", plan.storages);
  Optional(io, "any_order_bound", plan.any_order_bound);
  Optional(io, "shape_constants", plan.shape_constants);
  Optional(io, "shapes", plan.shapes);
  Optional(io, "bounds", plan.bounds);
  Optional(io, "assumed_defaults", plan.assumed_defaults);
  Optional(io, "keep_inputs", plan.keep_inputs);
  Optional(io, "external_io", plan.external_io);
  if (io.Has("constants", plan.constants_in_arena))
    io.Word("constants", plan.constants_in_arena, "folded", "arena");
  Optional(io, "kept", plan.kept);
  Optional(io, "state", plan.state);
  if (io.Has("target", !plan.target.empty())) io.Target(plan);
  Optional(io, "fused", plan.fused);
  Optional(io, "memories", plan.memories);
  Optional(io, "scratch", plan.scratch);
  Optional(io, "read_counts", plan.read_counts);
  Optional(io, "weight_layout", plan.weight_layout);
}

}  // namespace onnx_memopt::plan_fields
