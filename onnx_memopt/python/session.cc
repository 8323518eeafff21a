// The compiled half of _session.py.
#include "onnx_memopt/api/hosted_session.h"
#include "onnx_memopt/api/preparing.h"
#include "onnx_memopt/base/platform/shell.h"
#include "onnx_memopt/cli/commands.h"
#include "onnx_memopt/python/calls.h"

namespace onnx_memopt::python {
namespace {

// Besides Ctrl-C, the run options of this thread's run may ask to end it.
void PollDuringRun() {
  RaiseSignals();
  const nb::gil_scoped_acquire acquired;
  nb::module_::import_("onnx_memopt._session").attr("_raise_if_terminated")();
}

// Returns the session, or else why the model is left to ONNX Runtime.
nb::object OpenSession(const Source& given, const nb::dict& keywords, int threads,
                       std::optional<int> level, const nb::callable& show_options) {
  InferenceOptions options{FromKeywords<PrepareOptions>(keywords), threads, level};
  if (ErrorOutputIsTerminal()) options.prepare.progress = cli::Log;
  const auto show = [&] {
    const nb::gil_scoped_acquire acquired;
    show_options();
  };
  std::string why_not;
  std::unique_ptr<HostedSession> session = WithSource(given, [&](const ModelSource& source) {
    return HostedSession::Open(source, options, show, PollDuringRun, why_not);
  });
  return session ? nb::cast(session.release(), nb::rv_policy::take_ownership) : nb::cast(why_not);
}

nb::list States(HostedSession& hosted) {
  nb::list infos;
  for (const ValueInfo& info : hosted.session().states()) {
    nb::list shape;
    for (const auto& [size, name] : info.shape)
      shape.append(size ? nb::cast(*size) : name.empty() ? nb::none() : nb::cast(name));
    infos.append(nb::make_tuple(info.name, info.type, shape));
  }
  return infos;
}

// Its shape and its bytes, or None.
nb::object State(HostedSession& hosted, const std::string& name) {
  const SessionValue value = [&] {
    const nb::gil_scoped_release while_it_waits;
    return hosted.session().State(name);
  }();
  if (value.kind == SessionValue::Kind::kNone) return nb::none();
  return nb::make_tuple(value.shape, nb::bytearray(value.bytes.data(), value.bytes.size()));
}

}  // namespace

void DefineSession(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> released;
  module.def("prepare", [](const Source& given, const std::filesystem::path& output,
                           const nb::dict& keywords) {
    const auto options = FromKeywords<PrepareOptions>(keywords);
    PrepareReport report = WithSource(
        given, [&](const ModelSource& source) { return PrepareJob(source, output, options); });
    return std::tuple(std::move(report.summary_text), std::move(report.summary_json),
                      std::move(report.warnings));
  });
  module.def("set_process_memory", [](const nb::dict& keywords) {
    const auto options = FromKeywords<PrepareOptions>(keywords);
    ForPreparer(options);
    SetProcessMemory(options.memory, options.least_memory, options.auto_memory);
  });
  module.def("open_session", OpenSession, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
             nb::arg());
  module.def("raise_failure", HostedSession::RethrowFailure);
  nb::class_<HostedSession>(module, "Session")
      .def("with_wrapper",
           [](HostedSession& hosted, const nb::callable& create) {
             hosted.WithWrapper([&](std::string_view wrapper) {
               create(nb::bytes(wrapper.data(), wrapper.size()));
             });
           })
      .def("states", States)
      .def("state", State)
      .def("warnings", [](HostedSession& hosted) { return hosted.session().warnings(); })
      .def("report_json", &HostedSession::ReportJson, released)
      .def(
          "reset_state", [](HostedSession& hosted) { hosted.session().ResetState(); }, released)
      .def(
          "release_memory", [](HostedSession& hosted) { hosted.session().ReleaseMemory(); },
          released)
      .def(
          "memory_by_part", [](HostedSession& hosted) { return hosted.session().MemoryByPart(); },
          released);
}

}  // namespace onnx_memopt::python

extern "C" __attribute__((visibility("default"))) OrtStatus* RegisterCustomOps(
    OrtSessionOptions* options, const OrtApiBase* host) {
  return onnx_memopt::RegisterWithHost(options, host);
}
