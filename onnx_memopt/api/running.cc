#include <algorithm>
#include <charconv>
#include <chrono>
#include <list>
#include <ranges>
#include <set>

#include "onnx_memopt/api/jobs.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/file.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/load.h"
#include "onnx_memopt/model/io/save.h"
#include "onnx_memopt/model/shapes/binding.h"
#include "onnx_memopt/model/tensor/array_file.h"
#include "onnx_memopt/planner/search/planner.h"
#include "onnx_memopt/run/check/check.h"
#include "onnx_memopt/run/check/memory_log.h"
#include "onnx_memopt/run/check/random_inputs.h"
#include "onnx_memopt/verify/verify.h"

namespace onnx_memopt {
namespace {

using runtime::Array;
using runtime::Datum;
using runtime::Feeds;

constexpr size_t kMaxValuesListed = 12;
constexpr size_t kMaxFileStem = 200;

void Note(const Console& console, std::span<const std::string> notes) {
  for (const std::string& note : notes) console.log("note: " + note);
}

// NAME=REST, where either may hold an `=`; or REST alone for a model with one input.
std::pair<ValueId, std::string> SplitAtInput(const Model& model, const std::string& text) {
  for (size_t at = 0; (at = text.find('=', at)) != std::string::npos; ++at) {
    if (model.Find(kMainScope, text.substr(0, at))) {
      return {InputNamed(model, text.substr(0, at)), text.substr(at + 1)};
    }
  }
  const std::vector<ValueId> inputs = model.RequiredInputs();
  const size_t equals = text.find('=');
  if (equals != std::string::npos && !std::filesystem::exists(text))
    InputNamed(model, text.substr(0, equals));
  if (inputs.size() != 1) {
    Fail("the model has {} inputs, so write NAME={}", inputs.size(), Printable(text));
  }
  return {inputs[0], text};
}

Feeds GivenInputs(const RunOptions& options, const Model& model, const Shapes& shapes) {
  Feeds feeds;
  const auto add = [&](ValueId input, Array&& array) {
    if (!feeds.try_emplace(std::string(model[input].name), std::move(array)).second) {
      Fail("the input {} is given twice", Quoted(model[input].name));
    }
  };
  for (const std::string& text : options.inputs) {
    const auto [input, path] = SplitAtInput(model, text);
    add(input, runtime::ReadArray(path, model));
  }
  for (const std::string& text : options.fills) {
    const auto [input, digits] = SplitAtInput(model, text);
    double number = 0;
    const char* const end = digits.data() + digits.size();
    if (const auto read = std::from_chars(digits.data(), end, number);
        read.ec != std::errc() || read.ptr != end) {
      Fail("--fill: {} is not a number", Quoted(digits));
    }
    add(input, runtime::FilledInput(model, shapes, input, number));
  }
  return feeds;
}

// Sets the plan's `dims` to the least for each dimension that a state has and no other input.
void StartWithShortestState(const Model& model, Plan& plan) {
  std::set<std::string_view> of_others;
  ForEachDynamicAxis(model, [&](ValueId input, size_t, const DeclaredDim& dim, const std::string&) {
    if (std::ranges::count(plan.state, model[input].name, &PlannedState::input) == 0)
      of_others.insert(dim.name);
  });
  for (const RangedDim& dim : plan.ranges.value().dims) {
    if (!of_others.contains(dim.name)) plan.dims[dim.name] = dim.range.low;
  }
}

// The binding of a ranged plan at which to run: `dims`, then what the inputs' shapes say, and for
// the other free dimensions the plan's own values. Throws Error if two disagree.
std::map<std::string, int64_t> BindingOf(const Model& model, const Plan& plan, const Feeds& inputs,
                                         std::map<std::string, int64_t> dims) {
  for (const auto& [input, array] : inputs) {
    const DeclaredType declared = ReadDeclared(model[model.Find(kMainScope, input)].declared);
    // Feeding it says what is wrong with any other.
    if (!declared.dims || declared.dims->size() != array.shape.size()) continue;
    for (size_t axis = 0; axis < array.shape.size(); ++axis) {
      const std::string_view given = (*declared.dims)[axis].name;
      const std::string name = given.empty() ? AxisName(input, axis) : std::string(given);
      if (!plan.dims.contains(name)) continue;
      const int64_t value = dims.try_emplace(name, array.shape[axis]).first->second;
      if (value == array.shape[axis]) continue;
      Fail("the input {} makes {} {}, but another input or {} makes it {}", Quoted(input),
           Quoted(name), array.shape[axis], Option("--dim"), value);
    }
  }
  for (const RangedDim& dim : plan.ranges.value().dims)
    dims.try_emplace(dim.name, plan.dims.at(dim.name));
  return dims;
}

// A plan for a range gives way in `model` to the plain one for the first step's shapes.
runtime::DriveOptions PrepareRun(const RunOptions& options, Model& model) {
  runtime::DriveOptions drive{
      .seed = static_cast<uint64_t>(options.seed),
      .steps = options.steps,
      .with_training_step = !options.inference_only,
      .threads = options.threads,
      .given = [&](const Shapes& shapes) { return GivenInputs(options, model, shapes); }};
  if (options.dims.empty() && !ReadEmbeddedPlan(model).ranges) return drive;
  Plan plan = ReadVerifiedPlan(model).plan;
  std::map<std::string, int64_t> dims = options.dims;
  if (plan.ranges) {
    Feeds from_files;
    for (const std::string& text : options.inputs) {
      const auto [input, path] = SplitAtInput(model, text);
      from_files[std::string(model[input].name)].shape = runtime::ReadArray(path, model).shape;
    }
    if (options.steps > 1 && !plan.state.empty()) StartWithShortestState(model, plan);
    dims = BindingOf(model, plan, from_files, std::move(dims));
    for (const RangedDim& dim : plan.ranges->dims) plan.dims[dim.name] = dims[dim.name];
  }
  EmbedPlan(model, ResolvePlan(model, plan, std::move(dims)));
  drive.plan_for = [plan = std::move(plan)](const Model& running, const Feeds& states) {
    return ShapedPlan(ResolvePlan(running, plan, BindingOf(running, plan, states, {})));
  };
  return drive;
}

std::string Outline(const Datum& datum) {
  if (datum.size() != 1) return Format("{} tensors", datum.size());
  std::string header = runtime::Describe(datum[0].type, datum[0].shape);
  const std::vector<double> numbers = runtime::Numbers(datum[0]);
  if (numbers.empty()) return header;
  if (numbers.size() == 1) return Format("{} = {:.7g}", header, numbers[0]);
  const auto [least, most] = std::ranges::minmax(numbers);
  return Format("{} from {:.7g} to {:.7g}", header, least, most);
}

// A tensor's name may hold anything, so it does not go into a path as it is.
std::string FileStem(std::string_view name) {
  std::string stem(name.substr(0, kMaxFileStem));
  std::ranges::replace_if(
      stem, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
  return stem.empty() || stem[0] == '.' || stem[0] == '-' ? "_" + stem : stem;
}

void RefuseToOverwriteInputs(const RunOptions& options, const Model& model,
                             const std::filesystem::path& path) {
  if (!std::filesystem::exists(path)) return;
  RefuseToOverwriteModel(model, path);
  for (const std::string& text : options.inputs) {
    if (SameFile(SplitAtInput(model, text).second, path))
      Fail("{}: this would replace an input of the run; save to another folder",
           Printable(path.string()));
  }
}

// No file is replaced until all have been written.
void SaveResults(const RunOptions& options, const Model& model, runtime::Driver& driver) {
  std::set<std::string> taken;
  std::list<OutputFile> files;
  for (const ValueId result : driver.results()) {
    const std::string_view name = model[result].name;
    const Datum datum = driver.interpreter().Result(result).ToDatum();
    for (size_t i = 0; i < datum.size(); ++i) {
      const std::string wanted = FileStem(name) + (datum.size() == 1 ? "" : Format(".{}", i));
      std::string stem = wanted;
      for (int n = 2; !taken.insert(stem).second; ++n) stem = Format("{}_{}", wanted, n);
      const bool as_npy = runtime::FitsNpy(datum[i].type);
      const auto path = std::filesystem::path(options.save) / (stem + (as_npy ? ".npy" : ".pb"));
      RefuseToOverwriteInputs(options, model, path);
      OutputFile& file = files.emplace_back(path);
      file.Write(as_npy ? runtime::ToNpy(datum[i]) : runtime::ToSerializedProto(datum[i], name));
      file.Close();
    }
  }
  for (OutputFile& file : files) file.Commit();
}

void ListResults(const Console& console, const Model& model, runtime::Driver& driver) {
  const std::vector<ValueId>& results = driver.results();
  for (const ValueId result : results | std::views::take(kMaxValuesListed)) {
    const Datum datum = driver.interpreter().Result(result).ToDatum();
    console.print(Format("{}: {}\n", Printable(model[result].name), Outline(datum)));
  }
  if (results.size() > kMaxValuesListed)
    console.print(Format("and {} more\n", results.size() - kMaxValuesListed));
}

// The outputs that are one number each, such as a loss.
std::string Scalars(runtime::Driver& driver) {
  const runtime::Program& program = driver.interpreter().program();
  std::string text;
  for (const ValueId result : driver.results()) {
    const std::string_view name = program.model[result].name;
    const auto shape = ExactShape(program.shapes[result]);
    if (!shape || runtime::ElementCount(*shape) != 1 ||
        std::ranges::count(program.plan.state, name, &PlannedState::output) > 0)
      continue;
    for (const double number :
         runtime::Numbers(driver.interpreter().Result(result).ToDatum().at(0)))
      text += Format("  {} {:.7g}", Printable(name), number);
  }
  return text;
}

void Execute(const RunOptions& options, const Console& console) {
  Model model = LoadModel(options.model);
  const runtime::DriveOptions drive = PrepareRun(options, model);
  ShapedPlan verified = ReadVerifiedPlan(model);
  runtime::Kernels kernels(model, options.threads);
  kernels.ConsumeWeights(model, verified.plan);
  runtime::Driver driver(model, std::move(verified), options.layout.value_or(MemoryLayout::kArena),
                         kernels, drive);
  runtime::Interpreter& interpreter = driver.interpreter();
  std::optional<runtime::MemoryLog> log;
  if (options.log_memory) log.emplace(interpreter, console.print);
  driver.FeedStep();
  if (!options.save.empty()) {
    std::error_code error;
    std::filesystem::create_directories(options.save, error);
    if (error) Fail("--save {}: {}", Printable(options.save), error.message());
  }
  if (!options.check) Note(console, runtime::Caveats(interpreter));

  std::chrono::duration<double, std::milli> spent{};
  for (int64_t step = 0; step < options.steps; ++step) {
    if (step > 0) driver.FeedStep();
    const auto start = std::chrono::steady_clock::now();
    interpreter.Run(drive.with_training_step);
    spent += std::chrono::steady_clock::now() - start;
    const std::string scalars = options.steps > 1 ? Scalars(driver) : "";
    if (!scalars.empty()) console.print(Format("step {}:{}\n", step + 1, scalars));
  }
  ListResults(console, model, driver);
  if (!options.save.empty()) SaveResults(options, model, driver);
  console.print(Format("ran {}in {} of {}, in {:.3f} ms\n",
                       options.steps > 1 ? Format("{} steps ", options.steps) : "",
                       options.layout != MemoryLayout::kStorages ? "an arena" : "storages",
                       HumanBytes(interpreter.memory().total()), spent.count()));
}

void Check(const RunOptions& options, const Console& console) {
  Model model = LoadModel(options.model);
  const runtime::DriveOptions drive = PrepareRun(options, model);
  const runtime::CheckReport report =
      runtime::CheckPlan(model, ReadFreshPlan(model), drive, options.layout);
  // One run can miss a fault, in a branch not taken, say.
  ReadVerifiedPlan(model);
  Note(console, report.notes);
  console.warn(report.warnings);
  console.print(Format("ok: {} {} the same bits as in a plain ONNX Runtime {} session, {}in {}\n",
                       report.compared, report.compared == 1 ? "output has" : "outputs have",
                       runtime::OrtVersion(),
                       options.steps > 1 ? Format("at each of {} steps, ", options.steps) : "",
                       !options.layout                          ? "both layouts"
                       : options.layout == MemoryLayout::kArena ? "the arena layout"
                                                                : "the storages layout"));
}

}  // namespace

void RunJob(const RunOptions& options, const Console& console) {
  if (!options.check || options.log_memory || !options.save.empty()) Execute(options, console);
  if (options.check) Check(options, console);
}

}  // namespace onnx_memopt
