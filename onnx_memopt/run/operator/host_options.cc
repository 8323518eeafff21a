#include "onnx_memopt/run/operator/host_options.h"

#include <onnx/onnx_pb.h>

#include <ranges>
#include <set>

#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/patch.h"
#include "onnx_memopt/ort/interface/one_node.h"
#include "onnx_memopt/ort/interface/ort_call.h"
#include "onnx_memopt/run/prepare/load_session.h"

namespace onnx_memopt::session {
namespace {

using runtime::Ask;

// The first version that can list configuration entries.
constexpr int kListingVersion = 23;
// The first that shows them to a kernel.
constexpr int kShowingVersion = 24;
// Of the entries that earlier versions have, those that bear on results or on finding weights.
constexpr std::string_view kEarlierKeys[] = {"session.disable_prepacking",
                                             "session.set_denormal_as_zero",
                                             "session.disable_quant_qdq",
                                             "session.disable_double_qdq_remover",
                                             "session.enable_quant_qdq_cleanup",
                                             "session.qdqisint8allowed",
                                             "session.x64quantprecision",
                                             "session.qdq_matmulnbits_accuracy_level",
                                             "session.model_external_initializers_file_folder_path",
                                             "session.strict_shape_type_inference",
                                             "optimization.enable_gelu_approximation",
                                             "optimization.disable_specified_optimizers",
                                             "mlas.enable_gemm_fastmath_arm64_bfloat16"};

// Guarded by SessionsLock().
std::set<const OrtApi*> listing_hosts;
std::set<const OrtApi*> showing_hosts;

bool Succeeds(const OrtApi& host, OrtStatus* status) {
  host.ReleaseStatus(status);
  return status == nullptr;
}

// A model with the same inputs, and nothing to do.
onnx::ModelProto InputsOf(const Model& model) {
  onnx::ModelProto proto = runtime::KernelModelLike(model);
  onnx::GraphProto& graph = *proto.mutable_graph();
  *graph.mutable_input() = model.proto().graph().input();
  FreshNames names;
  names.ReserveValuesOf(model);
  graph.add_output()->set_name(GraphBuilder(graph, names).Add("Identity", {graph.input(0).name()}));
  return proto;
}

}  // namespace

const OrtApi& InterfaceOf(const OrtApiBase& host) {
  // Asking for a version that it lacks would have it print a complaint.
  const std::string_view version = host.GetVersionString();
  const int64_t minor = ParseCount(version.substr(2, version.find('.', 2) - 2)).value_or(0);
  if (minor < runtime::kLeastOrtVersion)
    Fail("this needs ONNX Runtime 1.{} or later, and the program has {}", runtime::kLeastOrtVersion,
         version);
  const OrtApi* const api = host.GetApi(std::min<int64_t>(minor, kShowingVersion));
  const std::scoped_lock lock(runtime::SessionsLock());
  if (minor >= kListingVersion) listing_hosts.insert(api);
  if (minor >= kShowingVersion) showing_hosts.insert(api);
  return *api;
}

std::optional<std::string> EntryAtLoad(const OrtApi& host, const OrtKernelInfo* info,
                                       std::string_view key) {
  const std::scoped_lock lock(runtime::SessionsLock());
  if (!showing_hosts.contains(&host)) return std::nullopt;
  const runtime::OrtHandle<OrtKeyValuePairs> entries(
      Ask<OrtKeyValuePairs*>(host, host.KernelInfo_GetConfigEntries, info),
      host.ReleaseKeyValuePairs);
  const char* const value = host.GetKeyValue(entries.get(), std::string(key).c_str());
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

runtime::ConfigEntries EntriesOf(const OrtApi& host, const OrtSessionOptions* options,
                                 std::initializer_list<std::string_view> others) {
  runtime::ConfigEntries entries;
  if (const std::scoped_lock lock(runtime::SessionsLock()); listing_hosts.contains(&host)) {
    const runtime::OrtHandle<OrtKeyValuePairs> pairs(
        Ask<OrtKeyValuePairs*>(host, host.GetSessionOptionsConfigEntries, options),
        host.ReleaseKeyValuePairs);
    const char* const* keys = nullptr;
    const char* const* values = nullptr;
    size_t count = 0;
    host.GetKeyValuePairs(pairs.get(), &keys, &values, &count);
    for (size_t i = 0; i < count; ++i) entries[keys[i]] = values[i];
    return entries;
  }
  std::vector<std::string> keys(std::begin(kEarlierKeys), std::end(kEarlierKeys));
  keys.insert(keys.end(), others.begin(), others.end());
  for (const std::string& key : keys) {
    size_t size = 0;
    if (!Succeeds(host, host.GetSessionConfigEntry(options, key.c_str(), nullptr, &size))) continue;
    std::string& value = entries[key] = std::string(size, '\0');
    runtime::Check(host, host.GetSessionConfigEntry(options, key.c_str(), value.data(), &size));
    value.pop_back();
  }
  return entries;
}

HostOptions::HostOptions(const OrtApi& host, const OrtSessionOptions* options)
    : host_(host), options_(Copy(options)) {}

HostOptions::Options HostOptions::Copy(const OrtSessionOptions* options) const {
  return {Ask<OrtSessionOptions*>(host_, host_.CloneSessionOptions, options),
          host_.ReleaseSessionOptions};
}

// Options refuse a second value for a name that they have one for.
void HostOptions::RefuseReplacedWeights(const Model& model) const {
  const Options trial = Copy(options_.get());
  OrtAllocator* const allocator = runtime::PoolAllocator(host_);
  float number = 0;
  const runtime::OrtHandle<OrtValue> value(
      Ask<OrtValue*>(host_, host_.CreateTensorWithDataAsOrtValue, allocator->Info(allocator),
                     &number, sizeof number, nullptr, 0, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT),
      host_.ReleaseValue);
  std::set<std::string> names;
  for (const Value& weight : model.values()) {
    if (weight.origin == Origin::kInitializer ||
        (weight.producer && model[weight.producer].Is("Constant")))
      names.emplace(weight.name);
  }
  for (const std::string& name : names) {
    const char* const text = name.c_str();
    const OrtValue* const pointer = value.get();
    for (const auto& [option, is_free] :
         {std::pair("add_initializer",
                    Succeeds(host_, host_.AddInitializer(trial.get(), text, pointer))),
          {"add_external_initializers",
           Succeeds(host_, host_.AddExternalInitializers(trial.get(), &text, &pointer, 1))}}) {
      if (!is_free)
        Fail<NotSupported>("the session option {} cannot be honoured: it replaces the weight {}",
                           option, Quoted(name));
    }
  }
}

void HostOptions::ApplyTo(Original& original) const {
  const Model& model = original.model();
  RefuseReplacedWeights(model);
  if (model.proto().graph().input().empty()) return;
  const Options trial = Copy(options_.get());
  runtime::Check(host_, host_.SetIntraOpNumThreads(trial.get(), 1));
  runtime::Check(host_, host_.SetSessionLogSeverityLevel(trial.get(), ORT_LOGGING_LEVEL_FATAL));
  const std::string bytes = InputsOf(model).SerializeAsString();
  OrtSession* opened = nullptr;
  if (OrtStatus* const refusal = host_.CreateSessionFromArray(
          runtime::EnvironmentOf(host_), bytes.data(), bytes.size(), trial.get(), &opened)) {
    const runtime::OrtHandle<OrtStatus> owned(refusal, host_.ReleaseStatus);
    Fail<NotSupported>("the session's options cannot be honoured: {}",
                       Printable(host_.GetErrorMessage(refusal)));
  }
  const runtime::OrtHandle<OrtSession> session(opened, host_.ReleaseSession);
  std::optional<ModelPatch> patch;
  for (int input = 0; input < model.proto().graph().input_size(); ++input) {
    const runtime::OrtHandle<OrtTypeInfo> type(
        Ask<OrtTypeInfo*>(host_, host_.SessionGetInputTypeInfo, session.get(), input),
        host_.ReleaseTypeInfo);
    const auto* const tensor =
        Ask<const OrtTensorTypeAndShapeInfo*>(host_, host_.CastTypeInfoToTensorInfo, type.get());
    if (tensor == nullptr) continue;
    const auto& declared = model.proto().graph().input(input).type().tensor_type().shape().dim();
    const std::vector<int64_t> dims = runtime::DimsIn(host_, tensor);
    for (int axis = 0; axis < std::min<int>(declared.size(), dims.size()); ++axis) {
      if (dims[axis] < 0 || declared[axis].has_dim_value()) continue;
      if (!patch) patch.emplace(model);
      onnx::TypeProto& fixed = *patch->Graph().mutable_input(input)->mutable_type();
      fixed.mutable_tensor_type()->mutable_shape()->mutable_dim(axis)->set_dim_value(dims[axis]);
    }
  }
  if (patch) original.Replace(std::move(*patch).Apply());
}

}  // namespace onnx_memopt::session
