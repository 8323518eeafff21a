#include "onnx_memopt/run/session/phase.h"

namespace onnx_memopt::session {

using runtime::ValueRef;

Extents Growing::At(int64_t slack) const {
  Extents numbers = longest;
  for (size_t i = 0; i < slopes.size(); ++i) numbers[i] -= slopes[i] * slack;
  return numbers;
}

ValueRef Filled(ElementType type, const Extents& dims, const Extents& numbers) {
  runtime::Array array{type, {dims.begin(), dims.end()}};
  for (const int64_t number : numbers) {
    if (runtime::IsFloatingPoint(type)) {
      runtime::AppendNumber(type, static_cast<double>(number), array.bytes);
    } else {
      array.bytes.append(reinterpret_cast<const char*>(&number), BitsOf(type) / 8);
    }
  }
  return ValueRef::Of(array);
}

bool Premise::IsLike(const ValueRef& now) const {
  if (!now || !is_set) return bool{now} == is_set;
  return now.kind() == kind && now.type() == type && now.shape().size() == shape.size() &&
         now.IsOnlyOwner() == is_only_owner &&
         (!bytes || std::ranges::equal(std::as_bytes(std::span(*bytes)), now.bytes()));
}

std::optional<int64_t> Phase::SlackFor(const Values& values) const {
  std::optional<int64_t> slack;
  for (const Premise& premise : premises) {
    const ValueRef& now = values[premise.value];
    if (!premise.IsLike(now)) return std::nullopt;
    for (size_t axis = 0; axis < premise.shape.size(); ++axis) {
      const int64_t shorter = premise.shape[axis] - now.shape()[axis];
      const bool grows = axis < 32 && (premise.growing_axes >> axis & 1) != 0;
      if (grows && !slack) slack = shorter;
      if (shorter != (grows ? slack : 0) || shorter < 0 || shorter > most_slack)
        return std::nullopt;
    }
  }
  return slack.value_or(0);
}

std::vector<ValueRef> Phase::RegistersAt(int64_t slack) const {
  std::vector<ValueRef> start = registers;
  for (const auto& [to, type, dims, elements] : growing_constants)
    start[to] = Filled(type, dims, elements.At(slack));
  return start;
}

}  // namespace onnx_memopt::session
