#include <algorithm>
#include <optional>
#include <queue>
#include <utility>

#include "onnx_memopt/planner/pack/blocks.h"
#include "onnx_memopt/planner/pack/lane.h"
#include "onnx_memopt/planner/pack/scores.h"
#include "onnx_memopt/planner/pack/search.h"

namespace onnx_memopt::pack {
namespace {

// Windows are given up beyond this, so that one attempt stays short.
constexpr size_t kMaxWindowPieces = 1000;
constexpr int64_t kMaxAttemptSteps = 4'000'000;

Span Widened(Span span, int64_t before, int64_t after, int32_t sections) {
  return {static_cast<int32_t>(std::max<int64_t>(span.first - before, 0)),
          static_cast<int32_t>(std::min<int64_t>(span.end + after, sections))};
}

// Enough for a few descents through the instance, times `patience`.
int64_t AttemptSteps(const Instance& instance, int64_t patience) {
  const int64_t pieces = instance.pieces.size();
  return std::min(patience * pieces * (200 + pieces), kMaxAttemptSteps);
}

// From half to a sixteenth of the way down from `height` to `goal`.
int64_t PartWay(int64_t goal, int64_t height, int64_t grain, Random& random) {
  const int64_t grains = std::max<int64_t>((height - goal) / grain >> (1 + Below(random, 4)), 1);
  return std::max(height - grain * grains, goal);
}

class SearchLane final : public Lane {
 public:
  SearchLane(const Workshop& workshop, Aim aim, uint64_t seed)
      : workshop_(workshop), aim_(aim), random_(seed) {}

  void Advance(const Standing& standing, int64_t steps, Findings& findings) override {
    while (findings.steps < steps) {
      const int64_t height = std::min(standing.best.height, findings.best.height);
      if (height <= standing.goal) return;
      const int64_t capacity = Target(standing.goal, height);
      if (!search_ || search_->capacity() != capacity) {
        search_.emplace(workshop_.instance, capacity, random_());
      }
      const int64_t before = findings.steps;
      const Search::Result result = search_->Run(steps - before, findings.steps);
      patience_ -= findings.steps - before;
      if (result == Search::Result::kFound) findings.best = search_->packing();
      if (result == Search::Result::kImpossible) {
        findings.lower_bound = capacity + 1;
        return;
      }
    }
  }

 private:
  int64_t Target(int64_t goal, int64_t height) {
    const int64_t grain = workshop_.grain;
    if (aim_ == Aim::kGoal) return goal;
    if (aim_ == Aim::kBelowBest) return height - grain;
    if (patience_ > 0 && search_->capacity() >= goal && search_->capacity() < height) {
      return search_->capacity();
    }
    patience_ = 4 * Luby(++targets_) * AttemptSteps(workshop_.instance, 1);
    return PartWay(goal, height, grain, random_);
  }

  const Workshop& workshop_;
  Aim aim_;
  Random random_;
  int64_t targets_ = 0;
  int64_t patience_ = 0;
  std::optional<Search> search_;
};

// Searches one set of blocks after another, and stays with a set for as long as that gains.
class BlockLane final : public Lane {
 public:
  BlockLane(const Workshop& workshop, Aim aim, uint64_t seed)
      : workshop_(workshop), aim_(aim), random_(seed) {}

  void Advance(const Standing& standing, int64_t steps, Findings& findings) override {
    while (findings.steps < steps && !findings.exhausted) {
      const int64_t height = std::min(standing.best.height, findings.best.height);
      if (height <= standing.goal) return;
      if (!blocks_) {
        NextBlocks(standing.goal, findings);
      } else if (search_ && search_->capacity() >= standing.goal && search_->capacity() < height) {
        GoOn(steps, findings);
      } else {
        const int64_t capacity = aim_ == Aim::kGoal
                                     ? standing.goal
                                     : PartWay(standing.goal, height, workshop_.grain, random_);
        search_.emplace(blocks_->instance(), capacity, random_());
        patience_ = AttemptSteps(blocks_->instance(), 4) * Luby(sets_);
      }
    }
  }

