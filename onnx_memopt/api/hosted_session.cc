#include "onnx_memopt/api/hosted_session.h"

#include "onnx_memopt/api/preparing.h"
#include "onnx_memopt/api/session_parts.h"
#include "onnx_memopt/base/json.h"
#include "onnx_memopt/model/shapes/declared.h"
#include "onnx_memopt/ort/interface/ort_call.h"
#include "onnx_memopt/ort/stock/kernel_table.h"
#include "onnx_memopt/run/operator/custom_operator.h"
#include "onnx_memopt/run/operator/host_options.h"
#include "onnx_memopt/run/operator/wrapper.h"
#include "onnx_memopt/run/prepare/machine_pool.h"

namespace onnx_memopt {
namespace {

// The host has no pool of threads that our kernels could share, so each has its own. With more
// cores than this, those threads would take more memory than a second copy of the library does.
constexpr int kMostCoresAsGuest = 4;

// The same holds on any machine for a model with this many kernels that no two nodes can share.
constexpr int64_t kMostPackingKernelsAsGuest = 48;

// Set while the program's options are being shown to us.
thread_local std::optional<session::HostOptions>* shown_options = nullptr;
std::atomic<const OrtApiBase*> host_library = nullptr;

// Guarded by SessionsLock().
bool process_wants_least = false;
bool process_wants_auto = false;
std::shared_ptr<runtime::Pool>& ProcessPool() {
  static auto* const pool = new std::shared_ptr(std::make_shared<runtime::Pool>());
  return *pool;
}

bool PacksWeights(const Node& node) {
  const stock::KernelFacts& facts = stock::FactsOf(node);
  return facts.packing == stock::Packing::kNeeded && facts.is_heavy;
}

// Whether it takes and returns keys and values of the shape [batch, heads, length, size].
bool HasGrowingCache(const Model& model) {
  const auto count = [&](const std::vector<ValueId>& values) {
    return std::ranges::count_if(values, [&](ValueId value) {
      const auto dims = ReadDeclared(model[value].declared).dims;
      return dims && dims->size() == 4 && (*dims)[2].number < 0 &&
             ((*dims)[3].number > 0 ||
              std::ranges::count(model.nodes(), "GroupQueryAttention", &Node::op_type) > 0);
    });
  };
  return count(model[kMainScope].inputs) >= 4 && count(model[kMainScope].outputs) >= 4;
}

}  // namespace

OrtStatus* RegisterWithHost(OrtSessionOptions* options, const OrtApiBase* host) try {
  const OrtApi& api = session::InterfaceOf(*host);
  if (host_library.exchange(host) == nullptr)
    runtime::UseProgramsOrt(*host, /*unless_chosen=*/runtime::DefaultThreads() > kMostCoresAsGuest);
  if (shown_options == nullptr) return session::RegisterOperator(api, options);
  shown_options->emplace(api, options);
  return nullptr;
} catch (const Error& error) {
  return host->GetApi(1)->CreateStatus(ORT_FAIL, error.what());
}

void SetProcessMemory(std::optional<int64_t> bytes, bool least, bool automatic) {
  const std::scoped_lock lock(runtime::SessionsLock());
  if (bytes != ProcessPool()->limit()) ProcessPool() = std::make_shared<runtime::Pool>(bytes);
  process_wants_least = least;
  process_wants_auto = automatic;
}

struct HostedSession::Parts {
  session::LoadedSession loaded;
  std::string wrapper;
  std::optional<session::NumberedEngine> numbered;
};

HostedSession::HostedSession(InferenceSession session, std::unique_ptr<Parts> parts)
    : session_(std::move(session)), parts_(std::move(parts)) {}
HostedSession::~HostedSession() = default;

std::unique_ptr<HostedSession> HostedSession::Open(const ModelSource& source,
                                                   InferenceOptions options,
                                                   const std::function<void()>& show_options,
                                                   void (*poll)(), std::string& why_not) {
  std::optional<session::HostOptions> shown;
  shown_options = &shown;
  try {
    show_options();
  } catch (...) {
    shown_options = nullptr;
    throw;
  }
  shown_options = nullptr;
  options.entries = shown.value().Entries();
  session::LoadOptions loading = ForLoading(options);
  {
    const std::scoped_lock lock(runtime::SessionsLock());
    loading.pool = process_wants_auto ? session::MachinePool() : ProcessPool();
    loading.preparer.least_memory |= process_wants_least && !loading.preparer.memory;
  }
  const session::PreparerOptions& asked = loading.preparer;
  const bool is_required = asked.memory || asked.auto_memory || loading.pool->limit() ||
                           asked.arena_budget || asked.last_token || !asked.state.empty();
  loading.inspect = [&](session::Original& original) {
    shown->ApplyTo(original);
    const Model& model = original.model();
    // Each token reads all the weights, and has a shape of its own to plan for.
    if (!is_required && !asked.least_memory && !model.Metadata(session::kPreparedKey) &&
        HasGrowingCache(model))
      Fail<session::NotSupported>("it is a decoder, which without a limit would only be slower");
    if (loading.threads > 1 &&
        std::ranges::count_if(model.nodes(), PacksWeights) > kMostPackingKernelsAsGuest)
      runtime::UseProgramsOrt(*host_library, /*unless_chosen=*/true);
  };
  auto parts = std::make_unique<Parts>();
  try {
    parts->loaded = session::LoadSession(source.path, source.bytes, loading);
    parts->wrapper = WrapEngine(*parts->loaded.engine,
                                parts->numbered.emplace(parts->loaded.engine, poll).number());
  } catch (const session::NotSupported& error) {
    const session::Engine* const engine = parts->loaded.engine.get();
    if (is_required ||
        (engine != nullptr && (engine->settings().pool->limit() || !engine->state().empty())))
      throw;
    why_not = error.what();
    return nullptr;
  }
  InferenceSession session(std::make_unique<InferenceSession::Parts>(parts->loaded));
  return std::unique_ptr<HostedSession>(new HostedSession(std::move(session), std::move(parts)));
}

void HostedSession::WithWrapper(const std::function<void(std::string_view wrapper)>& create) {
  const OrtApi& host = session::InterfaceOf(*host_library);
  const runtime::LentAllocator lent(host, runtime::EnvironmentOf(host));
  create(std::exchange(parts_->wrapper, {}));
  parts_->numbered.reset();
}

void HostedSession::RethrowFailure() {
  try {
    if (const std::exception_ptr failure = session::TakeFailure()) std::rethrow_exception(failure);
  } catch (const runtime::OrtError&) {
    return;
  }
}

std::string HostedSession::ReportJson() const {
  constexpr std::array kSources = {"a prepared file", "the cache", "its original, into the cache",
                                   "its original"};
  const session::Engine& engine = *parts_->loaded.engine;
  const session::RunReport run = engine.largest_run();
  OrderedJson json = {{"loaded_from", kSources.at(static_cast<size_t>(parts_->loaded.from))},
                      {"limit", nullptr},
                      {"peak", run.footprint.total()},
                      {"parts", OrderedJson::object()},
                      {"largest_input", run.inputs},
                      {"splits", run.loops}};
  if (const std::optional<int64_t> limit = engine.settings().pool->limit()) json["limit"] = *limit;
  for (const session::Footprint::Part& part : run.footprint.Parts())
    json["parts"][part.key] = part.bytes;
  return PrettyJson(json);
}

}  // namespace onnx_memopt
