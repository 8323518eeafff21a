#include <algorithm>

#include "onnx_memopt/api/preparing.h"
#include "onnx_memopt/api/session_parts.h"
#include "onnx_memopt/api/session_values.h"
#include "onnx_memopt/api/spelling.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"

namespace onnx_memopt {

InferenceSession::Parts::Parts(session::LoadedSession opened)
    : loaded(std::move(opened)), metadata(MetadataOf(loaded.engine->model())) {
  const Model& prepared = loaded.engine->model();
  const std::map<ValueId, ValueId>& state = loaded.engine->state();
  for (const ValueId input : prepared[kMainScope].inputs) {
    (state.contains(input)         ? states
     : prepared[input].overridable ? overridable
                                   : inputs)
        .push_back(InfoOf(prepared[input]));
  }
  for (size_t position = 0; const ValueId output : prepared[kMainScope].outputs) {
    if (std::ranges::none_of(state, [&](const auto& pair) { return pair.second == output; })) {
      output_positions[outputs.emplace_back(InfoOf(prepared[output])).name] = position;
    }
    ++position;
  }
}

std::vector<size_t> InferenceSession::Parts::PositionsOf(
    const std::vector<std::string>& names) const {
  std::vector<std::string> known;
  std::ranges::transform(outputs, std::back_inserter(known), &ValueInfo::name);
  std::vector<size_t> positions;
  for (const std::string& name : names.empty() ? known : names) {
    if (!output_positions.contains(name))
      Fail("the session has no output {}{}", Quoted(name), Suggestion(name, known));
    positions.push_back(output_positions.at(name));
  }
  return positions;
}

InferenceSession::InferenceSession(const ModelSource& source, const InferenceOptions& options)
    : parts_(std::make_unique<Parts>(SpeltFor(Caller::kCpp, [&] {
        return session::LoadSession(source.path, source.bytes, ForLoading(options));
      }))) {}

InferenceSession::InferenceSession(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}
InferenceSession::InferenceSession(InferenceSession&&) noexcept = default;
InferenceSession& InferenceSession::operator=(InferenceSession&&) noexcept = default;
InferenceSession::~InferenceSession() = default;

const std::vector<ValueInfo>& InferenceSession::inputs() const { return parts_->inputs; }
const std::vector<ValueInfo>& InferenceSession::outputs() const { return parts_->outputs; }
const std::vector<ValueInfo>& InferenceSession::overridable_initializers() const {
  return parts_->overridable;
}
const std::vector<ValueInfo>& InferenceSession::states() const { return parts_->states; }
const ModelMetadata& InferenceSession::metadata() const { return parts_->metadata; }
const std::vector<std::string>& InferenceSession::warnings() const {
  return parts_->loaded.warnings;
}

std::vector<SessionValue> InferenceSession::Run(const std::map<std::string, SessionValue>& inputs,
                                                const std::vector<std::string>& output_names) {
  const std::vector<size_t> positions = parts_->PositionsOf(output_names);
  session::Inputs values;
  for (const auto& [name, value] : inputs)
    values[InputNamed(parts_->loaded.engine->model(), name)] = ToRuntime(value, name);
  const std::vector<runtime::ValueRef> all = parts_->loaded.engine->Run(values);
  std::vector<SessionValue> outputs;
  outputs.reserve(positions.size());
  for (const size_t position : positions) outputs.push_back(FromRuntime(all[position]));
  return outputs;
}

SessionValue InferenceSession::State(const std::string& name) {
  const ValueId input = parts_->loaded.engine->model().Find(kMainScope, name);
  if (!parts_->loaded.engine->state().contains(input))
    Fail("the session has no state {}", Quoted(name));
  return FromRuntime(parts_->loaded.engine->ValueOfState(input));
}

void InferenceSession::ResetState() { parts_->loaded.engine->ResetState(); }

void InferenceSession::ReleaseMemory() { parts_->loaded.engine->ReleaseMemory(); }

std::map<std::string, int64_t> InferenceSession::MemoryByPart() {
  std::map<std::string, int64_t> parts;
  for (const session::Footprint::Part& part : parts_->loaded.engine->last_run().footprint.Parts())
    parts.emplace(part.key, part.bytes);
  return parts;
}

}  // namespace onnx_memopt
