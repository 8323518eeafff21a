#include "onnx_memopt/api/shrink_check.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/ops/infer_shapes.h"
#include "onnx_memopt/run/check/plain_session.h"
#include "onnx_memopt/run/check/random_inputs.h"

namespace onnx_memopt {
namespace {

using runtime::Array;
using runtime::Datum;

constexpr double kUnlike = std::numeric_limits<double>::infinity();
constexpr double kCoarsestTolerance = 5e-2;
constexpr double kNoiseMargin = 4;

// The coarsest rounding anywhere in the model reaches all that follows it.
double ToleranceFor(const Model& model, const Shapes& shapes) {
  double tolerance = 1e-4;
  for (const Node& node : model.nodes()) {
    const ElementType type = node.Output(0) ? shapes[node.Output(0)].type : ElementType::kUndefined;
    if (type == ElementType::kFloat16) tolerance = std::max(tolerance, 1e-2);
    if (type == ElementType::kBfloat16 || node.op_type.ends_with("QuantizeLinear"))
      tolerance = kCoarsestTolerance;
  }
  return tolerance;
}

// The ends of the regions in running order, so that the first to differ is at fault. Then the
// outputs.
std::vector<std::string> NamesToCompare(const ShrinkResult& result) {
  std::set<std::string_view> ends;
  for (const Rewrite& rewrite : result.rewrites)
    ends.insert(rewrite.ends.begin(), rewrite.ends.end());
  const std::vector<std::string> outputs = result.model.NamesOf(result.model[kMainScope].outputs);
  for (const std::string& name : outputs) ends.erase(name);
  std::vector<std::string> names;
  for (const NodeId node : result.model[kMainScope].nodes) {
    for (const ValueId value : result.model[node].outputs) {
      if (value && ends.contains(result.model[value].name))
        names.emplace_back(result.model[value].name);
    }
  }
  names.insert(names.end(), outputs.begin(), outputs.end());
  return names;
}

struct Subject {
  const Model& model;
  const Shapes& shapes;
  std::string_view last_position_of = {};  // An output of which only that much is compared.
};

void KeepLastPosition(Array& logits) {
  if (logits.bytes.empty()) return;
  const size_t sample = logits.bytes.size() / logits.shape[0];
  const size_t row = sample / logits.shape[1];
  std::string rows;
  for (size_t end = sample; end <= logits.bytes.size(); end += sample)
    rows.append(logits.bytes, end - row, row);
  logits.bytes = std::move(rows);
  logits.shape[1] = 1;
}

std::vector<Datum> Run(const Subject& subject, const std::vector<std::string>& names,
                       const runtime::Feeds& feeds) {
  const std::optional<Model> seeded = runtime::WithSeeds(subject.model);
  std::vector<Datum> results =
      seeded
          ? runtime::PlainSession(*seeded, InferShapes(*seeded, subject.shapes.assumptions), names)
                .Run(feeds)
          : runtime::PlainSession(subject.model, subject.shapes, names).Run(feeds);
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] == subject.last_position_of) KeepLastPosition(results[i].at(0));
  }
  return results;
}

double DifferenceOf(const Datum& expected, const Datum& found) {
  double worst = expected.size() == found.size() ? 0 : kUnlike;
  for (size_t i = 0; i < std::min(expected.size(), found.size()); ++i)
    worst = std::max(worst, runtime::Difference(expected[i], found[i]));
  return worst;
}

// Changes each float by about two units in its last place.
runtime::Feeds Nudged(runtime::Feeds feeds) {
  for (auto& [name, array] : feeds) {
    if (array.type != ElementType::kFloat) continue;
    const std::vector<double> numbers = runtime::Numbers(array);
    array.bytes.clear();
    for (const double number : numbers)
      runtime::AppendNumber(array.type, number * (1 + 0x1p-22), array.bytes);
  }
  return feeds;
}

struct Findings {
  std::set<std::string> compared;
  double worst = 0;
};

// A tensor can be mostly rounding noise, as a sigmoid's output is where all of it is near 0. So
// one that exceeds the tolerance may still differ by a few times as much as the original's own
// does when only the last bits of the inputs change.
void Compare(const Subject& original, const Subject& rewritten,
             const std::vector<std::string>& names, Findings& findings) {
  const runtime::Feeds feeds = runtime::RandomInputs(original.model, original.shapes, /*seed=*/0);
  const std::vector<Datum> expected = Run(original, names, feeds);
  const std::vector<Datum> found = Run(rewritten, names, feeds);
  const double tolerance = ToleranceFor(original.model, original.shapes);
  std::vector<Datum> nudged;
  for (size_t i = 0; i < names.size(); ++i) {
    const double difference = DifferenceOf(expected[i], found[i]);
    findings.compared.insert(names[i]);
    findings.worst = std::max(findings.worst, difference);
    if (difference <= tolerance) continue;
    if (nudged.empty()) nudged = Run(original, names, Nudged(feeds));
    const double noise = kNoiseMargin * DifferenceOf(expected[i], nudged[i]);
    const double allowed = std::clamp(noise, tolerance, kCoarsestTolerance);
    if (difference <= allowed) continue;
    Fail<CheckFailed>(
        "{}: after the rewrites {} differs by {:.2g} of its largest value, and {:.2g} is allowed; "
        "nothing was written",
        original.model.name(), Quoted(names[i]), difference, allowed);
  }
}

}  // namespace

std::optional<StockRuns> MeasureShrunk(const ShrinkResult& result) {
  if (!result.original) return std::nullopt;
  const runtime::Feeds feeds =
      runtime::RandomInputs(result.original->model, result.original->shapes, /*seed=*/0);
  StockRuns runs;
  try {
    runs.before = runtime::MeasureStockRun(result.original->model, feeds);
  } catch (const Error&) {
    return std::nullopt;
  }
  runs.after = runtime::MeasureStockRun(result.model, feeds);
  return runs;
}

std::string CheckShrunk(const ShrinkResult& result, const Uncut* uncut) {
  Findings found;
  if (result.original) {
    const Subject original{result.original->model, result.original->shapes};
    Compare(original, {result.model, result.planned.shapes}, NamesToCompare(result), found);
  }
  if (uncut != nullptr) {
    const Shapes& shapes = result.original ? result.original->shapes : result.planned.shapes;
    const Shapes whole_shapes = InferShapes(uncut->model, shapes.assumptions);
    const Subject cut{result.original ? result.original->model : result.model, shapes};
    Compare({uncut->model, whole_shapes, uncut->output}, cut,
            cut.model.NamesOf(cut.model[kMainScope].outputs), found);
  }
  if (found.compared.empty()) return "Nothing was rewritten, so there is nothing to compare.";
  return Format(
      "Checked in ONNX Runtime: {} from the original's by at most {:.2g} of their largest value.",
      found.compared.size() == 1 ? "the values of 1 tensor differ"
                                 : Format("{} tensors differ", found.compared.size()),
      found.worst);
}

}  // namespace onnx_memopt
