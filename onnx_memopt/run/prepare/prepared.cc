#include "onnx_memopt/run/prepare/prepared.h"

#include <onnx/onnx_pb.h>

#include "onnx_memopt/base/file.h"
#include "onnx_memopt/base/json.h"
#include "onnx_memopt/model/io/external_data.h"
#include "onnx_memopt/plan/stored/embedded_plan.h"
#include "onnx_memopt/plan/stored/fingerprint.h"

namespace onnx_memopt {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DimRange, low, high, step, open)
}

namespace onnx_memopt::session {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Prepared, weights_digest, onnxruntime, block_channels, entries,
                                   least_memory, state, sizes)

namespace {

// Of what the fingerprint leaves out: the values of small weights, and where the others lie.
std::string DigestOfTensors(const Model& model) {
  Digester digester;
  ForEachTensor(model.proto(), [&](const onnx::TensorProto& tensor) {
    const std::optional<ExternalData> data = ExternalDataOf(tensor);
    digester.Add(data ? std::to_string(data->offset) : tensor.SerializeAsString());
  });
  return digester.Text();
}

// Format 1 had its state and its dimensions in a plan, and said `least` by keeping no weights.
void Upgrade(const Model& model, Json& json) {
  Prepared rest;
  if (model.Metadata(kPlanKey)) {
    const Plan plan = ReadEmbeddedPlan(model);
    for (const PlannedState& pair : plan.state) rest.state.emplace_back(pair.input, pair.output);
    for (const auto& [name, size] : plan.dims) rest.sizes[name] = {size, size};
    if (plan.ranges) {
      for (const RelatedDim& dim : plan.ranges->related) rest.sizes.erase(dim.name);
      for (const RangedDim& dim : plan.ranges->dims) rest.sizes[dim.name] = dim.range;
    }
  }
  rest.least_memory = json.at("packed_bytes") == 0 && json.at("resident_bytes") == 0;
  Json upgraded = rest;
  upgraded["tensors_digest"] = DigestOfTensors(model);
  upgraded.update(json);
  json = std::move(upgraded);
}

Prepared PreparedFromJson(const Model& model, std::string_view text) {
  Json json = ParseJson(text);
  try {
    const auto format = json.at("format").get<int64_t>();
    if (format < 1 || format > kPreparedFormat)
      Fail("it was prepared in format {}, and this release reads up to format {}", format,
           kPreparedFormat);
    if (format == 1) Upgrade(model, json);
    if (json.at("fingerprint") != Fingerprint(model, {}) ||
        json.at("tensors_digest") != DigestOfTensors(model))
      Fail<CheckFailed>(
          "it is stale: it was edited after it was prepared; prepare the original again");
    auto prepared = json.get<Prepared>();
    prepared.processor = json.value("processor", "");
    prepared.auto_memory = json.value("auto_memory", false);
    for (const auto& [key, size] :
         {std::pair("memory", &prepared.memory), {"budget", &prepared.arena_budget}}) {
      if (json.contains(key)) *size = json[key].get<int64_t>();
      if (size->value_or(0) < 0 || *size > kAllBytes)
        Fail("its entry {} has a size that is out of range", kPreparedKey);
    }
    return prepared;
  } catch (const Json::exception& error) {
    Fail("its entry {} is damaged: {}", kPreparedKey, Printable(error.what()));
  }
}

}  // namespace

std::optional<Prepared> ReadPrepared(const Model& model) {
  const std::optional<std::string_view> text = model.Metadata(kPreparedKey);
  if (!text) return std::nullopt;
  try {
    return PreparedFromJson(model, *text);
  } catch (const CheckFailed& error) {
    Fail<CheckFailed>("{}: {}", Printable(model.path().string()), error);
  } catch (const Error& error) {
    Fail("{}: {}", Printable(model.path().string()), error);
  }
}

void EmbedPrepared(Model& model, const Prepared& prepared) {
  Json json = prepared;
  json["format"] = kPreparedFormat;
  json["fingerprint"] = Fingerprint(model, {});
  json["tensors_digest"] = DigestOfTensors(model);
  json["processor"] = prepared.processor;
  json["auto_memory"] = prepared.auto_memory;
  if (prepared.memory) json["memory"] = *prepared.memory;
  if (prepared.arena_budget) json["budget"] = *prepared.arena_budget;
  model.SetMetadata(kPreparedKey, json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace onnx_memopt::session
