#include "onnx_memopt/run/operator/custom_operator.h"

#include <random>

#include "onnx_memopt/base/interrupt.h"
#include "onnx_memopt/base/platform/pages.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/load.h"
#include "onnx_memopt/ort/interface/ort_call.h"
#include "onnx_memopt/run/operator/host_options.h"
#include "onnx_memopt/run/operator/wrapper.h"
#include "onnx_memopt/run/prepare/load_session.h"

namespace onnx_memopt::session {
namespace {

using runtime::Ask;
using runtime::ValueRef;

constexpr std::string_view kThreadsEntry = "onnx_memopt.threads";
constexpr std::string_view kMemoryEntry = "onnx_memopt.memory";

struct Hosted {
  std::shared_ptr<Engine> engine;
  void (*poll)() = nullptr;
  bool outputs_are_in_pool = false;
};

// Guarded by SessionsLock().
std::map<int64_t, Hosted>& Numbered() {
  static auto* const engines = new std::map<int64_t, Hosted>;
  return *engines;
}

thread_local std::exception_ptr last_failure;

template <typename Work>
OrtStatus* AsStatus(const OrtApi& host, Work work) {
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    last_failure = std::current_exception();
    const auto* const reported = dynamic_cast<const runtime::OrtError*>(&error);
    return host.CreateStatus(
        reported != nullptr ? static_cast<OrtErrorCode>(reported->status()) : ORT_FAIL,
        error.what());
  }
}

// One for each host and set of configuration entries.
struct Definition : OrtCustomOp {
  const OrtApi* host = nullptr;
  runtime::ConfigEntries entries;
  OrtCustomOpDomain* domain = nullptr;
};

class SessionKernel {
 public:
  SessionKernel(const Definition& definition, const OrtKernelInfo* info) : host_(*definition.host) {
    int64_t number = 0;
    if (OrtStatus* const absent =
            host_.KernelInfoGetAttribute_int64(info, kEngineAttribute, &number)) {
      host_.ReleaseStatus(absent);
      hosted_.engine = OpenPrepared(info, definition.entries);
    } else {
      const std::scoped_lock lock(runtime::SessionsLock());
      if (!Numbered().contains(number))
        Fail("this model belongs to another process; use the original");
      hosted_ = Numbered().at(number);
    }
    outputs_ = WrappedOutputs(hosted_.engine->model(), hosted_.engine->state());
  }

  const OrtApi& host() const { return host_; }

  void Compute(OrtKernelContext* context) const {
    const std::vector<ValueId>& ids = hosted_.engine->model()[kMainScope].inputs;
    Inputs inputs;
    for (size_t i = 0; i < ids.size(); ++i) {
      ValueRef value =
          FromHost(Ask<const OrtValue*>(host_, host_.KernelContext_GetInput, context, i));
      if (!IsPlaceholder(value.shape())) inputs.emplace(ids[i], std::move(value));
    }
    const auto output_at = [&](size_t slot, std::span<const int64_t> shape) {
      return Ask<OrtValue*>(host_, host_.KernelContext_GetOutput, context, slot, shape.data(),
                            shape.size());
    };
    const auto make = [&](size_t position, ElementType type, std::span<const int64_t> shape) {
      const auto slot = std::ranges::find(outputs_, position);
      if (slot == outputs_.end()) return ValueRef::Allocate(type, shape);
      void* const bytes =
          Ask<void*>(host_, host_.GetTensorMutableData, output_at(slot - outputs_.begin(), shape));
      return ValueRef::At(static_cast<const std::byte*>(bytes), type, shape);
    };
    const InterruptScope interruptible(hosted_.poll);
    const std::vector<ValueRef> results =
        hosted_.engine->Run(inputs, {make, hosted_.outputs_are_in_pool});
    for (size_t slot = 0; slot < outputs_.size(); ++slot) {
      const ValueRef& result = results[outputs_[slot]];
      if (result.type() == ElementType::kString)
        runtime::WriteStrings(host_, result.ToDatum()[0].strings, output_at(slot, result.shape()));
    }
  }

 private:
  // The host may be another copy of ONNX Runtime than the one that runs our kernels.
  ValueRef FromHost(const OrtValue* value) const {
    const runtime::OrtHandle<OrtTensorTypeAndShapeInfo> info(
        Ask<OrtTensorTypeAndShapeInfo*>(host_, host_.GetTensorTypeAndShape, value),
        host_.ReleaseTensorTypeAndShapeInfo);
    const ElementType type = runtime::TypeFromOrt(
        Ask<ONNXTensorElementDataType>(host_, host_.GetTensorElementType, info.get()));
    const std::vector<int64_t> shape = runtime::DimsIn(host_, info.get());
    if (type == ElementType::kString)
      return ValueRef::Of(
          {type, shape, "", runtime::ReadStrings(host_, value, runtime::ElementCount(shape))});
    return ValueRef::At(BytesIn(value), type, shape);
  }

  const std::byte* BytesIn(const OrtValue* tensor) const {
    // Before 1.23 the interface has no way to ask for bytes only to read them.
    return static_cast<const std::byte*>(
        Ask<void*>(host_, host_.GetTensorMutableData, const_cast<OrtValue*>(tensor)));
  }

