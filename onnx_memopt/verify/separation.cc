#include "onnx_memopt/verify/separation.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"

namespace onnx_memopt::verify {
namespace {

// The blocks in use form a chain, so a newcomer need only be related to its two neighbours.
class Tenancy {
 public:
  explicit Tenancy(const RangedLayout& layout)
      : layout_(layout), directly_below_(layout.spans.size()), seen_(layout.spans.size()) {
    for (const auto [lower, upper] : layout.below) {
      directly_below_[upper].push_back(lower);
      related_.emplace(lower, upper);
    }
  }

  void Enter(const Occupant& occupant) {
    const auto [block, is_new] =
        blocks_.try_emplace(BlockOf(occupant.span), Block{occupant.storage});
    const auto [holder, is_free] = storages_.try_emplace(occupant.storage, &occupant);
    if (block->second.storage != occupant.storage) {
      FailAsClashing(occupant, *block->second.spans.begin()->second.first,
                     "share a block but not a storage");
    }
    if (is_new != is_free)
      FailAsClashing(occupant, *holder->second, "share a storage but not a block");
    if (block->second.spans.try_emplace(occupant.span, &occupant).first->second.count++ > 0) return;
    if (block != blocks_.begin()) {
      for (const auto& [span, use] : std::prev(block)->second.spans)
        RequireBelow(*use.first, occupant);
    }
    if (std::next(block) != blocks_.end()) {
      for (const auto& [span, use] : std::next(block)->second.spans)
        RequireBelow(occupant, *use.first);
    }
  }

  void Leave(const Occupant& occupant) {
    std::map<int32_t, Use>& spans = blocks_.at(BlockOf(occupant.span)).spans;
    if (--spans.at(occupant.span).count == 0) spans.erase(occupant.span);
    if (!spans.empty()) return;
    blocks_.erase(BlockOf(occupant.span));
    storages_.erase(occupant.storage);
  }

 private:
  struct Use {
    const Occupant* first = nullptr;
    int32_t count = 0;
  };
  struct Block {
    int32_t storage = 0;
    std::map<int32_t, Use> spans;
  };

  int32_t BlockOf(int32_t span) const { return layout_.spans[span].block; }

  [[noreturn]] static void FailAsClashing(const Occupant& a, const Occupant& b,
                                          std::string_view how) {
    Fail<CheckFailed>("{} and {} are needed together, and {}", Quoted(a.name), Quoted(b.name), how);
  }

  void RequireBelow(const Occupant& lower, const Occupant& upper) {
    if (!related_.emplace(lower.span, upper.span).second) return;
    ++search_;
    for (std::vector<int32_t> pending = {upper.span}; !pending.empty();) {
      const int32_t span = pending.back();
      pending.pop_back();
      for (const int32_t next : directly_below_[span]) {
        if (next == lower.span) return;
        if (BlockOf(next) > BlockOf(lower.span) && std::exchange(seen_[next], search_) != search_) {
          pending.push_back(next);
        }
      }
    }
    FailAsClashing(lower, upper, "neither is kept below the other");
  }

  const RangedLayout& layout_;
  std::vector<std::vector<int32_t>> directly_below_;
  std::set<std::pair<int32_t, int32_t>> related_;
  std::vector<int64_t> seen_;
  int64_t search_ = 0;
  std::map<int32_t, Block> blocks_;
  std::map<int32_t, const Occupant*> storages_;
};

}  // namespace

void RequireSeparated(const RangedLayout& layout, std::span<const Occupant> occupants) {
  std::vector<std::tuple<int32_t, bool, const Occupant*>> events;
  for (const Occupant& occupant : occupants) {
    events.emplace_back(occupant.need.first, false, &occupant);
    events.emplace_back(occupant.need.last, true, &occupant);
  }
  std::ranges::sort(events);
  Tenancy tenancy(layout);
  for (const auto& [moment, leaves, occupant] : events) {
    leaves ? tenancy.Leave(*occupant) : tenancy.Enter(*occupant);
  }
}

}  // namespace onnx_memopt::verify