 private:
  void NextBlocks(int64_t goal, Findings& findings) {
    Boldness boldness;
    if (++sets_ > 1 || aim_ != Aim::kGoal) {
      boldness.stack_percent -= Below(random_, 1 + Below(random_, 30));
      boldness.doubtful_chain_percent = Below(random_, 200) - 50;
      boldness.closes_up = Below(random_, 2) == 0;
      boldness.salt = random_();
    }
    const Instance& instance =
        blocks_.emplace(workshop_.instance, boldness, findings.steps).instance();
    Packing greedy = blocks_->Unpack(SkylinePacker(instance).Pack(
        FirstUrgency(instance, SectionLoads(instance)), goal, findings.steps));
    findings.steps += 10 * instance.items.size();
    if (greedy.height < findings.best.height) findings.best = std::move(greedy);
    if (Search::CanTake(instance)) return;
    findings.exhausted = instance.items.size() > workshop_.instance.items.size() / 2;
    blocks_.reset();
  }

  void GoOn(int64_t steps, Findings& findings) {
    const int64_t before = findings.steps;
    const Search::Result result = search_->Run(std::min(steps - before, patience_), findings.steps);
    patience_ -= findings.steps - before;
    if (result == Search::Result::kFound) {
      findings.best = blocks_->Unpack(search_->packing());
    } else if (result == Search::Result::kImpossible || patience_ <= 0) {
      search_.reset();
      blocks_.reset();
    }
  }

  const Workshop& workshop_;
  Aim aim_;
  Random random_;
  int64_t sets_ = 0;
  int64_t patience_ = 0;
  std::optional<Blocks> blocks_;
  std::optional<Search> search_;
};

// Asks for the goal at first. After each failure it widens the window, and when that is no use,
// asks for half as much. When even one grain fails, it starts again with more patience.
class RepairLane final : public Lane {
 public:
  RepairLane(const Workshop& workshop, uint64_t seed) : workshop_(workshop), random_(seed) {}

  void Advance(const Standing& standing, int64_t steps, Findings& findings) override {
    if (standing.best.height < packing_.height) Adopt(standing.best, findings.steps);
    while (findings.steps < steps && packing_.height > standing.goal) {
      if (target_ < standing.goal || target_ >= packing_.height) {
        target_ = std::max(standing.goal, packing_.height - stride_);
      }
      const Item& highest = workshop_.instance.items[tops_.top().second];
      const int64_t after = radius_ / 2 + Below(random_, radius_);
      const int64_t before = radius_ / 2 + Below(random_, radius_);
      const Span window =
          Widened(workshop_.instance.SpanOf(highest), before, after, workshop_.instance.sections);
      Attempt(window, findings.steps);
    }
    if (packing_.height < standing.best.height) {
      findings.best = packing_;
      findings.steps += packing_.bases.size() / 8;
    }
  }

 private:
  static constexpr int64_t kFirstRadius = 4;
  static constexpr int kMaxUndecided = 6;
  static constexpr int kMaxHalvings = 8;

  int64_t Top(int32_t item) const {
    return packing_.bases[item] + workshop_.instance.items[item].height;
  }

  void Adopt(const Packing& packing, int64_t& steps) {
    packing_ = packing;
    std::vector<std::pair<int64_t, int32_t>> tops;
    tops.reserve(packing.bases.size());
    for (int32_t item = 0; item < packing.bases.size(); ++item) tops.emplace_back(Top(item), item);
    tops_ = Tops(std::less<>(), std::move(tops));
    steps += packing.bases.size();
  }

  void Attempt(Span window, int64_t& steps) {
    const Repair repair = workshop_.cutter.CutRepair(window, packing_.bases, target_, steps);
    if (repair.instance.pieces.size() > kMaxWindowPieces || !Search::CanTake(repair.instance)) {
      return AskForLess();
    }
    Search search(repair.instance, target_, random_());
    const Search::Result result = search.Run(AttemptSteps(repair.instance, Luby(cycle_)), steps);
    if (result == Search::Result::kFound) return Apply(repair, search.packing());
    radius_ += radius_ / 3;
    const bool whole = window.Contains({0, workshop_.instance.sections});
    if (whole || (result == Search::Result::kUnknown && ++undecided_ == kMaxUndecided))
      AskForLess();
  }

  void Apply(const Repair& repair, const Packing& repaired) {
    for (size_t i = 0; i < repair.moved_items.size(); ++i) {
      const int32_t item = repair.moved_items[i];
      if (std::exchange(packing_.bases[item], repaired.bases[i]) != repaired.bases[i]) {
        tops_.emplace(Top(item), item);
      }
    }
    while (tops_.top().first != Top(tops_.top().second)) tops_.pop();
    packing_.height = tops_.top().first;
    radius_ = std::max(radius_ / 2, kFirstRadius);
    undecided_ = 0;
  }

