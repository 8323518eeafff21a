#pragma once

#include <deque>

#include "onnx_memopt/shrink/parts/loop.h"

// The quick search for loops. The first step that needs too much is put in the loop that costs the
// least time for the work that it covers, and so on to the end. A dead end goes back to the next
// best loop.
namespace onnx_memopt::parts {

// Effort is counted in operations looked at. Each takes about this long.
inline constexpr double kSecondsPerLook = 0.15e-6;

// All that it takes to find a loop again in the order that it was offered for.
struct LoopChoice {
  enum class Form : uint8_t {
    kFlat,
    kNested,  // Its body is cut again.
    kTiled,   // The same, through windows.
  };

  int32_t seed = 0;
  Cut cut;
  StepRange steps;
  bool only_totals = false;
  Form form = Form::kFlat;
  double aspect = 1;  // Of tiles.
};

struct Candidate {
  LoopChoice choice;
  std::shared_ptr<const LoopDraft> draft;
  double extra_seconds = 0;    // Without those of any loops in its body.
  double covered_seconds = 0;  // Of the steps in it that need too much.
  double score = 0;
};

class Splitter {
 public:
  // It gives up when `looks` has run out.
  Splitter(Work& work, int64_t& looks) : work_(work), looks_(looks) {}

  // `spare` is the time that the loops may add. `depth` counts the loops around the order.
  std::optional<OpOrder> FitWithStatistics(const OpOrder& order, int64_t room, double spare,
                                           int depth);

  // The loops around the first step that needs too much. Their drafts refer to this and the order.
  struct Offer {
    TensorUses uses;
    std::deque<CutRegion> regions;
    std::vector<Candidate> candidates;
  };
  void FindCandidates(const OpOrder& order, int64_t room, int depth, bool with_tiles, Offer& offer);

  // The order with the loop in it, and that loop's position.
  std::optional<std::pair<OpOrder, int32_t>> Build(const LoopChoice& choice, const LoopDraft& draft,
                                                   int64_t room, double spare, int depth);

 private:
  Profile NeedsOf(const OpOrder& order) const;
  std::optional<OpOrder> Fit(const OpOrder& order, int64_t room, double spare, int depth);
  std::optional<OpOrder> WithOneMoreLoop(const OpOrder& order, int64_t room, double spare,
                                         int depth, size_t& tried);
  std::deque<CutRegion> RegionsAround(const OpOrder& order, const TensorUses& uses, int32_t step);

  Work& work_;
  int64_t& looks_;
};

}  // namespace onnx_memopt::parts
