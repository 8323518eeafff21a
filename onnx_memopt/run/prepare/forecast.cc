#include "onnx_memopt/run/prepare/forecast.h"

#include <ranges>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/shapes/binding.h"
#include "onnx_memopt/model/shapes/elements.h"
#include "onnx_memopt/planner/search/longest_context.h"

namespace onnx_memopt::session {
namespace {

using runtime::ValueRef;

constexpr int64_t kUsualLength = 128;

enum class Size : uint8_t { kLargest, kSmallest };

// An open range has no largest size, so it gets a usual one, or 1 if it is a batch.
Assumptions At(Size size, const Model& model, Assumptions assumptions) {
  std::set<std::string> batches;
  ForEachDynamicAxis(model, [&](ValueId, size_t axis, const DeclaredDim&, const std::string& name) {
    if (axis == 0) batches.insert(name);
  });
  for (const auto& [name, range] : std::exchange(assumptions.ranges, {})) {
    if (assumptions.relations.contains(name)) continue;
    assumptions.dims[name] = size == Size::kSmallest ? range.low
                             : !range.open ? range.high
                                           : range.Floor(batches.contains(name) ? 1 : kUsualLength);
  }
  return assumptions;
}

// Tensors of the right shapes. Only the small ones have bytes, since those may decide a size.
std::optional<Inputs> StandIns(const Model& model, const Assumptions& assumptions) {
  const Binding binding(model, assumptions);
  Inputs inputs;
  for (const ValueId input : model[kMainScope].inputs) {
    if (model[input].origin != Origin::kInput) continue;
    const DeclaredType declared = ReadDeclared(model[input].declared);
    runtime::Array array{declared.type};
    if (const auto given = assumptions.shapes.find(std::string(model[input].name));
        given != assumptions.shapes.end()) {
      array.shape = given->second;
    } else if (declared.dims) {
      for (const DeclaredDim& dim : *declared.dims)
        array.shape.push_back(
            binding.OfInput(model[input].name, array.shape.size(), dim).value_or(1).Number());
    } else {
      return std::nullopt;
    }
    const int64_t count = runtime::ElementCount(array.shape);
    if (BitsOf(array.type) == 0) return std::nullopt;
    if (count > kMaxWeightElements) {
      static const std::byte kNeverRead{};
      inputs[input] = ValueRef::At(&kNeverRead, array.type, array.shape);
    } else {
      array.bytes.resize(BytesOf(array.type, count));
      inputs[input] = ValueRef::Of(array);
    }
  }
  return inputs;
}

Engine::Forecast ForecastAt(Preparation& made, Prepared prepared, const Assumptions& assumptions) {
  prepared.auto_memory = false;  // This need not be the machine that will run it.
  const std::shared_ptr<Engine> engine = OpenEngine(made.model(), made.weights(), prepared, 1);
  const std::optional<Inputs> inputs = StandIns(engine->model(), assumptions);
  return inputs ? engine->ForecastFor(*inputs) : Engine::Forecast{engine->last_run()};
}

std::optional<std::string> OpenLengthOfState(const Model& model, const Prepared& prepared) {
  std::optional<std::string> found;
  ForEachDynamicAxis(
      model, [&](ValueId input, size_t axis, const DeclaredDim&, const std::string& name) {
        const auto range = prepared.sizes.find(name);
        if (axis > 0 && range != prepared.sizes.end() && range->second.open &&
            std::ranges::count(prepared.state | std::views::keys, model[input].name) > 0)
          found = name;
      });
  return found;
}

}  // namespace

Outlook LookAhead(Preparation& made, const PreparerOptions& options) {
  const Model model = made.model();
  Prepared& prepared = made.prepared();
  Assumptions assumptions = WithOpenRanges(model, options);
  Outlook outlook;
  if (const std::optional<std::string> dim = OpenLengthOfState(model, prepared);
      dim && prepared.memory) {
    // A decoder reads every weight for each token, so all of them count.
    Prepared unlimited = prepared;
    unlimited.memory.reset();
    const auto bytes_for = [&]() -> std::optional<int64_t> {
      return ForecastAt(made, unlimited, At(Size::kLargest, model, assumptions)).wanted_bytes;
    };
    const Assumptions open = assumptions;
    const int64_t end = EndRangeWithin(*prepared.memory, *dim, assumptions, bytes_for);
    if (bytes_for() <= prepared.memory) {
      outlook.longest = {*dim, end};
      prepared.sizes[*dim] = assumptions.ranges.at(*dim);
    } else {
      assumptions = open;
    }
  }
  Assumptions sizes = At(Size::kLargest, model, assumptions);
  try {
    outlook.forecast = ForecastAt(made, prepared, sizes);
  } catch (const CheckFailed& error) {
    if (assumptions.ranges.empty()) throw;
    sizes = At(Size::kSmallest, model, assumptions);
    outlook.forecast = ForecastAt(made, prepared, sizes);
    outlook.warnings.push_back(Format("a session will refuse large inputs: {}", error));
  }
  outlook.dims = sizes.dims;
  return outlook;
}

}  // namespace onnx_memopt::session
