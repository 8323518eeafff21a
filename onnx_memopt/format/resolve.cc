#include "onnx_memopt/format/resolve.h"

#include <algorithm>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"

namespace onnx_memopt {
namespace {

using Kind = StoredExpression::Kind;

bool IsAddress(int64_t value) { return 0 <= value && value <= kMaxRangedValue; }

int64_t Apply(Kind kind, int64_t a, int64_t b) {
  if (a == kNoValue || b == kNoValue) return kNoValue;
  int64_t product = 0;
  switch (kind) {
    case Kind::kAdd:
      return a + b;
    case Kind::kSub:
      return a - b;
    case Kind::kMul:
      return __builtin_mul_overflow(a, b, &product) ? kNoValue : product;
    case Kind::kDiv:
      return b == 0 ? kNoValue : a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
    case Kind::kMin:
      return std::min(a, b);
    case Kind::kMax:
      return std::max(a, b);
    default:
      return a == 1 ? b : b == 1 || b == a ? a : kNoValue;
  }
}

Point PointOf(const Plan& plan, const std::map<std::string, int64_t>& dims) {
  std::vector<std::string> names;
  for (const auto& [name, value] : plan.dims) names.push_back(name);
  for (const auto& [name, value] : dims) {
    if (plan.dims.contains(name)) continue;
    Fail("the plan has no dimension named {}{}", Quoted(name), Suggestion(name, names));
  }
  Point point;
  std::string missing;
  for (const RangedDim& dim : plan.ranges->dims) {
    const auto given = dims.find(dim.name);
    if (given != dims.end()) point.push_back(given->second);
    if (given == dims.end()) missing += " --dim " + ShellWord(dim.name + "=N");
  }
  if (!missing.empty()) Fail("each dimension with a range needs a value; add{}", missing);
  return point;
}

}  // namespace

std::vector<int64_t> EvaluateAll(std::span<const StoredExpression> expressions,
                                 const Point& point) {
  std::vector<int64_t> values;
  values.reserve(expressions.size());
  for (const auto [kind, a, b] : expressions) {
    const int64_t value = kind == Kind::kNumber ? a
                          : kind == Kind::kDim  ? point[a]
                                                : Apply(kind, values[a], values[b]);
    values.push_back(value > kMaxRangedValue || value < -kMaxRangedValue ? kNoValue : value);
  }
  return values;
}

bool Applies(std::span<const LayoutCondition> when, const Point& point,
             std::span<const int64_t> values) {
  return std::ranges::all_of(when, [&](LayoutCondition condition) {
    return point[condition.dim] == values[condition.value];
  });
}

std::optional<Stacking> Stack(const RangedLayout& layout, std::span<const int64_t> values,
                              int64_t alignment) {
  const auto is_sound = [&](const BlockSpan& span) {
    return IsAddress(values[span.start]) && IsAddress(values[span.end]);
  };
  if (!std::ranges::all_of(layout.spans, is_sound)) return std::nullopt;
  Stacking stacking;
  std::vector<int64_t>& offsets = stacking.block_offsets;
  offsets.resize(layout.spans.empty() ? 0 : layout.spans.back().block + 1);
  const auto raise = [&](int64_t& address, int64_t least) {
    if (least > address) address = AlignUp(least, alignment);
    return IsAddress(address);
  };
  for (const Below pair : layout.below) {
    const BlockSpan& lower = layout.spans[pair.lower];
    const BlockSpan& upper = layout.spans[pair.upper];
    const int64_t least = offsets[lower.block] + values[lower.end] - values[upper.start];
    if (!raise(offsets[upper.block], least)) return std::nullopt;
  }
  for (const BlockSpan& span : layout.spans) {
    if (!raise(stacking.arena_bytes, offsets[span.block] + values[span.end])) return std::nullopt;
  }
  return stacking;
}

Resolution Resolve(const Ranges& ranges, int64_t alignment, const Point& point) {
  for (size_t i = 0; i < point.size(); ++i) {
    const auto& [name, range] = ranges.dims[i];
    if (range.Contains(point[i])) continue;
    Fail<BindingRefused>("{}={} is outside the plan's range, {}", Printable(name), point[i],
                         DimRange{range.low, range.high, range.step}.ToString());
  }
  Resolution best{.values = EvaluateAll(ranges.expressions, point)};
  const auto refuse = [&](std::string_view reason) {
    Fail<BindingRefused>("the plan leaves out {}, where {}", ToString(ranges, point),
                         Printable(reason));
  };
  for (const ValidityCondition& condition : ranges.valid) {
    if (best.values[condition.zero] != 0) refuse(condition.reason);
  }
  for (const RangedLayout& layout : ranges.layouts) {
    if (!Applies(layout.when, point, best.values)) continue;
    std::optional<Stacking> stacking = Stack(layout, best.values, alignment);
    if (!stacking || (best.layout != nullptr && best.stacking.arena_bytes <= stacking->arena_bytes))
      continue;
    best.layout = &layout;
    best.stacking = std::move(*stacking);
  }
  const auto is_address = [&](Formula formula) { return IsAddress(best.values[formula]); };
  if (best.layout == nullptr || !std::ranges::all_of(ranges.sizes, is_address) ||
      !std::ranges::all_of(best.layout->tensors, is_address, &RangedTensor::shift)) {
    refuse("a size is too large, negative or undefined");
  }
  return best;
}

Resolution Resolve(const Plan& plan, std::map<std::string, int64_t>& dims) {
  if (!plan.ranges) {
    Fail("the plan is for one shape; give `plan` a range, such as --dim batch=1..32");
  }
  const Ranges& ranges = *plan.ranges;
  const Point point = PointOf(plan, dims);
  Resolution resolution = Resolve(ranges, plan.alignment, point);
  std::map<std::string, int64_t> all = plan.dims;
  for (size_t i = 0; i < point.size(); ++i) all[ranges.dims[i].name] = point[i];
  for (const RelatedDim& dim : ranges.related) all[dim.name] = resolution.values[dim.value];
  for (const auto& [name, value] : dims) {
    if (all[name] == value) continue;
    Fail<BindingRefused>("{}={} is outside the plan, in which it is {} at {}", Printable(name),
                         value, all[name], ToString(ranges, point));
  }
  dims = std::move(all);
  return resolution;
}

std::string ToString(const Ranges& ranges, const Point& point) {
  std::string text;
  for (size_t i = 0; i < point.size(); ++i) {
    text += Format("{}{}={}", i > 0 ? ", " : "", Printable(ranges.dims[i].name), point[i]);
  }
  return text;
}

}  // namespace onnx_memopt
