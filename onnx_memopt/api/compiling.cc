#include "onnx_memopt/api/compile_summary.h"
#include "onnx_memopt/api/jobs.h"
#include "onnx_memopt/api/planning.h"
#include "onnx_memopt/api/spelling.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/file.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/compile/check/layer_check.h"
#include "onnx_memopt/compile/emit/c_header.h"
#include "onnx_memopt/compile/emit/c_source.h"
#include "onnx_memopt/compile/lower/lower.h"
#include "onnx_memopt/compile/stages/planning.h"
#include "onnx_memopt/model/io/save.h"
#include "onnx_memopt/model/ops/infer_shapes.h"
#include "onnx_memopt/model/shapes/binding.h"
#include "onnx_memopt/model/tensor/array_file.h"
#include "onnx_memopt/planner/search/named_values.h"
#include "onnx_memopt/report/exports/c_syntax.h"

namespace onnx_memopt {
namespace {

// Firmware takes one sample at a time. The first of several axes is taken for the batch.
Assumptions WithBatchOfOne(const Model& model, Assumptions assumptions) {
  const Binding binding(model, assumptions);
  ForEachDynamicAxis(
      model, [&](ValueId input, size_t axis, const DeclaredDim& dim, const std::string& name) {
        if (axis == 0 && ReadDeclared(model[input].declared).dims->size() > 1 &&
            !binding.OfInput(model[input].name, axis, dim))
          assumptions.dims[name] = 1;
      });
  return assumptions;
}

Message Int8Option() { return Compose("{} int8", Option("--io")); }

std::vector<std::string> WarningsAboutFloats(const Model& model, const compile::Network& network) {
  std::vector<std::string> warnings;
  for (const auto* ports : {&network.inputs, &network.outputs}) {
    for (const compile::Port& port : *ports) {
      if (!network.tensors[port.tensor].IsFloat()) continue;
      warnings.push_back(Format("{} stays float, since the model also uses it unquantized",
                                Quoted(model[port.value].name)));
    }
  }
  if (warnings.size() == network.inputs.size() + network.outputs.size())
    Fail("{}: {} needs a model that quantizes its inputs or its outputs", model.name(),
         Int8Option());
  return warnings;
}

void WriteCFiles(const Model& model, const std::filesystem::path& folder,
                 const compile::CFiles& files) {
  const std::filesystem::path header_path = folder / (files.prefix + ".h");
  const std::filesystem::path source_path = folder / (files.prefix + ".c");
  RefuseToOverwriteModel(model, header_path);
  RefuseToOverwriteModel(model, source_path);
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) Fail("{}: cannot make the folder: {}", Printable(folder.string()), error.message());
  // Neither replaces an old file until both are written.
  OutputFile header(header_path);
  OutputFile source(source_path);
  header.Write(files.header);
  source.Write(files.source);
  header.Close();
  source.Close();
  header.Commit();
  source.Commit();
}

compile::Program ProgramOf(const Model& model, const Shapes& shapes,
                           const CompileOptions& options) {
  std::vector<StatePair> state = ResolveState(model, options.state);
  std::erase_if(state, [&](const StatePair& pair) { return model[pair.current].updated; });
  return compile::PlanProgram(compile::LowerModel(model, shapes, options.int8_io, state),
                              options.overlap);
}

int64_t RamOf(const compile::Program& program) { return program.arena_bytes + program.state_bytes; }

// Tries the options that can lower the RAM, and says what they reach.
Message AdviceOnBudget(const Model& model, const Shapes& shapes, const CompileOptions& options,
                       int64_t ram) {
  for (const auto& [int8_io, overlap] :
       {std::pair(true, options.overlap), {options.int8_io, true}, {true, true}}) {
    if (int8_io == options.int8_io && overlap == options.overlap) continue;
    CompileOptions other = options;
    std::tie(other.int8_io, other.overlap) = std::pair(int8_io, overlap);
    const int64_t lower = RamOf(ProgramOf(model, shapes, other));
    if (lower >= ram || (lower > *options.budget && !(int8_io && overlap))) continue;
    const Message with = int8_io == options.int8_io ? Message() : Compose(" with {}", Int8Option());
    const Message without =
        overlap == options.overlap ? Message() : Compose(" without {}", Option("--no-overlap"));
    return Compose("It would need {} bytes{}{}.", lower, with, without);
  }
  return {"No option lowers that. A smaller input or a quantized model would."};
}

}  // namespace

CompileReport CompileJob(Caller caller, const ModelSource& source,
                         const std::filesystem::path& folder, const CompileOptions& options) {
  compile::CFiles files{.prefix = c::CheckedPrefix(options.prefix)};
  for (const std::string_view header : {"math", "stddef", "stdint", "string"}) {
    if (files.prefix == header)
      Fail("{} {} would hide the C library's {}.h", Option("--prefix"), header, header);
  }
  if (options.budget.value_or(0) < 0) Fail("{} must not be negative", Option("--budget"));
  const Model model = LoadSource(source);
  runtime::RequireWeights(model);
  const Shapes shapes =
      InferShapes(model, WithBatchOfOne(model, {.dims = options.dims, .shapes = options.shapes}));
  const compile::Program program = ProgramOf(model, shapes, options);
  CompileReport report{.arena_bytes = program.arena_bytes,
                       .warnings = Respell(shapes.warnings, caller),
                       .state_bytes = program.state_bytes};
  if (options.int8_io)
    std::ranges::move(WarningsAboutFloats(model, program.network),
                      std::back_inserter(report.warnings));
  if (options.budget && RamOf(program) > *options.budget)
    Fail<CheckFailed>("the {} {} bytes, and the budget is {}. {} {}",
                      program.state_bytes > 0 ? "arena and the state need" : "arena needs",
                      RamOf(program), *options.budget, FullestStageText(model, program),
                      AdviceOnBudget(model, shapes, options, RamOf(program)));

  files.header = compile::HeaderText(model, shapes, program, files.prefix);
  files.source = compile::SourceText(program, files.prefix);
  report.summary_text = CompileText(model, shapes, program);
  report.summary_json = CompileJson(model, shapes, program, report.warnings);
  if (options.check) report.summary_text += compile::CheckLayers(model, shapes, program, files);
  if (!folder.empty()) WriteCFiles(model, folder, files);
  return report;
}

CompileReport CompileModel(const ModelSource& source, const std::filesystem::path& folder,
                           const CompileOptions& options) {
  return SpeltFor(Caller::kCpp, [&] { return CompileJob(Caller::kCpp, source, folder, options); });
}

}  // namespace onnx_memopt
