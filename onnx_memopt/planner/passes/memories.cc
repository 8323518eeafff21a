#include "onnx_memopt/planner/passes/memories.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/planner/pack/solve.h"

namespace onnx_memopt {
namespace {

constexpr Effort::Rate kTrialRate = {.fixed = 3'000'000, .per_item = 2000};
constexpr Effort::Rate kPackingRate = {.fixed = 400'000, .per_item = 200};
constexpr int64_t kStepsPerGroupAndTrial = 100;

struct Extent {
  int64_t begin = INT64_MAX;
  int64_t end = 0;
  int64_t bytes = 0;
};

class Spreader {
 public:
  Spreader(const MemoryProblem& problem, const Effort& effort)
      : problem_(problem), effort_(effort), by_cost_(problem.memories.size()) {
    for (const std::vector<pack::Buffer>& shape : problem.shapes) {
      Extent& extent = extents_.emplace_back();
      for (const pack::Buffer& piece : shape) {
        extent = {std::min(extent.begin, piece.lower), std::max(extent.end, piece.upper),
                  std::max(extent.bytes, piece.offset_in_group + piece.size)};
      }
      steps_ = std::max(steps_, extent.end);
      tallest_ = std::max(tallest_, extent.bytes);
      lifetimes_ += extent.end - extent.begin;
    }
    std::iota(by_cost_.begin(), by_cost_.end(), 0);
    std::ranges::stable_sort(by_cost_, {},
                             [&](int32_t memory) { return problem.memories[memory].cost; });
  }

  GroupPlaces Run() && {
    const auto bytes = [&](size_t group) { return static_cast<double>(extents_[group].bytes); };
    const auto traffic = [&](size_t group) { return static_cast<double>(problem_.traffic[group]); };
    const auto life = [&](size_t group) {
      return static_cast<double>(extents_[group].end - extents_[group].begin);
    };
    const bool searches = effort_.Steps(kTrialRate, 0) > 0;
    const bool can_choose = lifetimes_ / 8 < effort_.Steps(kTrialRate, std::ssize(extents_));
    const auto try_both = [&](auto priority) {
      Try(Ranked(priority), false);
      if (can_choose) Try(Ranked(priority), true);
    };
    try_both(bytes);
    try_both(traffic);
    try_both([&](size_t group) { return traffic(group) / life(group); });
    try_both([&](size_t group) { return traffic(group) / bytes(group) / life(group); });
    if (searches) Perturb();
    for (const int32_t memory : by_cost_) Compact(memory, best_);
    return std::move(best_);
  }

 private:
  // The bytes over capacity, and the cost of the traffic.
  using Score = std::pair<int64_t, double>;

  template <typename Priority>
  Groups Ranked(Priority priority) const {
    Groups groups(extents_.size());
    std::iota(groups.begin(), groups.end(), 0);
    std::ranges::stable_sort(groups, std::greater(), priority);
    return groups;
  }

  // Lets a group that was left out go first, and all that then still fit keep their order.
  void Perturb() {
    std::mt19937_64 random(1);
    const auto groups = std::ssize(extents_);
    int64_t trials = effort_.Steps(kTrialRate, groups) / kStepsPerGroupAndTrial / (groups + 8);
    const Memory& fastest = problem_.memories[by_cost_[0]];
    for (; trials > 0 && !effort_.TimeIsUp(); --trials) {
      Groups order = Ranked([&](size_t group) {
        return std::pair(-problem_.memories[best_.memory[group]].cost, -best_.offset[group]);
      });
      const auto outside = std::ranges::stable_partition(
          order, [&](int32_t group) { return best_.memory[group] == by_cost_[0]; });
      std::ranges::stable_sort(outside, std::greater(),
                               [&](int32_t group) { return problem_.traffic[group]; });
      Groups hopeful;
      std::ranges::copy_if(outside, std::back_inserter(hopeful), [&](int32_t group) {
        return problem_.pins[group] < 0 && extents_[group].bytes <= fastest.capacity;
      });
      if (hopeful.empty()) return;
      const uint64_t any = random();
      const size_t pick = any % (1 + random() % hopeful.size());
      const auto chosen = std::ranges::find(outside, hopeful[pick]);
      std::rotate(order.begin(), chosen, chosen + 1);
      Try(order, false);
    }
  }

  void Try(Groups waiting, bool choose_first) {
    GroupPlaces places{std::vector<int32_t>(extents_.size(), -1),
                       std::vector<int64_t>(extents_.size()),
                       std::vector<int64_t>(by_cost_.size())};
    std::ranges::stable_partition(waiting,
                                  [&](int32_t group) { return problem_.pins[group] >= 0; });
    for (const int32_t memory : by_cost_) {
      Groups allowed = waiting;
      std::erase_if(allowed, [&](int32_t group) {
        return problem_.pins[group] >= 0 && problem_.pins[group] != memory;
      });
      Fill(memory, std::move(allowed), choose_first, places);
      std::erase_if(waiting, [&](int32_t group) { return places.memory[group] >= 0; });
    }
    Score score;
    for (const int32_t memory : by_cost_) {
      const int64_t capacity = problem_.memories[memory].capacity.value_or(INT64_MAX);
      score.first += std::max<int64_t>(places.heights[memory] - capacity, 0);
    }
    for (size_t group = 0; group < extents_.size(); ++group) {
      score.second += problem_.memories[places.memory[group]].cost *
                      static_cast<double>(problem_.traffic[group]);
    }
    if (best_score_ && *best_score_ <= score) return;
    best_score_ = score;
    best_ = std::move(places);
  }

  // First fit in the order of `groups`, passing over what would exceed the capacity.
  void Fill(int32_t memory, Groups groups, bool choose_first, GroupPlaces& places) const {
    const auto& [name, capacity, alignment, cost] = problem_.memories[memory];
    if (memory == by_cost_.back() || !capacity) return Pack(memory, groups, 0, places);
    const int64_t limit = *capacity / alignment * alignment;
    std::vector<int64_t> offsets;
    if (choose_first) offsets = PackThoseThatCanFit(memory, limit, groups);
    pack::Problem problem = ProblemOf(problem_.shapes, groups, alignment, offsets);
    problem.buffers.push_back(
        {.upper = steps_, .size = AlignUp(tallest_, alignment), .fixed_offset = limit});
    offsets = OffsetsOf(problem_.shapes, groups, FirstFitAsListed(problem));
    for (size_t i = 0; i < groups.size(); ++i) {
      if (EndOf(groups[i], offsets[i], alignment) <= limit || problem_.pins[groups[i]] >= 0)
        Put(groups[i], memory, offsets[i], places);
    }
  }

  // Takes groups while their live bytes allow, and only then packs them, which wastes less than
  // first fit. Moves those that fit to the front, and returns their offsets.
  std::vector<int64_t> PackThoseThatCanFit(int32_t memory, int64_t limit, Groups& groups) const {
    const int64_t alignment = problem_.memories[memory].alignment;
    std::vector<int64_t> live(steps_);
    Groups chosen;
    for (const int32_t group : groups) {
      const auto during = std::span(live).subspan(extents_[group].begin,
                                                  extents_[group].end - extents_[group].begin);
      const int64_t bytes = AlignUp(extents_[group].bytes, alignment);
      if (std::ranges::max(during) + bytes > limit) continue;
      for (int64_t& total : during) total += bytes;
      chosen.push_back(group);
    }
    pack::Problem problem = ProblemOf(problem_.shapes, chosen, alignment, {});
    problem.capacity = limit;
    const std::vector<int64_t> packed =
        OffsetsOf(problem_.shapes, chosen, Solve(problem, PackingSteps() / 4));
    std::vector<char> fits(extents_.size());
    std::vector<int64_t> offsets;
    for (size_t i = 0; i < chosen.size(); ++i) {
      fits[chosen[i]] = EndOf(chosen[i], packed[i], alignment) <= limit ? 1 : 0;
      if (fits[chosen[i]] != 0) offsets.push_back(packed[i]);
    }
    std::ranges::stable_partition(groups, [&](int32_t group) { return fits[group] != 0; });
    return offsets;
  }

  void Compact(int32_t memory, GroupPlaces& places) const {
    Groups groups;
    for (size_t group = 0; group < extents_.size(); ++group) {
      if (places.memory[group] == memory) groups.push_back(static_cast<int32_t>(group));
    }
    GroupPlaces packed = places;
    packed.heights[memory] = 0;
    Pack(memory, groups, PackingSteps(), packed);
    if (packed.heights[memory] < places.heights[memory]) places = std::move(packed);
  }

  void Pack(int32_t memory, const Groups& groups, int64_t steps, GroupPlaces& places) const {
    const pack::Problem problem =
        ProblemOf(problem_.shapes, groups, problem_.memories[memory].alignment, {});
    const std::vector<int64_t> offsets = OffsetsOf(problem_.shapes, groups, Solve(problem, steps));
    for (size_t i = 0; i < groups.size(); ++i) Put(groups[i], memory, offsets[i], places);
  }

  int64_t PackingSteps() const { return effort_.Steps(kPackingRate, std::ssize(extents_)); }

  std::vector<int64_t> Solve(const pack::Problem& problem, int64_t steps) const {
    return pack::Solve(problem, {.effort = steps > 0 ? 1 : 0,
                                 .timeout_seconds = effort_.SecondsLeft(),
                                 .max_steps = steps})
        .offsets;
  }

  int64_t EndOf(int32_t group, int64_t offset, int64_t alignment) const {
    return offset + AlignUp(extents_[group].bytes, alignment);
  }

  void Put(int32_t group, int32_t memory, int64_t offset, GroupPlaces& places) const {
    places.memory[group] = memory;
    places.offset[group] = offset;
    places.heights[memory] =
        std::max(places.heights[memory], EndOf(group, offset, problem_.memories[memory].alignment));
  }

  const MemoryProblem& problem_;
  const Effort& effort_;
  std::vector<int32_t> by_cost_;
  std::vector<Extent> extents_;
  int64_t steps_ = 1;
  int64_t tallest_ = 1;
  int64_t lifetimes_ = 0;
  GroupPlaces best_;
  std::optional<Score> best_score_;
};

}  // namespace

GroupPlaces SpreadOverMemories(const MemoryProblem& problem, const Effort& effort) {
  return Spreader(problem, effort).Run();
}

}  // namespace onnx_memopt
