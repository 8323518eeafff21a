// The compiled half of the Python package. _core.pyi has its types; users see only the .py files.
#include "onnx_memopt/api/jobs.h"
#include "onnx_memopt/api/planning.h"
#include "onnx_memopt/api/spelling.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/cli/commands.h"
#include "onnx_memopt/python/calls.h"

namespace onnx_memopt::python {
namespace {

// lower, upper, size, alignment and a fixed offset.
using BufferRow = std::tuple<int64_t, int64_t, int64_t, int64_t, std::optional<int64_t>>;

template <typename Options, Planning (*Job)(const ModelSource&, const Options&)>
PlannedModel RunForPython(const Source& given, const nb::dict& keywords) {
  const auto options = FromKeywords<Options>(keywords);
  return WithSource(given, [&](const ModelSource& source) {
    return Publish(Job(source, options), Caller::kPython);
  });
}

// Raises an Error as the exception of that name in `module`, with its code and its options.
void RaiseError(const std::exception_ptr& thrown, void* module) {
  constexpr std::array kCodes = {"input", "option", "system", "check"};
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object type = nb::handle(static_cast<PyObject*>(module))
                                .attr(error.code() == ErrorCode::kCheck ? "CheckFailed" : "Error");
    const std::string text = Respell(error.message(), Caller::kPython).text;
    const nb::object raised =
        type(nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace"));
    nb::list options;
    for (const OptionMention& option : error.options())
      options.append(NamesOfFlag(option.flag).keyword);
    raised.attr("code") = kCodes.at(static_cast<size_t>(error.code()));
    raised.attr("options") = nb::tuple(options);
    PyErr_SetObject(type.ptr(), raised.ptr());
  }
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
  if (capacity) problem.capacity = ParseBytes(*capacity, Option("--capacity"));
  const InterruptScope interruptible(RaiseSignals);
  pack::Solution solution = PackJob(problem, {effort, timeout, threads});
  RequireWithinCapacity(problem, solution);
  return std::tuple(std::move(solution.offsets), solution.height, solution.lower_bound,
                    static_cast<int>(solution.outcome));
}

int Main(const std::vector<nb::bytes>& words) {
  std::vector<const char*> arguments = {"onnx-memopt"};
  for (const nb::bytes& word : words) arguments.push_back(word.c_str());
  return cli::Main(static_cast<int>(arguments.size()), arguments.data());
}

auto Compile(const Source& given, const std::filesystem::path& folder, const nb::dict& keywords) {
  const auto options = FromKeywords<CompileOptions>(keywords);
  CompileReport report = WithSource(given, [&](const ModelSource& source) {
    return CompileJob(Caller::kPython, source, folder, options);
  });
  return std::tuple(std::move(report.summary_text), std::move(report.summary_json),
                    std::move(report.warnings));
}

void Define(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> released;
  // Objects that outlive the interpreter, as a traceback's do, are no fault of the user's.
  nb::set_leak_warnings(false);

  const nb::exception<Error> error(module, "Error");
  const nb::exception<CheckFailed> check_failed(module, "CheckFailed", error);
  error.attr("code") = "input";
  error.attr("options") = nb::tuple();
  nb::register_exception_translator(RaiseError, module.ptr());

  nb::class_<PlannedModel>(module, "PlannedModel")
      .def("path", &PlannedModel::path)
      .def("warnings", &PlannedModel::warnings)
      .def("plan_json", &PlannedModel::PlanJson, released)
      .def("summary_text", &PlannedModel::SummaryText, released)
      .def("summary_json", &PlannedModel::SummaryJson, released)
      .def("report_html", &PlannedModel::ReportHtml, released)
      .def("save", &PlannedModel::Save, released)
      .def("serialize", Serialize);

  DefineSession(module);
  module.def("plan", RunForPython<PlanOptions, PlanJob>);
  module.def("shrink", RunForPython<ShrinkOptions, ShrinkJob>);
  module.def("resolve", RunForPython<std::map<std::string, int64_t>, ResolveJob>);
  module.def("compile", Compile);
  module.def("verify", [](const Source& given) { return WithSource(given, PlannedModel::Open); });
  module.def("read_plan", [](const Source& given) { return WithSource(given, ReadPlanJson); });
  module.def("read_buffers", ReadBuffers, released);
  module.def("pack", Pack, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none(),
             nb::arg(), released);
  module.def("set_onnxruntime", SetOrtLibrary);
  module.def("main", Main);
  module.attr("VERSION") = ONNX_MEMOPT_VERSION;
}

}  // namespace
}  // namespace onnx_memopt::python

// NOLINTNEXTLINE(performance-unnecessary-value-param): nanobind's macro declares it.
NB_MODULE(_core, module) { onnx_memopt::python::Define(module); }
