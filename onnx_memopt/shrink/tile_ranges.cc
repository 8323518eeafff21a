#include "onnx_memopt/shrink/tile_ranges.h"

#include <cmath>
#include <limits>
#include <numeric>

#include "onnx_memopt/base/checked.h"

namespace onnx_memopt::rewrite {
namespace {

constexpr int64_t kNowhere = std::numeric_limits<int64_t>::max();
// Kernels work on blocks of this many channels or columns.
constexpr int64_t kVectorWidth = 16;

Range Hull(Range a, Range b) {
  if (a.empty() || b.empty()) return a.empty() ? b : a;
  return {std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

}  // namespace

TileRanges::TileRanges(const Net& net, const Region& region, const IdVector<TensorId, Use>& uses,
                       Split split)
    : net_(net),
      region_(region),
      uses_(uses),
      split_(split),
      members_(std::span(region.members).first(split.size)),
      extent_(members_[0].map.extent) {
  for (int32_t index = 0; index < split.size; ++index) {
    const Member& member = members_[index];
    const bool may_keep = member.cut.outer == 1 && !net[net[member.op].outputs[0]].chained;
    const bool wants =
        split.halos == Halos::kKept || (split.halos == Halos::kKeptWhereNarrow && IsNarrow(index));
    keeps_.push_back(member.IsJoined() || (may_keep && wants) ? 1 : 0);
  }
  FindGrain();
  if (split.halos != Halos::kRecomputed) FindLead();
}

template <typename Visit>
void TileRanges::ForEachFeeder(const Member& member, Visit visit) const {
  const Op& op = net_[member.op];
  for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
    const int32_t feeder = member.map.inputs[slot].cut ? MakerOf(op.inputs[slot]) : -1;
    if (feeder >= 0) visit(feeder, slot);
  }
}

bool TileRanges::IsNarrow(int32_t member) const {
  const auto elements = [&](int32_t at) {
    return net_[net_[members_[at].op].outputs[0]].Elements();
  };
  // The operator that widens it may stand behind a DequantizeLinear.
  for (int32_t next = std::max(member - 2, 0); next < member; ++next) {
    if (elements(next) >= 2 * elements(member)) return true;
  }
  return false;
}

// The last member's parts must map to whole heads, groups and the like in all the others.
void TileRanges::FindGrain() {
  std::vector<int64_t> grains(members_.size());
  bool cuts_weights = false;
  for (int32_t index = split_.size - 1; index >= 0; --index) {
    const Member& member = members_[index];
    int64_t grain = member.map.grain;
    ForEachFeeder(member, [&](int32_t feeder, size_t slot) {
      const AxisMap& map = member.map.inputs[slot].map;
      const int64_t unit = grains[feeder] * map.divisor;
      if (map.IsScale()) grain = std::lcm(grain, unit / std::gcd(unit, map.step));
    });
    grains[index] = member.map.extent % grain == 0 ? grain : member.map.grain;
    for (size_t slot = 0; slot < member.map.inputs.size(); ++slot) {
      cuts_weights |=
          member.map.inputs[slot].cut && net_[net_[member.op].inputs[slot]].IsConstant();
    }
  }
  grain_ = grains[0];
  const int64_t wide = std::lcm(grain_, kVectorWidth);
  if (cuts_weights && extent_ % wide == 0 && extent_ / wide >= split_.parts) grain_ = wide;
}

// As far through the member's own extent as `frontier` is through the last one's.
int64_t TileRanges::InStep(const Member& member, int64_t frontier) const {
  const double share = static_cast<double>(frontier) / static_cast<double>(extent_);
  return std::llround(share * static_cast<double>(member.map.extent));
}

// How far each member must have come when the last one has come to `frontier`, edges aside.
void TileRanges::FindReaches(int64_t frontier) {
  reaches_.assign(members_.size(), -kNowhere);
  reaches_[0] = frontier;
  for (int32_t index = 0; index < split_.size; ++index) {
    const Member& member = members_[index];
    if (member.is_branch_end) reaches_[index] = InStep(member, frontier);
    const int64_t reach =
        std::clamp(reaches_[index], -4 * member.map.extent, 4 * member.map.extent);
    ForEachFeeder(member, [&](int32_t feeder, size_t slot) {
      reaches_[feeder] = std::max(reaches_[feeder], member.map.inputs[slot].map({0, reach}).end);
    });
  }
}

// Early members run ahead of late ones by the receptive field. The first tile would have to make
// all of that at once, so the frontier starts before the edge, and only they work at first.
void TileRanges::FindLead() {
  int64_t enough = extent_ / grain_;
  for (int64_t too_little = -1; too_little + 1 < enough;) {
    const int64_t middle = std::midpoint(too_little + 1, enough - 1);
    FindReaches(-middle * grain_);
    bool started = false;
    for (int32_t index = 0; index < split_.size; ++index)
      started |= Keeps(index) && reaches_[index] > 0;
    (started ? too_little : enough) = middle;
  }
  lead_ = std::max<int64_t>(enough - 1, 0) * grain_;
}

Range TileRanges::Read(const Member& member, size_t slot, Range range) const {
  const InputSlice& slice = member.map.inputs[slot];
  const Range read = slice.map(range);
  const int64_t extent = net_[net_[member.op].inputs[slot]].Extent(slice.cut);
  return {std::max<int64_t>(read.begin, 0), std::min(read.end, extent)};
}

void TileRanges::Divide() {
  cells_.resize(members_.size() * split_.parts);
  done_.assign(members_.size(), 0);
  const auto frontier = [&](int64_t part) {
    const int64_t each = MostParts() / split_.parts;
    const int64_t units = each * part + MostParts() % split_.parts * part / split_.parts;
    return part == split_.parts ? extent_ : units * grain_ - lead_;
  };
  for (int32_t part = 0; part < split_.parts; ++part) {
    if (lead_ > 0) FindReaches(frontier(part + 1));
    DividePart(part, {std::max<int64_t>(frontier(part), 0), frontier(part + 1)});
  }
  for (auto cell = std::ssize(cells_) - split_.size - 1; cell >= 0; --cell) {
    cells_[cell].needed_from =
        std::min(cells_[cell].needed_from, cells_[cell + split_.size].needed_from);
  }
}

void TileRanges::DividePart(int32_t part, Range range) {
  const std::span<Cell> cells = std::span(cells_).subspan(part * members_.size(), members_.size());
  cells[0].made = range;
  for (int32_t index = 0; index < split_.size; ++index) {
    const Member& member = members_[index];
    // So far it holds what the readers ask for.
    Range& made = cells[index].made;
    cells[index].needed_from = made.empty() ? kNowhere : made.begin;
    if (Keeps(index)) {
      int64_t end = made.empty() ? 0 : made.end;
      if (member.is_branch_end) end = InStep(member, range.end);
      if (lead_ > 0) end = std::max(end, std::min(reaches_[index], member.map.extent));
      if (part + 1 == split_.parts && member.IsJoined()) end = member.map.extent;
      made = {done_[index], end};
    }
    if (made.empty()) continue;
    const int64_t grain = member.map.grain;
    made = {made.begin / grain * grain, AlignUp(made.end, grain)};
    done_[index] = made.end;
    ForEachFeeder(member, [&](int32_t feeder, size_t slot) {
      cells[feeder].made = Hull(cells[feeder].made, Read(member, slot, made));
    });
  }
}

int64_t TileRanges::NeededAfter(int32_t part, int32_t member) const {
  return part + 1 < split_.parts ? At(part + 1, member).needed_from : kNowhere;
}

}  // namespace onnx_memopt::rewrite
