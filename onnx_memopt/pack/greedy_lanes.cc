#include <algorithm>
#include <numeric>
#include <utility>

#include "onnx_memopt/pack/first_fit.h"
#include "onnx_memopt/pack/lane.h"
#include "onnx_memopt/pack/scores.h"

namespace onnx_memopt::pack {
namespace {

uint32_t Urgency(const Item& item, int64_t length, int64_t size_percent) {
  return 1 + BulkScore(item.height, length, size_percent);
}

// Packs again and again, learning from each packing, and starts afresh now and then.
class GreedyLane : public Lane {
 public:
  GreedyLane(const Workshop& workshop, uint64_t seed) : workshop_(workshop), random_(seed) {}

  void Advance(const Standing& standing, int64_t steps, Findings& findings) final {
    while (findings.steps < steps && findings.best.height > standing.goal) {
      if (passes_left_ == 0) {
        passes_left_ = kPassesPerStart * Luby(++starts_);
        StartAfresh();
      }
      --passes_left_;
      findings.steps += 100 + 4 * workshop_.instance.items.size();
      Packing packing = Pack(standing.goal, findings.steps);
      if (!packing.found()) continue;
      const int64_t excess = packing.height - standing.goal;
      if (excess > 0) Learn(packing, standing.goal + Below(random_, excess));
      if (packing.height < findings.best.height) findings.best = std::move(packing);
    }
  }

 protected:
  static constexpr int64_t kPassesPerStart = 4;

  virtual void StartAfresh() = 0;
  virtual Packing Pack(int64_t goal, int64_t& steps) = 0;
  // Some items reach above `too_high`.
  virtual void Learn(const Packing& packing, int64_t too_high) = 0;

  const Workshop& workshop_;
  Random random_;
  int64_t starts_ = 0;

 private:
  int64_t passes_left_ = 0;
};

class SkylineLane final : public GreedyLane {
 public:
  using GreedyLane::GreedyLane;

 private:
  void StartAfresh() override {
    size_percent_ = starts_ == 1 ? 1 : Below(random_, 1 + Below(random_, 100));
    noise_ = starts_ <= 2 ? 1 : 1 + Below(random_, kOctave);
    weight_before_.resize(workshop_.instance.sections + 1);
    for (size_t i = 0; i < weight_before_.size(); ++i) weight_before_[i] = 16 * i;
  }

  Packing Pack(int64_t goal, int64_t& steps) override {
    const Instance& instance = workshop_.instance;
    std::vector<uint32_t> urgency;
    urgency.reserve(instance.items.size());
    for (const Item& item : instance.items) {
      const Span span = instance.SpanOf(item);
      const int64_t length = weight_before_[span.end] - weight_before_[span.first];
      urgency.push_back(Urgency(item, length, size_percent_) + Below(random_, noise_));
    }
    return workshop_.skyline.Pack(urgency, goal, steps);
  }

  // Shares half as much weight again among the sections that are too high.
  void Learn(const Packing& packing, int64_t too_high) override {
    const Instance& instance = workshop_.instance;
    std::vector<int32_t> above(instance.sections + 1);
    for (size_t i = 0; i < instance.items.size(); ++i) {
      for (const Piece& piece : instance.PiecesOf(instance.items[i])) {
        if (packing.bases[i] + piece.offset + piece.size <= too_high) continue;
        ++above[piece.first];
        --above[piece.end];
      }
    }
    std::partial_sum(above.begin(), above.end(), above.begin());
    const int64_t count = above.size() - std::ranges::count(above, 0);
    if (count == 0 || weight_before_.back() > kMaxHeight / 2) return;
    const int64_t share = weight_before_.back() / 2 / count;
    int64_t added = 0;
    for (int32_t section = 0; section < instance.sections; ++section) {
      if (above[section] > 0) added += share;
      weight_before_[section + 1] += added;
    }
  }

  int64_t size_percent_ = 0;
  int64_t noise_ = 1;
  std::vector<int64_t> weight_before_;
};

class OrderLane final : public GreedyLane {
 public:
  using GreedyLane::GreedyLane;

 private:
  // Length alone is left to the skyline: it leaves many small gaps, which slow a first fit.
  void StartAfresh() override {
    const Instance& instance = workshop_.instance;
    const int64_t size_percent = starts_ == 1 ? 50 : 50 + Below(random_, 51);
    scores_.clear();
    for (const Item& item : instance.items) {
      const Span span = instance.SpanOf(item);
      scores_.push_back(BulkScore(item.height, span.end - span.first, size_percent));
    }
  }

  Packing Pack(int64_t /*goal*/, int64_t& steps) override {
    std::vector<int32_t> order(scores_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](int32_t item) { return scores_[item]; });
    return FirstFit(workshop_.instance, order, WhenSlow::kGiveUp, steps);
  }

  void Learn(const Packing& packing, int64_t too_high) override {
    const int64_t boost = 1 + Below(random_, 2 * kOctave);
    for (size_t i = 0; i < scores_.size(); ++i) {
      if (packing.bases[i] + workshop_.instance.items[i].height > too_high) scores_[i] += boost;
    }
  }

  std::vector<int64_t> scores_;
};

}  // namespace

std::vector<uint32_t> PlainUrgency(const Instance& instance) {
  constexpr int64_t kSizePercent = 25;
  std::vector<uint32_t> urgency;
  urgency.reserve(instance.items.size());
  for (const Item& item : instance.items) {
    const Span span = instance.SpanOf(item);
    urgency.push_back(Urgency(item, span.end - span.first, kSizePercent));
  }
  return urgency;
}

std::unique_ptr<Lane> MakeSkylineLane(const Workshop& workshop, uint64_t seed) {
  return std::make_unique<SkylineLane>(workshop, seed);
}

std::unique_ptr<Lane> MakeOrderLane(const Workshop& workshop, uint64_t seed) {
  return std::make_unique<OrderLane>(workshop, seed);
}

}  // namespace onnx_memopt::pack
