#include "onnx_memopt/planner/search/ranges/space.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <random>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/planner/graph/build_dataflow.h"

namespace onnx_memopt::ranges {
namespace {

constexpr size_t kMaxCornerDimensions = 5;
constexpr size_t kProbesPerDimension = 64;
constexpr size_t kMaxProbes = 320;
// An open range is sampled up to this many times its start, and planned first at the second.
constexpr int64_t kOpenReach = 4096;
constexpr int64_t kOpenTypical = 16;
constexpr int64_t kMaxRepairSteps = 4096;

int64_t Reach(const DimRange& range, int64_t times) {
  return range.open ? range.Floor(std::max(range.low, range.step) * times) : range.high;
}

// Ends often, and otherwise small values as often as large: the proportions of sizes change there.
int64_t RandomValue(const DimRange& range, std::mt19937_64& random) {
  const auto steps = static_cast<uint64_t>((Reach(range, kOpenReach) - range.low) / range.step);
  const uint64_t kind = random() % 8;
  const uint64_t scale = uint64_t{2} << random() % std::max<int>(std::bit_width(steps), 1);
  const uint64_t any = random();
  const uint64_t step = kind < 2    ? 0
                        : kind == 2 ? steps
                                    : any % (kind == 3 ? steps + 1 : std::min(scale, steps + 1));
  return range.low + static_cast<int64_t>(step) * range.step;
}

}  // namespace

Space::Space(const Model& model, const Shapes& ranged_shapes, Sizes buffer_sizes)
    : shapes(ranged_shapes), sizes(std::move(buffer_sizes)), table_(shapes.ranged) {
  for (const auto& [zero, requirement] : shapes.ranged.requirements)
    requirements_.push_back(table_.Add(zero));
  for (const std::optional<Expr>& size : sizes) {
    if (size && !size->IsNumber()) distinct_sizes_.insert(table_.Add(*size));
  }
  LinkDimensions();
  AddProbes();
  if (probes.empty()) {
    const auto& requirements = shapes.ranged.requirements;
    const Message cause =
        requirements.empty()
            ? Message{"its tensors are too large"}
            : Compose("if one dimension follows from others, say so, as in {}. For one, {}",
                      Option("--dim", {TextEntry("total", "past+sequence")}),
                      Describe(model, requirements.begin()->second));
    Fail("{}: no binding was found in these ranges at which the model is valid; {}", model.name(),
         cause);
  }
  const auto rank = [&](const Point& point) {
    std::pair<double, double> open_then_closed = {-1, 1};
    for (size_t i = 0; i < point.size(); ++i) {
      const bool open = shapes.ranged.free[i].range.open;
      (open ? open_then_closed.first : open_then_closed.second) *=
          static_cast<double>(point[i]) + 1;
    }
    return open_then_closed;
  };
  fixed_point = typical_point = std::ranges::max(probes, {}, rank);
  for (size_t i = 0; i < typical_point.size(); ++i) {
    const DimRange& range = shapes.ranged.free[i].range;
    if (range.open) typical_point[i] = Reach(range, kOpenTypical);
  }
  typical_point = Repaired(typical_point).value_or(fixed_point);
}

std::vector<int64_t> Space::SymbolsAt(const Point& point) const {
  std::vector<int64_t> symbols = point;
  for (size_t i = 0; i < point.size(); ++i) symbols[i] /= shapes.ranged.free[i].range.step;
  return symbols;
}

Point Space::WithoutZeros(const Point& point) const {
  Point raised = point;
  for (size_t i = 0; i < point.size(); ++i) {
    const DimRange& range = shapes.ranged.free[i].range;
    if (point[i] == 0) raised[i] = range.Floor(range.step);
  }
  return raised;
}

bool Space::IsValid(const Point& point) const {
  const std::vector<int64_t> values = EvaluateAll(table_.stored(), point);
  const int64_t most = kMaxTotalBytes / 2 / (std::ssize(sizes) + 1);
  return std::ranges::all_of(requirements_, [&](Formula zero) { return values[zero] == 0; }) &&
         std::ranges::all_of(distinct_sizes_, [&](Formula size) {
           return 0 <= values[size] && values[size] <= most;
         });
}

void Space::LinkDimensions() {
  linked_to.resize(shapes.ranged.symbols());
  std::iota(linked_to.begin(), linked_to.end(), 0);
  std::vector<Expr> values = Collect(shapes.ranged.free, &FreeDimension::value);
  for (const auto& [zero, requirement] : shapes.ranged.requirements) {
    const std::vector<int64_t> symbols = zero.Symbols();
    if (symbols.size() != 2) continue;
    std::vector<Expr> equal = values;
    equal[symbols[1]] = equal[symbols[0]];
    if (Substitute(zero, SymbolsFor(shapes, equal)) != 0) continue;
    const auto [first, second] = std::minmax({linked_to[symbols[0]], linked_to[symbols[1]]});
    std::ranges::replace(linked_to, second, first);
  }
}

std::optional<Point> Space::Repaired(Point point) const {
  if (IsValid(point)) return point;
  const std::vector<FreeDimension>& free = shapes.ranged.free;
  for (size_t i = 0; i < point.size(); ++i) point[i] = free[i].range.Floor(point[linked_to[i]]);
  if (IsValid(point)) return point;
  if (shapes.ranged.requirements.empty()) return std::nullopt;
  for (int64_t steps = 1; steps <= kMaxRepairSteps; steps += 1 + steps / 256) {
    for (size_t i = 0; i < point.size(); ++i) {
      for (const int64_t direction : {-1, 1}) {
        Point moved = point;
        moved[i] += direction * steps * free[i].range.step;
        if (free[i].range.Contains(moved[i]) && IsValid(moved)) return moved;
      }
    }
  }
  return std::nullopt;
}

void Space::AddProbe(Point point) {
  const std::optional<Point> valid = Repaired(std::move(point));
  if (valid && std::ranges::count(probes, *valid) == 0) probes.push_back(*valid);
}

void Space::AddProbes() {
  const std::vector<FreeDimension>& free = shapes.ranged.free;
  const auto point_of = [&](auto value_of) {
    Point point;
    for (size_t i = 0; i < free.size(); ++i) point.push_back(value_of(i, free[i].range));
    return point;
  };
  AddProbe(
      point_of([](size_t, const DimRange& range) { return range.open ? range.low : range.high; }));
  for (size_t corner = 0; corner < size_t{1} << std::min(free.size(), kMaxCornerDimensions);
       ++corner) {
    AddProbe(point_of([&](size_t i, const DimRange& range) {
      return (corner >> i % kMaxCornerDimensions & 1) != 0 ? range.low : Reach(range, kOpenReach);
    }));
  }
  corners = probes.size();
  std::mt19937_64 random(1);
  const size_t wanted = std::min(kProbesPerDimension * free.size(), kMaxProbes);
  for (size_t tries = 0; tries < 3 * wanted && probes.size() < wanted; ++tries) {
    AddProbe(point_of([&](size_t, const DimRange& range) { return RandomValue(range, random); }));
  }
}

}  // namespace onnx_memopt::ranges
