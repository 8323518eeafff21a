#include "onnx_memopt/api/shrink_summary.h"

#include <array>

#include "onnx_memopt/api/shrink_obstacle.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/json.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/report/summary.h"

namespace onnx_memopt {
namespace {

constexpr std::array<std::string_view, 6> kKindNames = {"tiles",     "chunks",  "sum",
                                                        "recompute", "by_rows", "loop"};

// A rewrite that skips positions which nothing reads saves arithmetic, and so adds none.
double Percent(const Rewrite& rewrite, const ShrinkResult& result) {
  return result.arithmetic_before > 0
             ? 100 * std::max(rewrite.added_arithmetic, 0.0) / result.arithmetic_before
             : 0;
}

double Times(int64_t larger, int64_t smaller) {
  return static_cast<double>(larger) / static_cast<double>(std::max<int64_t>(smaller, 1));
}

std::string WhatItDoes(const Rewrite& rewrite) {
  const std::string nodes = rewrite.nodes == 1
                                ? Quoted(rewrite.last)
                                : Format("{} to {} ({} nodes)", Quoted(rewrite.first),
                                         Quoted(rewrite.last), rewrite.nodes);
  switch (rewrite.kind) {
    case Rewrite::Kind::kTiles:
      return Format("{} tiles along axis {}{}: {}", rewrite.parts, rewrite.axis,
                    rewrite.keeps_halos ? ", halos kept" : "", nodes);
    case Rewrite::Kind::kChunks:
      return Format("{} chunks along axis {}: {}", rewrite.parts, rewrite.axis, nodes);
    case Rewrite::Kind::kLoop:
      return Format("a loop over up to {} windows along axis {}: {}", rewrite.parts, rewrite.axis,
                    nodes);
    case Rewrite::Kind::kSum:
      return Format("{} slices into an accumulator, which reorders the last sum: {}", rewrite.parts,
                    nodes);
    case Rewrite::Kind::kByRows:
      return "reduced a row at a time, which reorders the sum: " + nodes;
    case Rewrite::Kind::kRecompute:
      return "made again: " + nodes;
  }
  return "";
}

std::string Rewrites(const ShrinkResult& result) {
  std::string text =
      Format("{:>11} {:>11} {:>10}  {}\n", "Live there", "Saved", "Arithmetic", "Rewrite");
  for (const Rewrite& rewrite : result.rewrites) {
    text += Format("{:>11} {:>11} {:>+9.2f}%  {}\n", HumanBytes(rewrite.bytes_before),
                   HumanBytes(std::max<int64_t>(rewrite.bytes_before - rewrite.bytes_after, 0)),
                   Percent(rewrite, result), WithShortNames(WhatItDoes(rewrite)));
  }
  const int64_t arena = result.planned.plan.arena_bytes;
  text += Format("The arena shrank from {} to {}, {:.2f} times, for {:.2f}% more arithmetic.\n",
                 HumanBytes(result.arena_before), HumanBytes(arena),
                 Times(result.arena_before, arena), result.ExtraComputePercent());
  text += Format("It has {} in place of {}, and is estimated to run {:.0f}% longer.\n",
                 Counted(result.model.nodes().size(), "node"), result.nodes_before,
                 result.extra_time_percent);
  text +=
      Format("In a default ONNX Runtime session, runs are predicted to need {} in place of {}.\n",
             HumanBytes(stock::Predict(result.model, result.planned.shapes).run_bytes),
             HumanBytes(result.stock_before.run_bytes));
  const auto sums = std::ranges::count_if(result.rewrites, &Rewrite::ReordersSums);
  text += sums == 0 ? "No sum is reordered.\n"
                    : Format("Sums are reordered in {} of the rewrites, as marked.\n", sums);
  for (const auto& [name, size] : result.fixed_dims) {
    text += Format("The dimension {} is now fixed at {}.\n", Quoted(name), size);
  }
  if (!result.fixed_shapes.empty())
    text += Format("The shape of {} is now fixed.\n", SomeNames(result.fixed_shapes));
  if (!result.fixed_defaults.empty()) {
    text += Format("The default of {} is now a constant, and can no longer be fed.\n",
                   SomeNames(result.fixed_defaults));
  }
  return text;
}

}  // namespace

std::string ShrinkText(const ShrinkResult& result, const std::optional<StockRuns>& measured) {
  std::string text = result.rewrites.empty()
                         ? "Nothing was rewritten: the model is planned, and otherwise unchanged.\n"
                         : Rewrites(result);
  if (result.interface_bytes * 2 > result.planned.plan.arena_bytes) {
    text += Format(
        "The inputs or the outputs alone take {}, which caps the gain at {:.2f} times.\n",
        HumanBytes(result.interface_bytes), Times(result.arena_before, result.interface_bytes));
  }
  if (measured) {
    const auto& [before, after] = *measured;
    text += Format(
        "Measured in ONNX Runtime: runs need {} in place of {}, and take {:.3g} ms in place of "
        "{:.3g}; loading takes {:.3g} ms in place of {:.3g}.\n",
        HumanBytes(after.run_bytes), HumanBytes(before.run_bytes), 1e3 * after.run_seconds,
        1e3 * before.run_seconds, 1e3 * after.load_seconds, 1e3 * before.load_seconds);
  }
  const Obstacle obstacle = FindObstacle(result);
  text += WithShortNames(Format("It stopped at {}, because {}.", obstacle.place, obstacle.reason));
  text += obstacle.remedy.empty() ? "\n" : Format(" To go lower: {}.\n", obstacle.remedy);
  return WithNoteOnShortNames(text + "\n" + SummaryText(result.model, result.planned));
}

std::string ShrinkJson(const ShrinkResult& result, const std::optional<StockRuns>& measured,
                       const std::optional<std::string>& last_token_output) {
  OrderedJson json = OrderedJson::parse(SummaryJson(result.model, result.planned));
  json["warnings"] = Collect(result.warnings, &Message::text);
  OrderedJson& shrink = json["shrink"] = {{"arena_bytes_before", result.arena_before},
                                          {"interface_bytes", result.interface_bytes},
                                          {"extra_compute_percent", result.ExtraComputePercent()},
                                          {"fixed_dims", result.fixed_dims},
                                          {"fixed_shapes", result.fixed_shapes},
                                          {"fixed_defaults", result.fixed_defaults},
                                          {"rewrites", OrderedJson::array()}};
  const Obstacle obstacle = FindObstacle(result);
  shrink["stopped"] = {
      {"at", obstacle.place}, {"because", obstacle.reason}, {"remedy", obstacle.remedy}};
  if (last_token_output) shrink["last_token"] = *last_token_output;
  shrink["nodes_before"] = result.nodes_before;
  shrink["extra_time_percent"] = result.extra_time_percent;
  shrink["predicted_run_bytes_before"] = result.stock_before.run_bytes;
  shrink["predicted_run_bytes"] = stock::Predict(result.model, result.planned.shapes).run_bytes;
  const auto as_json = [](const runtime::StockRun& run) {
    return OrderedJson{{"run_bytes", run.run_bytes},
                       {"run_seconds", run.run_seconds},
                       {"load_seconds", run.load_seconds}};
  };
  if (measured)
    shrink["measured"] = {{"before", as_json(measured->before)},
                          {"after", as_json(measured->after)}};
  for (const Rewrite& rewrite : result.rewrites) {
    shrink["rewrites"].push_back(
        {{"kind", kKindNames[static_cast<size_t>(rewrite.kind)]},
         {"first", rewrite.first},
         {"last", rewrite.last},
         {"nodes", rewrite.nodes},
         {"parts", rewrite.parts},
         {"axis", rewrite.axis >= 0 ? OrderedJson(rewrite.axis) : OrderedJson()},
         {"keeps_halos", rewrite.keeps_halos},
         {"reorders_sums", rewrite.ReordersSums()},
         {"bytes_before", rewrite.bytes_before},
         {"bytes_after", rewrite.bytes_after},
         {"extra_compute_percent", Percent(rewrite, result)},
         {"ends", rewrite.ends}});
  }
  return PrettyJson(json);
}

}  // namespace onnx_memopt
