#include "onnx_memopt/run/check/check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/run/check/plain_session.h"
#include "onnx_memopt/run/check/watchdog.h"

namespace onnx_memopt::runtime {
namespace {

// The bits after the last element of a packed tensor mean nothing.
int PaddingBits(const Array& array) {
  return static_cast<int>(8 - ElementCount(array.shape) % 8 * BitsOf(array.type) % 8) % 8;
}

Datum WithoutPadding(Datum datum) {
  for (Array& array : datum) {
    if (const int bits = PaddingBits(array)) array.bytes.back() &= static_cast<char>(0xff >> bits);
  }
  return datum;
}

bool IsFinite(const Array& array) {
  return !IsFloatingPoint(array.type) ||
         std::ranges::all_of(Numbers(array), [](double number) { return std::isfinite(number); });
}

struct WatchedRun : Driver {
  using Driver::Driver;

  Watchdog watchdog{interpreter()};
};

class Checker {
 public:
  Checker(const Model& model, const ShapedPlan& plan, const DriveOptions& options,
          std::optional<MemoryLayout> only)
      : model_(model), shapes_(plan.shapes), options_(options), kernels_(model, options.threads) {
    for (const MemoryLayout layout : {MemoryLayout::kArena, MemoryLayout::kStorages}) {
      if (only.value_or(layout) == layout)
        runs_.emplace_back(model, plan, layout, kernels_, options);
    }
    names_ = model.NamesOf(runs_[0].results());
  }

  CheckReport Run() && {
    PlainSession plain(model_, shapes_, names_, options_.threads);
    std::vector<Datum> expected;
    for (int64_t step = 0; step < options_.steps; ++step) {
      for (WatchedRun& run : runs_) {
        for (auto& [name, array] : run.FeedStep()) feeds_[name] = std::move(array);
      }
      if (step > 0) CarryState(expected);
      expected = Collect(plain.Run(feeds_), WithoutPadding);
      for (WatchedRun& run : runs_) RunAndCompare(run, step, expected);
    }
    WarnOfWeakEvidence(expected);
    report_.compared = names_.size();
    report_.notes = Caveats(runs_[0].interpreter());
    AddNotes();
    return std::move(report_);
  }

 private:
  void RunAndCompare(WatchedRun& run, int64_t step, const std::vector<Datum>& expected) try {
    run.interpreter().Run(options_.with_training_step);
    for (size_t i = 0; i < names_.size(); ++i) {
      const ValueRef result = run.interpreter().Result(run.results()[i]);
      if (WithoutPadding(result.ToDatum()) != expected[i]) FailAtFirstDifference(run, names_[i]);
    }
  } catch (const CheckFailed& fault) {
    Fail<CheckFailed>(
        "{}: in the {} layout{}, {}", model_.name(),
        run.interpreter().program().layout == MemoryLayout::kArena ? "arena" : "storages",
        options_.steps > 1 ? Format(", at step {}", step + 1) : "", fault.what());
  }

  // The watchdog saw no tensor change, so the fault is in how one was made.
  [[noreturn]] void FailAtFirstDifference(WatchedRun& run, const std::string& result) const {
    std::vector<std::string> names;
    for (const Step& step : run.interpreter().program().scopes[kMainScope].steps) {
      for (const ValueId output : step.call.outputs) {
        if (run.interpreter().slots()[output].planned != nullptr)
          names.emplace_back(model_[output].name);
      }
    }
    const std::vector<Datum> all =
        PlainSession(model_, shapes_, names, options_.threads).Run(feeds_);
    for (size_t i = 0; i < names.size(); ++i) {
      const ValueId value = model_.Find(kMainScope, names[i]);
      if (all[i].size() != 1 || PaddingBits(all[i][0]) != 0 ||
          !run.watchdog.Differed(value, all[i][0].bytes))
        continue;
      Fail<CheckFailed>(
          "{} differs from a plain session's. {} is the first tensor that differs: nothing "
          "overwrote the operands of {}, yet it gave other bits",
          Quoted(result), Quoted(names[i]), model_.Describe(model_[value].producer));
    }
    Fail<CheckFailed>("{} differs from a plain session's, and is the first tensor that does",
                      Quoted(result));
  }

  void CarryState(const std::vector<Datum>& results) {
    const Program& program = runs_[0].interpreter().program();
    const std::vector<ValueId>& values = runs_[0].results();
    for (const auto [current, next] : program.next_of) {
      const auto found = std::ranges::find(values, next);
      if (found == values.end()) continue;
      Array& state = feeds_[std::string(model_[current].name)] =
          results[found - values.begin()].at(0);
      state.shape = program.ShapeAhead(current).value_or(state.shape);
    }
  }

