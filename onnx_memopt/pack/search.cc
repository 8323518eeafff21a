#include "onnx_memopt/pack/search.h"

#include <algorithm>

namespace onnx_memopt::pack {
namespace {

constexpr size_t kMaxPieces = 8192;
constexpr int64_t kMaxPieceSections = 1'000'000;
constexpr int64_t kFailuresPerRestart = 100;
constexpr double kBlameGrowth = 1.02;
// For each side on which a piece meets the end of its hollow, or the height of its neighbour.
constexpr int64_t kFlushBonus = 3 * kOctave / 2;
constexpr int64_t kRankNoise = 3 * kOctave / 4;

}  // namespace

bool Search::CanTake(const Instance& instance) {
  if (instance.pieces.size() > kMaxPieces) return false;
  int64_t piece_sections = 0;
  for (const Piece& piece : instance.pieces) piece_sections += piece.end - piece.first;
  return piece_sections <= kMaxPieceSections;
}

Search::Search(const Instance& instance, int64_t capacity, uint64_t seed)
    : state_(instance, capacity),
      capacity_(capacity),
      random_(seed),
      ranks_(instance.pieces.size()),
      blame_(instance.sections) {
  const auto fits_alone = [&](const Item& item) {
    return std::max<int64_t>(item.fixed_base, 0) + item.height <= capacity;
  };
  may_fit_ = std::ranges::all_of(instance.items, fits_alone) && state_.Start();
}

Search::Result Search::Run(int64_t max_steps, int64_t& steps) {
  Result result = may_fit_ ? Result::kUnknown : Result::kImpossible;
  while (result == Result::kUnknown && StepsSoFar() - steps_reported_ < max_steps) {
    result = Advance();
  }
  steps += StepsSoFar() - steps_reported_;
  steps_reported_ = StepsSoFar();
  return result;
}

Search::Result Search::Advance() {
  if (failures_left_ == 0) Restart();
  const Spot spot = PickSpot();
  if (spot.section < 0) return Result::kFound;
  const int32_t piece = PickPiece(spot);
  if (state_.waits(piece) ? state_.Lift(piece) : state_.Place(piece)) return Result::kUnknown;
  if (!state_.Backjump()) return Result::kImpossible;
  --failures_left_;
  BlameSections();
  return Result::kUnknown;
}

void Search::Restart() {
  state_.TakeAllBack();
  failures_left_ = kFailuresPerRestart * Luby(++restarts_);
  lowest_first_ = Below(random_, 3) == 0;
  const int64_t size_percent = Below(random_, 101);
  for (size_t piece = 0; piece < ranks_.size(); ++piece) {
    const Piece& shape = state_.shapes()[piece];
    ranks_[piece] =
        BulkScore(shape.size, shape.end - shape.first, size_percent) + Below(random_, kRankNoise);
  }
  operations_ += 3 * ranks_.size();
}

void Search::BlameSections() {
  for (const int32_t section : state_.failed_sections()) {
    blame_[section] += blame_unit_;
    blame_unit_ *= kBlameGrowth;
    if (blame_unit_ < 1e100) continue;
    for (double& blame : blame_) blame /= blame_unit_;
    blame_unit_ = 1;
  }
  state_.failed_sections().clear();
}

Search::Spot Search::PickSpot() {
  const std::vector<int64_t>& floors = state_.floors();
  const int32_t sections = floors.size();
  const double least_blame = blame_unit_ / 1000;
  const double least_slack = static_cast<double>(capacity_) / 100;
  operations_ += 8 + sections / 2;
  Spot spot;
  double most_urgent = 0;
  for (int32_t first = 0, end = 0; first < sections; first = end) {
    const int64_t floor = floors[first];
    while (end < sections && floors[end] == floor) ++end;
    if (floor == PartialPacking::kNoFloor || (first > 0 && floors[first - 1] < floor) ||
        (end < sections && floors[end] < floor)) {
      continue;
    }
    if (lowest_first_ && spot.section >= 0) {
      if (floor > floors[spot.section]) continue;
      if (floor < floors[spot.section]) most_urgent = 0;
    }
    operations_ += (end - first) / 2;
    for (int32_t section = first; section < end; ++section) {
      const double urgency =
          (blame_[section] + least_blame) / (state_.Slack(section) + least_slack);
      if (urgency <= most_urgent) continue;
      most_urgent = urgency;
      spot = {section, {first, end}};
    }
  }
  return spot;
}

// A piece on the floor of the section: one that waits, which must be lifted, or else the best.
int32_t Search::PickPiece(const Spot& spot) {
  const std::vector<int64_t>& floors = state_.floors();
  int32_t pick = -1;
  int64_t best_score = -1;
  state_.ForUnplaced({spot.section, spot.section + 1}, [&](int32_t piece) {
    if (state_.offset(piece) != floors[spot.section]) return true;
    const Piece& shape = state_.shapes()[piece];
    const int64_t top = state_.offset(piece) + shape.size;
    const int flush = (shape.first == spot.hollow.first) + (shape.end == spot.hollow.end) +
                      (shape.first > 0 && floors[shape.first - 1] == top) +
                      (shape.end < floors.size() && floors[shape.end] == top);
    const int64_t score = ranks_[piece] + flush * kFlushBonus;
    if (score > best_score || state_.waits(piece)) {
      best_score = score;
      pick = piece;
    }
    return !state_.waits(piece);
  });
  return pick;
}

}  // namespace onnx_memopt::pack
