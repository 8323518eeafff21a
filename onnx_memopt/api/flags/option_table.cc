#include "onnx_memopt/api/flags/option_table.h"

#include <algorithm>

#include "onnx_memopt/plan/format/plan.h"

namespace onnx_memopt {
namespace {

OptionFields WithPlanFields(OptionFields own, PlanOptions& plan) {
  std::ranges::move(FieldsOf(plan), std::back_inserter(own));
  return own;
}

OptionField LastTokenField(bool& field) {
  return {"--last-token", "last_token", "", Into(field),
          "Compute a decoder's logits for the last position only"};
}

}  // namespace

OptionFields FieldsOf(PlanOptions& options) {
  return {
      {"--dim", "dims", "NAME=N", IntoDims(options),
       "Give a dynamic dimension a number, a range (1..32, 1.., 64..256:16) or a relation "
       "(past+sequence); an unnamed one is INPUT:AXIS"},
      {"--shape", "shapes", "TENSOR=1,3,224,224", Into(options.shapes),
       "Give the shape of an input, or of an unknown operator's output"},
      {"--bound", "bounds", "NAME=N", Into(options.bounds),
       "Promise a limit for a size that depends on the data"},
      {"--strategy", "strategy", "best|wic|shared|pool|naive",
       IntoChoice(options.strategy, {kStrategyNames.begin(), kStrategyNames.end()}),
       "How to plan (default best)"},
      {"--reuse", "reuse", "KINDS", Into(options.reuse),
       "none, or some of view,inplace,concat,addto (default: the first three)"},
      {"--no-reorder", "reorder", "", Into(options.reorder), "Keep the nodes in the file's order"},
      {"--alignment", "alignment", "N", IntoBytes(options.alignment),
       "Align every offset to this many bytes (default 64, or the target's)"},
      {"--keep-inputs", "keep_inputs", "", Into(options.keep_inputs),
       "Leave the inputs intact after a run"},
      {"--external-io", "external_io", "", Into(options.external_io),
       "Keep the inputs and outputs out of the arena"},
      {"--keep", "keep", "TENSOR", Into(options.keep), "Leave this tensor intact after a run"},
      {"--constants", "constants", "folded|arena",
       IntoChoice(options.constants_in_arena, {"folded", "arena"}),
       "Where to put values that are computed from weights alone (default folded)",
       "constants_in_arena"},
      {"--state", "state", "INPUT=OUTPUT", IntoPairs(options.state, /*split_at_last=*/false),
       "Give an output the buffer of an input; takes patterns such as '*=*.new'"},
      {"--target", "target", "FILE|PRESET", Into(options.target),
       "The runtime's kernels and memories: a file, or cautious, cmsis-nn, microcontroller, npu or "
       "onnxruntime"},
      {"--pin", "pins", "TENSOR=MEMORY", IntoPairs(options.pins, /*split_at_last=*/true),
       "Put a tensor in one of the target's memories"},
      {"--budget", "budget", "SIZE", IntoBytes(options.budget),
       "Exit with 1 if the arena exceeds this, such as 512KiB"},
      {"--effort", "effort", "N", Into(options.effort),
       "How long to search: 0 for not at all (default 1)"},
      {"--timeout", "timeout", "SECONDS", Into(options.timeout_seconds),
       "End the search early; the plan then depends on the machine", "timeout_seconds"},
  };
}

OptionFields FieldsOf(ShrinkOptions& options) {
  OptionFields own = {
      {"--check", "check", "", Into(options.check),
       "Compare with the original in ONNX Runtime before writing"},
      {"--max-extra-compute", "max_extra_compute", "PERCENT",
       IntoPercent(options.max_extra_compute),
       "How much arithmetic the rewrites may add (default 15)"},
      LastTokenField(options.last_token),
  };
  return WithPlanFields(std::move(own), options.plan);
}

OptionFields FieldsOf(PrepareOptions& options) {
  OptionFields own = {
      {"--memory", "memory", "SIZE|auto|least",
       IntoMemory(options.memory, options.least_memory, options.auto_memory),
       "All that a session may use: the arena, scratch and weights"},
      {"--operator", "as_operator", "", Into(options.as_operator),
       "Write a model of one custom node, which any program can run with libonnx_memopt_ort.so"},
      LastTokenField(options.last_token),
  };
  return WithPlanFields(std::move(own), options.plan);
}

OptionFields FieldsOf(CompileOptions& options) {
  return {
      {"--io", "io", "model|int8", IntoChoice(options.int8_io, {"model", "int8"}),
       "int8 drops the conversions at both ends (default: the model's own types)", "int8_io"},
      {"--prefix", "prefix", "NAME", Into(options.prefix),
       "Names the files, the macros and the function (default model)"},
      {"--budget", "budget", "SIZE", IntoBytes(options.budget),
       "Exit with 1 if the arena and any state exceed this, such as 32KiB"},
      {"--dim", "dims", "NAME=N", Into(options.dims),
       "Give a dynamic dimension a number; a batch size defaults to 1"},
      {"--shape", "shapes", "TENSOR=1,3,96,96", Into(options.shapes), "Give the shape of an input"},
      {"--state", "state", "INPUT=OUTPUT", IntoPairs(options.state, /*split_at_last=*/false),
       "Keep an output as an input of the next step; takes patterns such as '*=*.new'"},
      {"--no-overlap", "overlap", "", Into(options.overlap),
       "Run one layer at a time, each into a buffer of its own"},
      {"--check", "check", "", Into(options.check),
       "Build it for this computer, and compare each layer with ONNX Runtime's"},
  };
}

OptionFields FieldsOf(std::map<std::string, int64_t>& dims) {
  return {{"--dim", "dims", "NAME=N", Into(dims), "The value of a dimension that has a range"}};
}

OptionNames NamesOfFlag(std::string_view flag) {
  ShrinkOptions shrink;
  PrepareOptions prepare;
  CompileOptions compile;
  for (const OptionFields& table : {FieldsOf(shrink), FieldsOf(prepare), FieldsOf(compile)}) {
    const auto row = std::ranges::find(table, flag, &OptionField::flag);
    if (row != table.end()) return {std::string(row->keyword), std::string(row->field)};
  }
  std::string name(flag.substr(flag.find_first_not_of('-')));
  std::ranges::replace(name, '-', '_');
  return {name, name};
}

}  // namespace onnx_memopt
