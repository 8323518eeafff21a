#include <algorithm>
#include <numeric>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/ops/infer_shapes.h"
#include "onnx_memopt/model/shapes/ranged_sizes.h"
#include "onnx_memopt/planner/search/ranges/space.h"

namespace onnx_memopt::ranges {
namespace {

// How far to look for the first valid value, and then for the pattern of the others.
constexpr int64_t kMaxValuesSkipped = 1 << 16;
constexpr int64_t kValuesScanned = 4096;
constexpr int kMaxRounds = 4;
// Shape arithmetic that passes through a float or an int32 is exact only so far.
constexpr std::array<int64_t, 3> kShorterOpenEnds = {1 << 20, 1 << 15, 1 << 12};

// The requirements that one dimension decides alone.
class OwnRequirements {
 public:
  OwnRequirements(const Shapes& shapes, int64_t symbol)
      : symbol_(symbol), range_(shapes.ranged.free[symbol].range), point_(symbol + 1) {
    for (const auto& entry : shapes.ranged.requirements) {
      if (entry.first.Symbols() == std::vector{symbol}) entries_.push_back(&entry);
    }
  }

  // One that fails at this value, if any does.
  const Requirement* Failing(int64_t value) {
    point_[symbol_] = value / range_.step;
    for (const auto* entry : entries_) {
      try {
        if (entry->first.Evaluate(point_) != 0) return &entry->second;
      } catch (const Error&) {
        return &entry->second;
      }
    }
    return nullptr;
  }

  // Nothing if no value is valid. The step is taken from the first values alone.
  std::optional<DimRange> ValidRange() {
    if (entries_.empty()) return range_;
    DimRange valid = range_;
    const int64_t last_start = range_.Floor(range_.low + kMaxValuesSkipped * range_.step);
    for (; Failing(valid.low) != nullptr; valid.low += range_.step) {
      if (valid.low == last_start) return std::nullopt;
    }
    int64_t step = 0;
    int64_t last = valid.low;
    const int64_t scanned = range_.Floor(valid.low + kValuesScanned * range_.step);
    for (int64_t value = valid.low; value <= scanned; value += range_.step) {
      if (Failing(value) == nullptr) step = std::gcd(step, (last = value) - valid.low);
    }
    valid.step = std::max(step, range_.step);
    valid.high = scanned == range_.high ? last : LastValid(valid, last);
    valid.open = valid.open && valid.high + valid.step > range_.high;
    return valid;
  }

 private:
  // By bisection, which is exact if the valid values have no gap as long as a scan.
  int64_t LastValid(const DimRange& range, int64_t valid) {
    const auto last_up_to = [&](int64_t value) -> std::optional<int64_t> {
      for (int64_t i = 0; i < kValuesScanned && value >= valid; ++i, value -= range.step) {
        if (Failing(value) == nullptr) return value;
      }
      return std::nullopt;
    };
    int64_t high = range.Floor(range.high);
    for (int64_t low = valid; !last_up_to(high);) {
      const int64_t middle = range.Floor(std::midpoint(low, high));
      if (middle == low) return *last_up_to(low);
      (last_up_to(middle) ? low : high) = middle;
    }
    return *last_up_to(high);
  }

  int64_t symbol_;
  DimRange range_;
  std::vector<int64_t> point_;
  std::vector<const std::pair<const Expr, Requirement>*> entries_;
};

// Returns whether it changed any range.
bool CutToValidValues(const Model& model, const Shapes& shapes, Assumptions& assumptions) {
  bool changed = false;
  for (int64_t symbol = 0; symbol < shapes.ranged.symbols(); ++symbol) {
    const FreeDimension& dimension = shapes.ranged.free[symbol];
    OwnRequirements own(shapes, symbol);
    const std::optional<DimRange> valid = own.ValidRange();
    if (!valid) {
      Fail("{}: {} has no valid value: at {}, {}", model.name(),
           Option("--dim", {dimension.range.Entry(dimension.name)}), dimension.range.low,
           Describe(model, *own.Failing(dimension.range.low)));
    }
    changed |= std::exchange(assumptions.ranges[dimension.name], *valid) != *valid;
  }
  return changed;
}

ptrdiff_t CountUndecided(const Shapes& shapes) {
  return std::ranges::count_if(shapes.values, [&](const ValueShape& shape) {
    return !shape.contents && !IsDecided(shape, shapes.ranged.symbols());
  });
}

// The longest ends for the open ranges at which as many shapes are known as at any.
Shapes WithProvableOpenEnds(const Model& model, Shapes shapes) {
  Assumptions assumptions = shapes.assumptions;
  for (const int64_t end : kShorterOpenEnds) {
    bool shortened = false;
    for (const FreeDimension& dimension : shapes.ranged.free) {
      DimRange& range = assumptions.ranges[dimension.name];
      if (!range.open || range.low > end / 4) continue;
      range.high = range.Floor(end);
      shortened = true;
    }
    if (!shortened || CountUndecided(shapes) == 0) break;
    Shapes shorter = InferShapes(model, assumptions);
    if (CountUndecided(shorter) < CountUndecided(shapes)) shapes = std::move(shorter);
  }
  return shapes;
}

}  // namespace

Shapes InferOverValidRanges(const Model& model, const Assumptions& assumptions) {
  Shapes shapes = InferShapes(model, assumptions);
  const std::vector<FreeDimension> asked = shapes.ranged.free;
  shapes = WithProvableOpenEnds(model, std::move(shapes));
  Assumptions cut = shapes.assumptions;
  for (int round = 0; round < kMaxRounds && CutToValidValues(model, shapes, cut); ++round) {
    shapes = InferShapes(model, cut);
  }
  for (const FreeDimension& dimension : asked) {
    const DimRange& range = shapes.assumptions.ranges.at(dimension.name);
    if (range == dimension.range) continue;
    shapes.warnings.push_back(Compose("the plan covers {}={}, not all of {}: {}",
                                      Printable(dimension.name), range.ToString(),
                                      dimension.range.ToString(),
                                      range.open && range.high + range.step <= dimension.range.high
                                          ? "beyond it the model's shape arithmetic may round"
                                          : "the model is not valid at the other values"));
  }
  return shapes;
}

}  // namespace onnx_memopt::ranges