  void AskForLess() {
    const int64_t grain = workshop_.grain;
    stride_ = (packing_.height - target_) / 2 / grain * grain;
    if (stride_ == 0 || ++halvings_ == kMaxHalvings) {
      stride_ = kMaxHeight;
      halvings_ = 0;
      ++cycle_;
    }
    target_ = -1;
    radius_ = kFirstRadius;
    undecided_ = 0;
  }

  // Items by their tops. An entry goes stale when its item moves.
  using Tops = std::priority_queue<std::pair<int64_t, int32_t>,
                                   std::vector<std::pair<int64_t, int32_t>>, std::less<>>;

  const Workshop& workshop_;
  Random random_;
  Packing packing_;
  Tops tops_;
  int64_t target_ = -1;
  int64_t stride_ = kMaxHeight;
  int64_t radius_ = kFirstRadius;
  int undecided_ = 0;
  int halvings_ = 0;
  int64_t cycle_ = 1;
};

class BoundLane final : public Lane {
 public:
  BoundLane(const Workshop& workshop, uint64_t seed) : workshop_(workshop), random_(seed) {}

  void Advance(const Standing& standing, int64_t steps, Findings& findings) override {
    const std::vector<Span> suspects = Suspects(standing.best, findings.steps);
    findings.lower_bound = standing.lower_bound;
    while (findings.steps < steps && findings.lower_bound < standing.best.height) {
      const Span suspect = suspects[Below(random_, suspects.size())];
      const auto centre =
          static_cast<int32_t>(suspect.first + Below(random_, suspect.end - suspect.first));
      const int64_t radius = int64_t{4} << Below(random_, 7);
      const int64_t after = Below(random_, radius);
      const int64_t before = Below(random_, radius);
      const Span window = Widened({centre, centre + 1}, before, after, workshop_.instance.sections);
      const size_t max_items = size_t{8} << Below(random_, 4);
      Minimise(workshop_.cutter.CutRelaxation(window, max_items, findings.steps),
               standing.best.height, findings);
    }
  }

 private:
  // The fullest section, and the lifetimes of some of the highest pieces.
  std::vector<Span> Suspects(const Packing& best, int64_t& steps) const {
    const Instance& instance = workshop_.instance;
    const int32_t fullest = std::ranges::max_element(workshop_.loads) - workshop_.loads.begin();
    std::vector<Span> suspects{{fullest, fullest + 1}};
    for (size_t i = 0; i < instance.items.size(); ++i) {
      if (best.bases[i] + instance.items[i].height < best.height) continue;
      const Span span = instance.SpanOf(instance.items[i]);
      if (span.end > 0) suspects.push_back(span);
    }
    steps += instance.items.size() / 4;
    return suspects;
  }

  // Gives up once the relaxation fits within the bound that is known.
  void Minimise(const Relaxation& relaxation, int64_t height, Findings& findings) {
    const Instance& instance = relaxation.instance;
    if (instance.items.empty() || !Search::CanTake(instance)) return;
    const int64_t until = findings.steps + AttemptSteps(instance, Luby(++attempts_));
    for (bool first = true; findings.lower_bound < height && findings.steps < until;
         first = false) {
      const int64_t capacity = first ? findings.lower_bound : height - 1;
      Search search(instance, std::min(capacity - relaxation.set_aside, kMaxHeight), random_());
      const Search::Result result = search.Run(until - findings.steps, findings.steps);
      if (result == Search::Result::kImpossible) findings.lower_bound = capacity + 1;
      if (result == Search::Result::kFound) height = search.packing().height + relaxation.set_aside;
    }
  }

  const Workshop& workshop_;
  Random random_;
  int64_t attempts_ = 0;
};

}  // namespace

std::unique_ptr<Lane> MakeSearchLane(const Workshop& workshop, Aim aim, uint64_t seed) {
  return std::make_unique<SearchLane>(workshop, aim, seed);
}

std::unique_ptr<Lane> MakeBlockLane(const Workshop& workshop, Aim aim, uint64_t seed) {
  return std::make_unique<BlockLane>(workshop, aim, seed);
}

std::unique_ptr<Lane> MakeRepairLane(const Workshop& workshop, uint64_t seed) {
  return std::make_unique<RepairLane>(workshop, seed);
}

std::unique_ptr<Lane> MakeBoundLane(const Workshop& workshop, uint64_t seed) {
  return std::make_unique<BoundLane>(workshop, seed);
}

}  // namespace onnx_memopt::pack
