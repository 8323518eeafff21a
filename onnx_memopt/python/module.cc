// The compiled half of the Python package. _core.pyi has its types; users see only the .py files.
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <limits>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/interrupt.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/cli/commands.h"
#include "onnx_memopt/pack/solve.h"
#include "onnx_memopt/pack/table.h"
#include "onnx_memopt/planner.h"
#include "onnx_memopt/runtime/ort_library.h"

namespace onnx_memopt {
namespace {

namespace nb = nanobind;

using Words = std::vector<std::string>;
using Source = std::pair<std::filesystem::path, std::optional<nb::bytes>>;
// lower, upper, size, alignment and a fixed offset.
using BufferRow = std::tuple<int64_t, int64_t, int64_t, int64_t, std::optional<int64_t>>;

// Python's handlers run only when asked to: this is how Ctrl-C becomes a KeyboardInterrupt.
void RaiseSignals() {
  const nb::gil_scoped_acquire acquired;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

// Calls `work` with the GIL released. The bytes cannot change, and the caller keeps them alive.
template <typename Work>
auto WithSource(const Source& given, Work work) {
  ModelSource source{given.first};
  if (given.second) source.bytes = {given.second->c_str(), given.second->size()};
  const nb::gil_scoped_release released;
  const InterruptScope interruptible(RaiseSignals);
  return work(source);
}

template <PlannedModel (*Make)(const ModelSource&, const Words&)>
PlannedModel MakeWithFlags(const Source& given, const Words& flags) {
  return WithSource(given, [&](const ModelSource& source) { return Make(source, flags); });
}

nb::bytes Serialize(const PlannedModel& model) {
  std::string bytes;
  {
    const nb::gil_scoped_release released;
    bytes = model.Serialize();
  }
  return nb::bytes(bytes.data(), bytes.size());
}

std::vector<std::pair<std::string, BufferRow>> ReadBuffers(const std::filesystem::path& path) {
  const pack::Table table = pack::ReadTable(path);
  std::vector<std::pair<std::string, BufferRow>> rows;
  rows.reserve(table.ids.size());
  for (const pack::Buffer& b : table.problem.buffers) {
    rows.emplace_back(Printable(table.ids[rows.size()]),
                      BufferRow(b.lower, b.upper, b.size, b.alignment, b.fixed_offset));
  }
  return rows;
}

// Returns the offsets, the arena's size, its lower bound and the pack::Outcome.
auto Pack(const std::vector<BufferRow>& rows, const std::optional<std::string>& capacity,
          std::optional<int> effort, std::optional<double> timeout, int threads) {
  pack::Problem problem;
  for (const auto& [lower, upper, size, alignment, offset] : rows) {
    problem.buffers.push_back({lower, upper, size, alignment, offset});
  }
  if (capacity) problem.capacity = ParseBytes(*capacity, "capacity");
  const InterruptScope interruptible(RaiseSignals);
  const int usual_effort = timeout ? std::numeric_limits<int>::max() : pack::kDefaultEffort;
  pack::Solution solution = pack::Solve(
      problem,
      {.effort = effort.value_or(usual_effort), .timeout_seconds = timeout, .threads = threads});
  if (const auto fault = pack::FindFault(problem, solution.offsets, solution.height)) {
    Fail<CheckFailed>("the packing failed its check at buffer {}, which is a bug", fault->buffer);
  }
  return std::tuple(std::move(solution.offsets), solution.height, solution.lower_bound,
                    static_cast<int>(solution.outcome));
}

int Main(const std::vector<nb::bytes>& words) {
  std::vector<const char*> arguments = {"onnx-memopt"};
  for (const nb::bytes& word : words) arguments.push_back(word.c_str());
  return cli::Main(static_cast<int>(arguments.size()), arguments.data(), cli::AddCommands);
}

void Define(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> released;
  // Objects that outlive the interpreter, as a traceback's do, are no fault of the user's.
  nb::set_leak_warnings(false);

  const nb::exception<Error> error(module, "Error");
  const nb::exception<CheckFailed> check_failed(module, "CheckFailed", error);

  nb::class_<PlannedModel>(module, "PlannedModel")
      .def("path", &PlannedModel::path)
      .def("warnings", &PlannedModel::warnings)
      .def("plan_json", &PlannedModel::PlanJson, released)
      .def("summary_text", &PlannedModel::SummaryText, released)
      .def("summary_json", &PlannedModel::SummaryJson, released)
      .def("report_html", &PlannedModel::ReportHtml, released)
      .def("save", &PlannedModel::Save, released)
      .def("serialize", Serialize);

  module.def("plan", MakeWithFlags<PlannedModel::Plan>);
  module.def("shrink", MakeWithFlags<PlannedModel::Shrink>);
  module.def("resolve", MakeWithFlags<PlannedModel::Resolve>);
  module.def("verify", [](const Source& given) { return WithSource(given, PlannedModel::Open); });
  module.def("read_plan", [](const Source& given) { return WithSource(given, ReadPlanJson); });
  module.def("read_buffers", ReadBuffers, released);
  module.def("pack", Pack, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none(),
             nb::arg(), released);
  module.def("set_onnxruntime", runtime::SetOrtLibrary);
  module.def("main", Main);
  module.attr("VERSION") = ONNX_MEMOPT_VERSION;
}

}  // namespace
}  // namespace onnx_memopt

// NOLINTNEXTLINE(performance-unnecessary-value-param): nanobind's macro declares it.
NB_MODULE(_core, module) { onnx_memopt::Define(module); }