  std::shared_ptr<Engine> OpenPrepared(const OrtKernelInfo* info,
                                       runtime::ConfigEntries entries) const {
    size_t size = 0;
    runtime::Check(host_,
                   host_.KernelInfoGetAttribute_string(info, kModelAttribute, nullptr, &size));
    std::string bytes(size, '\0');
    runtime::Check(host_,
                   host_.KernelInfoGetAttribute_string(info, kModelAttribute, bytes.data(), &size));
    Model model = ParseModel({bytes.data(), size - 1}, "the model");
    std::optional<Prepared> prepared = ReadPrepared(model);
    if (!prepared) Fail("the operator's model is not a prepared one");
    WeightFile weights;
    if (!WeightFiles(model.proto()).empty()) {
      int is_constant = 0;
      const auto* const mapped =
          Ask<const OrtValue*>(host_, host_.KernelInfoGetConstantInput_tensor, info,
                               model[kMainScope].inputs.size(), &is_constant);
      const auto file = is_constant != 0 ? FileMappedAt(BytesIn(mapped)) : std::nullopt;
      if (!file)
        Fail(
            "the session has not mapped the model's weights; load the model by its path, with its "
            ".data file beside it");
      weights = OpenWeights(*file, model, *prepared);
    }
    // These may have been added after the library was registered.
    for (const std::string_view key : {kThreadsEntry, kMemoryEntry}) {
      if (const std::optional<std::string> value = EntryAtLoad(host_, info, key))
        entries[std::string(key)] = *value;
    }
    int threads = runtime::DefaultThreads();
    if (const auto given = entries.extract(std::string(kThreadsEntry)))
      threads =
          static_cast<int>(std::min<int64_t>(ParseCount(given.mapped()).value_or(0), INT32_MAX));
    if (const auto given = entries.extract(std::string(kMemoryEntry))) {
      prepared->auto_memory = given.mapped() == "auto";
      prepared->memory.reset();
      if (!prepared->auto_memory)
        prepared->memory = ParseBytes(given.mapped(), Message{given.key() + ", unless it is auto"});
    }
    AddEntries(entries, model, *prepared);
    return OpenEngine(std::move(model), std::move(weights), *prepared, threads);
  }

  const OrtApi& host_;
  Hosted hosted_;
  std::vector<size_t> outputs_;
};

template <auto Result, typename... Arguments>
auto Always(const OrtCustomOp*, Arguments...) {
  return Result;
}

void Define(Definition& op) {
  op.version = runtime::kLeastOrtVersion;
  op.GetName = [](const OrtCustomOp*) { return kOperatorName; };
  op.GetExecutionProviderType = [](const OrtCustomOp*) { return "CPUExecutionProvider"; };
  op.GetInputTypeCount = op.GetOutputTypeCount = Always<size_t{1}>;
  op.GetInputType = op.GetOutputType = Always<ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED, size_t>;
  op.GetInputCharacteristic = op.GetOutputCharacteristic = Always<INPUT_OUTPUT_VARIADIC, size_t>;
  op.GetInputMemoryType = Always<OrtMemTypeDefault, size_t>;
  op.GetVariadicInputMinArity = op.GetVariadicOutputMinArity = op.GetStartVersion = Always<1>;
  op.GetVariadicInputHomogeneity = op.GetVariadicOutputHomogeneity = Always<0>;
  op.GetEndVersion = Always<INT32_MAX>;
  op.CreateKernelV2 = [](const OrtCustomOp* self, const OrtApi*, const OrtKernelInfo* info,
                         void** kernel) {
    const auto& definition = *static_cast<const Definition*>(self);
    return AsStatus(*definition.host, [&] { *kernel = new SessionKernel(definition, info); });
  };
  op.KernelComputeV2 = [](void* self, OrtKernelContext* context) {
    const auto& kernel = *static_cast<const SessionKernel*>(self);
    return AsStatus(kernel.host(), [&] { kernel.Compute(context); });
  };
  op.KernelDestroy = [](void* self) { delete static_cast<SessionKernel*>(self); };
  op.domain = Ask<OrtCustomOpDomain*>(*op.host, op.host->CreateCustomOpDomain, kOperatorDomain);
  runtime::Check(*op.host, op.host->CustomOpDomain_Add(op.domain, &op));
}

// A session may outlive its options, so these live as long as the process.
Definition& DefinitionFor(const OrtApi& host, const runtime::ConfigEntries& entries) {
  static auto* const definitions =
      new std::map<std::pair<const OrtApi*, runtime::ConfigEntries>, Definition>;
  return (*definitions)[{&host, entries}];
}

}  // namespace

OrtStatus* RegisterOperator(const OrtApi& host, OrtSessionOptions* options) noexcept {
  return AsStatus(host, [&] {
    const runtime::ConfigEntries entries = EntriesOf(host, options, {kThreadsEntry, kMemoryEntry});
    const std::scoped_lock lock(runtime::SessionsLock());
    Definition& definition = DefinitionFor(host, entries);
    definition.host = &host;
    definition.entries = entries;
    if (definition.domain == nullptr) Define(definition);
    runtime::Check(host, host.AddCustomOpDomain(options, definition.domain));
  });
}

NumberedEngine::NumberedEngine(std::shared_ptr<Engine> engine, void (*poll)()) {
  // Random, so that a wrapper which was saved cannot meet another engine.
  std::random_device random;
  number_ = std::uniform_int_distribution<int64_t>()(random);
  const std::scoped_lock lock(runtime::SessionsLock());
  Numbered()[number_] = {std::move(engine), poll, true};
}

NumberedEngine::~NumberedEngine() {
  const std::scoped_lock lock(runtime::SessionsLock());
  Numbered().erase(number_);
}

std::exception_ptr TakeFailure() { return std::exchange(last_failure, nullptr); }

}  // namespace onnx_memopt::session