  void WarnOfWeakEvidence(const std::vector<Datum>& results) {
    std::vector<std::string_view> not_finite;
    for (size_t i = 0; i < names_.size(); ++i) {
      if (!std::ranges::all_of(results[i], IsFinite)) not_finite.push_back(names_[i]);
    }
    if (not_finite.empty()) return;
    report_.warnings.push_back(Format(
        "{}{} values that are not finite, and equal NaNs prove nothing; give real inputs",
        Quoted(not_finite[0]),
        not_finite.size() > 1 ? Format(" and {} more hold", not_finite.size() - 1) : " holds"));
  }

  void AddNotes() {
    const auto is_random = [&](const Node& node) {
      return node.bodies.empty() && IsStateful(model_, shapes_, std::array{model_.IdOf(node)});
    };
    if (const int64_t count = std::ranges::count_if(model_.nodes(), is_random)) {
      report_.notes.push_back(
          Format("random operators had the same seeds in both runs: {} of them", count));
    }
    const auto is_half = [](const ValueShape& shape) {
      return shape.type == ElementType::kFloat16;
    };
    if (std::ranges::any_of(shapes_.values, is_half)) {
      report_.notes.emplace_back(
          "the plain session was made to round each float16 tensor, as storing it does; left "
          "alone, ONNX Runtime keeps some in float");
    }
  }

  const Model& model_;
  const Shapes& shapes_;
  const DriveOptions& options_;
  std::vector<std::string> names_;
  Kernels kernels_;
  std::deque<WatchedRun> runs_;
  Feeds feeds_;
  CheckReport report_;
};

class Tally {
 public:
  void Add(std::string name, int64_t bytes = 0) {
    if (count_++ == 0) first_ = std::move(name);
    most_bytes_ = std::max(most_bytes_, bytes);
  }

  void Report(std::string_view what, std::vector<std::string>& into) const {
    if (count_ == 0) return;
    into.push_back(Format("{}: {}{}{}", what, first_,
                          count_ > 1 ? Format(" and {} more", count_ - 1) : "",
                          most_bytes_ > 0 ? ", at most " + HumanBytes(most_bytes_) : ""));
  }

 private:
  int64_t count_ = 0;
  int64_t most_bytes_ = 0;
  std::string first_;
};

}  // namespace

CheckReport CheckPlan(const Model& model, const ShapedPlan& plan, const DriveOptions& options,
                      std::optional<MemoryLayout> only) {
  const std::optional<Model> seeded = WithSeeds(model);
  if (!seeded) return Checker(model, plan, options, only).Run();
  // The copy lists its nodes in the present order, so its IDs may differ.
  return Checker(*seeded, WithShapes(*seeded, plan.plan), options, only).Run();
}

std::vector<std::string> Caveats(const Interpreter& interpreter) {
  const Program& program = interpreter.program();
  const Model& model = program.model;
  Tally unplanned;
  Tally terms;
  Tally bounded;
  Tally misaligned;
  Tally opaque;
  for (const UnplannedValue& value : program.plan.unplanned) unplanned.Add(Quoted(value.name));
  for (const ScopeId scope : model.scopes().ids()) {
    for (const Step& step : program.scopes[scope].steps) {
      if (step.kind != Step::Kind::kKernel || !program.shapes.may_run[scope]) continue;
      if (!model[step.node].bodies.empty()) opaque.Add(model.Describe(step.node));
      for (const ValueId output : step.call.outputs) {
        const Slot& slot = interpreter.slots()[output];
        if (slot.planned == nullptr) continue;
        const bool is_term = slot.planned->reuse == Reuse::kAddto;
        if (!is_term && slot.exact && !slot.misaligned) continue;
        Tally& tally = is_term ? terms : slot.exact ? misaligned : bounded;
        tally.Add(Quoted(model[output].name), slot.planned->bytes);
      }
    }
  }
  std::vector<std::string> caveats;
  unplanned.Report("unplanned values live on the heap", caveats);
  terms.Report(
      "no ONNX Runtime kernel can add into its output, so add-to terms pass through a temporary",
      caveats);
  bounded.Report("tensors whose shapes depend on the data pass through a temporary", caveats);
  misaligned.Report("tensors aligned less than the kernels need pass through a temporary", caveats);
  opaque.Report("some subgraphs run inside ONNX Runtime, outside the plan", caveats);
  return caveats;
}

}  // namespace onnx_memopt::runtime
