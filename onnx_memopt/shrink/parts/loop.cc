#include "onnx_memopt/shrink/parts/loop.h"

#include <cmath>
#include <map>
#include <numeric>
#include <ranges>

#include "onnx_memopt/shrink/parts/cost.h"

namespace onnx_memopt::parts {
namespace {

using Kind = Detail::Kind;
using rewrite::RuleFor;

constexpr int64_t kViewAlignment = 64;
constexpr int64_t kLeastAlignedWeightBytes = 256 << 10;
constexpr int64_t kMostUnit = int64_t{1} << 32;
// A part that is cut again is this many halos long, if there is room.
constexpr int64_t kHalosInStrip = 8;

// How far beyond the positions that a part owns a tensor must be right.
struct Margin {
  int64_t before = INT32_MIN;
  int64_t after = INT32_MIN;

  void Cover(const Margin& other) {
    before = std::max(before, other.before);
    after = std::max(after, other.after);
  }
};

Margin MarginOfInput(const Margin& output, const rewrite::AxisMap& map) {
  const Range needed = map({-output.before, output.after});
  return {-needed.begin, needed.end};
}

// A spoilt position may hold any number, and these kernels fail on some.
bool FailsOnSomeValues(const Net& net, const rewrite::Op& op, size_t slot) {
  const ElementType type = net[op.inputs[slot]].type;
  return slot == 1 && (op.type == "Gather" || op.type == "Div" || op.type == "Mod") &&
         type != ElementType::kFloat && type != ElementType::kDouble;
}

// These take the shape of their output as an operand.
bool NamesSizes(const rewrite::Op& op) {
  return std::ranges::any_of(std::array{Slicing::kSlice, Slicing::kTile, Slicing::kExpand,
                                        Slicing::kFill, Slicing::kResize},
                             [&](Slicing kind) { return op.rule == RuleFor(kind); });
}

}  // namespace

LoopDraft::LoopDraft(const Work& work, const OpOrder& order, const TensorUses& uses,
                     const CutRegion& region, StepRange steps, bool only_totals)
    : work_(work),
      order_(order),
      uses_(uses),
      region_(region),
      steps_(steps),
      only_totals_(only_totals) {
  ChooseOps();
  FindOutputs();
  FindHalos();
  if (IsValid()) Measure();
}

void LoopDraft::ChooseOps() {
  std::vector<char> is_needed(steps_.end - steps_.begin);
  for (int32_t position = steps_.end - 1; position >= steps_.begin; --position) {
    const Member& member = region_.members[position];
    const bool is_wanted = only_totals_ ? member.place == Member::Place::kTotal : member.Joins();
    if (!is_wanted && is_needed[position - steps_.begin] == 0) continue;
    (member.Joins() ? inside_ : before_).push_back(position);
    for (const TensorId input : OpAt(position).inputs) {
      if (input && uses_[input].made >= steps_.begin)
        is_needed[uses_[input].made - steps_.begin] = 1;
    }
  }
  std::ranges::reverse(inside_);
  std::ranges::reverse(before_);
}

void LoopDraft::FindOutputs() {
  std::vector<TensorId> read;
  for (const int32_t position : inside_)
    read.insert(read.end(), OpAt(position).inputs.begin(), OpAt(position).inputs.end());
  std::ranges::sort(read);
  for (const int32_t position : inside_) {
    const bool is_total = region_.members[position].place == Member::Place::kTotal;
    for (const TensorId output : OpAt(position).outputs) {
      if (!output || (only_totals_ && !is_total)) continue;
      if (is_total || uses_[output].reads > std::ssize(std::ranges::equal_range(read, output))) {
        outputs_.push_back(output);
        added_bytes_ += work_.net[output].bytes;
      }
    }
  }
  for (const int32_t position : before_) {
    for (const TensorId output : OpAt(position).outputs) {
      if (output && work_.net[output].role != Role::kWeight &&
          (std::ranges::binary_search(read, output) || uses_[output].last_read >= steps_.end))
        added_bytes_ += work_.net[output].bytes;
    }
  }
}

int64_t LoopDraft::UnitOf(int32_t position) const {
  const Rate& rate = region_.members[position].rate;
  return units_per_rate_ / rate.denominator * rate.numerator;
}

LoopDraft::Taken LoopDraft::TakenBy(int32_t position, size_t slot) const {
  const rewrite::InputSlice& slice = region_.members[position].map.inputs[slot];
  return {OpAt(position).inputs[slot], slice.cut,
          UnitOf(position) * slice.map.step / slice.map.divisor};
}

bool LoopDraft::IsView(const Taken& taken) const {
  const Strides strides = StridesOf(work_.net[taken.whole], taken.cut);
  return strides.rows == 1 && taken.unit * strides.piece_bytes % kViewAlignment == 0 &&
         !work_.windows.contains(taken.whole);
}

bool LoopDraft::HasReader(TensorId id, Member::Place place) const {
  return std::ranges::any_of(inside_, [&](int32_t position) {
    return region_.members[position].place == place &&
           std::ranges::count(OpAt(position).inputs, id) > 0;
  });
}

bool LoopDraft::LeavesForLater(int32_t position) const {
  const bool is_done = Contains(position) &&
                       (!only_totals_ || region_.members[position].place == Member::Place::kTotal);
  return position >= steps_.begin && !is_done && !std::ranges::binary_search(before_, position);
}

// A slice that is no view is copied, and that brings the whole weight into the process.
void LoopDraft::AlignSlicesOfWeights() {
  for (const int32_t position : inside_) {
    for (size_t slot = 0; slot < OpAt(position).inputs.size(); ++slot) {
      const Taken taken = TakenBy(position, slot);
      if (!taken.cut) continue;
      const NetTensor& whole = work_.net[taken.whole];
      if (whole.role != Role::kWeight || whole.bytes < kLeastAlignedWeightBytes) continue;
      const Strides strides = StridesOf(whole, taken.cut);
      const int64_t factor =
          kViewAlignment / std::gcd(kViewAlignment, taken.unit * strides.piece_bytes);
      if (strides.rows == 1 && taken.unit * factor < strides.extent) units_per_rate_ *= factor;
    }
  }
}

void LoopDraft::FindHalos() {
  for (const int32_t position : inside_) {
    const Member& member = region_.members[position];
    int64_t grain = member.map.grain;
    for (const rewrite::InputSlice& slice : member.map.inputs)
      grain = std::lcm(grain, slice.map.divisor);
    units_per_rate_ = std::lcm(units_per_rate_, member.rate.Times(1, grain).denominator);
    units_per_rate_ = std::lcm(units_per_rate_, member.rate.denominator);
    if (units_per_rate_ > kMostUnit) {
      most_removed_ = 0;
      return;
    }
  }
  AlignSlicesOfWeights();
  bool has_halo = false;
  bool may_fail = false;
  bool needs_whole_window = false;
  const auto require = [&](const Margin& margin, int64_t unit, int64_t extent) {
    halo_ = std::max(halo_, (margin.before + unit - 1) / unit);
    reach_ = std::min(reach_, (extent - margin.after) / unit);
    most_removed_ = std::min(most_removed_, (extent - 1) / unit);
    length_ = std::max(length_, static_cast<double>(extent) / static_cast<double>(unit));
    has_halo |= margin.before > 0 || margin.after > 0;
  };
  std::vector<Margin> margins(steps_.end - steps_.begin);
  for (const TensorId output : outputs_) margins[uses_[output].made - steps_.begin] = {0, 0};
  for (const int32_t position : std::views::reverse(inside_)) {
    const Member& member = region_.members[position];
    const rewrite::Op& op = OpAt(position);
    Margin& margin = margins[position - steps_.begin];
    if (margin.before == INT32_MIN) margin = {0, 0};
    if (member.place == Member::Place::kInside)
      require(margin, UnitOf(position), member.map.extent);
    needs_whole_window |=
        member.place == Member::Place::kTotal && work_.windows.contains(op.outputs[0]);
    for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
      const Taken input = TakenBy(position, slot);
      needs_whole_window |= !input.cut && work_.windows.contains(input.whole);
      if (!input.cut) continue;
      const Margin needed = MarginOfInput(margin, member.map.inputs[slot].map);
      require(needed, input.unit, work_.net[input.whole].Extent(input.cut));
      if (!IsMadeInside(input.whole)) continue;
      margins[uses_[input.whole].made - steps_.begin].Cover(needed);
      may_fail |= FailsOnSomeValues(work_.net, op, slot);
    }
  }
  most_removed_ = inside_.empty() || needs_whole_window || (has_halo && may_fail)
                      ? 0
                      : std::min(most_removed_, reach_ - halo_ - 1);
}

void LoopDraft::Measure() {
  const Net& net = work_.net;
  OpOrder ops;
  std::vector<int64_t> cut_weights;
  std::vector<Taken> copied;
  int64_t largest_copy = 0;
  for (const int32_t position : inside_) {
    const OpId id = ops.emplace_back(order_[position]);
    int64_t whole_weights = work_.WeightBytes(id);
    int64_t& cut_weight = cut_weights.emplace_back();
    for (size_t slot = 0; slot < net[id].inputs.size(); ++slot) {
      const Taken taken = TakenBy(position, slot);
      if (!taken.cut || IsMadeInside(taken.whole)) continue;
      const NetTensor& whole = net[taken.whole];
      if (IsView(taken)) {
        if (whole.role != Role::kWeight || net[id].is_view) continue;
        cut_weight += whole.bytes;
        whole_weights -= whole.bytes;
      } else if (std::ranges::count(copied, taken) == 0) {
        copied.push_back(taken);
        largest_copy = std::max(largest_copy, BytesOf(whole.type, whole.Elements()));
        copy_seconds_ += CopySeconds(whole, taken.cut);
      }
    }
    fixed_bytes_ = std::max(fixed_bytes_, whole_weights);
    fixed_seconds_ += FixedSeconds(work_, id, whole_weights);
    work_seconds_ += WorkSeconds(work_, id);
  }
  int64_t largest_output = 0;
  for (const TensorId output : outputs_) {
    const Member& member = region_.members[uses_[output].made];
    const TensorId cut =
        member.place == Member::Place::kTotal ? OpAt(uses_[output].made).inputs[0] : output;
    largest_output = std::max(largest_output, net[cut].bytes);
    copy_seconds_ += CopySeconds(net[cut], member.cut);
  }
  edge_bytes_ = largest_copy + largest_output;
  const Profile profile = ProfileInLoop(work_, ops, cut_weights);
  scaling_bytes_ = std::max({profile.peak(), profile.during[0] + largest_copy, int64_t{1}});
}

double LoopDraft::Share(const Parts& parts) const {
  return 1 - static_cast<double>(parts.removed) / length_;
}

// As many parts as removing this much needs, each as short as it can then be.
Parts LoopDraft::Balanced(int64_t removed) const {
  Parts parts{std::clamp<int64_t>(removed, 1, most_removed_), halo_, reach_};
  const int64_t count = parts.count();
  parts.removed = std::min(most_removed_, (reach_ - halo_) - (reach_ - halo_ + count - 1) / count);
  return parts;
}

Parts LoopDraft::PartsWithin(int64_t bytes) const {
  const double share =
      static_cast<double>(bytes - fixed_bytes_) / static_cast<double>(scaling_bytes_);
  return Balanced(static_cast<int64_t>(std::ceil(length_ * (1 - std::clamp(share, 0.0, 1.0)))));
}

Parts LoopDraft::PartsForNesting(int64_t bytes) const {
  const double overlap = length_ - static_cast<double>(reach_ - halo_);
  const double room = length_ * static_cast<double>(bytes - fixed_bytes_) / 2 /
                      static_cast<double>(std::max<int64_t>(edge_bytes_, 1));
  const double length = std::clamp(std::min(overlap * kHalosInStrip, room), 0.0, length_);
  return Balanced(static_cast<int64_t>(std::ceil(length_ - length)));
}

Parts LoopDraft::PartsForTiles(int64_t bytes, double aspect) const {
  const double area =
      static_cast<double>(bytes - fixed_bytes_) / static_cast<double>(scaling_bytes_);
  const double share = std::min(aspect * std::sqrt(std::max(area, 0.0)), 1.0);
  return Balanced(static_cast<int64_t>(std::ceil(length_ * (1 - share))));
}

int64_t LoopDraft::BodyBytes(const Parts& parts) const {
  return fixed_bytes_ + static_cast<int64_t>(Share(parts) * static_cast<double>(scaling_bytes_));
}

double LoopDraft::ExtraSeconds(const Parts& parts) const {
  const auto count = static_cast<double>(parts.count());
  return count * (Share(parts) * (work_seconds_ + copy_seconds_) + fixed_seconds_) -
         (only_totals_ ? 0 : work_seconds_ + fixed_seconds_);
}

std::pair<OpOrder, int32_t> LoopDraft::Surroundings(Work& work) const {
  rewrite::Op loop{.type = "Loop", .outputs = {outputs_.begin(), outputs_.end()}};
  for (const int32_t position : inside_) {
    for (const TensorId input : OpAt(position).inputs) {
      if (input && !IsMadeInside(input) && std::ranges::count(loop.inputs, input) == 0)
        loop.inputs.push_back(input);
    }
  }
  OpOrder order(order_.begin(), order_.begin() + steps_.begin);
  for (const int32_t position : before_) order.push_back(order_[position]);
  const OpId id = order.emplace_back(work.Add(std::move(loop), {.kind = Kind::kLoop}));
  for (int32_t position = steps_.begin; position < std::ssize(order_); ++position) {
    if (LeavesForLater(position)) order.push_back(order_[position]);
  }
  if (only_totals_) order = WithoutDeadOps(work, order);
  const auto position = static_cast<int32_t>(std::ranges::find(order, id) - order.begin());
  return {std::move(order), position};
}

std::optional<OpOrder> LoopDraft::Body(Work& work, const Parts& parts, bool with_windows) const {
  Net& net = work.net;
  OpOrder body;
  std::map<TensorId, TensorId> made;
  std::vector<std::pair<Taken, TensorId>> takes;
  const auto part_of = [&](TensorId whole, Cut cut, int64_t unit, bool is_view) {
    const TensorId id = net.AddPart(whole, cut, net[whole].Extent(cut) - parts.removed * unit);
    NetTensor& part = net.tensors[id];
    // A weight that is copied is a weight no more.
    if (!is_view || part.role != Role::kWeight) part.role = Role::kActivation;
    if (part.role != Role::kWeight || part.bytes > 0) part.bytes = work.footprint_of(part);
    return id;
  };
  const auto edge = [&](Kind kind, const Taken& at, TensorId part, OpId reducer = {}) {
    const bool is_view = kind == Kind::kTake && IsView(at);
    rewrite::Op op{.type = "", .is_view = is_view, .pinned = kind != Kind::kTake};
    const bool is_window = with_windows && !is_view && kind != Kind::kTotal &&
                           net[at.whole].role == Role::kActivation &&
                           !work.windows.contains(at.whole) &&
                           !HasReader(at.whole, Member::Place::kTotal) &&
                           (kind == Kind::kTake || !HasReader(at.whole, Member::Place::kInside));
    if (is_window) {
      work.windows.insert(part);
      net.tensors[part].bytes = 0;
    }
    (kind == Kind::kTake ? op.outputs : op.inputs).push_back(part);
    if (kind == Kind::kTotal)
      op.scratch = net[part].bytes + net[reducer].scratch + 2 * net[at.whole].bytes;
    const double seconds =
        is_view || is_window ? 0 : CopySeconds(net[part], at.cut) * (reducer ? 2 : 1);
    body.push_back(work.Add(std::move(op), {.kind = kind,
                                            .whole = at.whole,
                                            .cut = at.cut,
                                            .unit = at.unit,
                                            .reducer = reducer,
                                            .seconds = seconds}));
  };
  for (const int32_t position : inside_) {
    const Member& member = region_.members[position];
    const rewrite::Op whole = OpAt(position);
    rewrite::Op op = whole;
    for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
      const Taken taken = TakenBy(position, slot);
      if (!taken.cut) continue;
      if (IsMadeInside(taken.whole)) {
        op.inputs[slot] = made.at(taken.whole);
        continue;
      }
      auto known = std::ranges::find(takes, taken, &std::pair<Taken, TensorId>::first);
      if (known == takes.end()) {
        takes.emplace_back(taken, part_of(taken.whole, taken.cut, taken.unit, IsView(taken)));
        known = takes.end() - 1;
        edge(Kind::kTake, taken, known->second);
      }
      op.inputs[slot] = known->second;
    }
    const int64_t unit = UnitOf(position);
    if (member.place == Member::Place::kTotal) {
      edge(Kind::kTotal, {whole.outputs[0], member.cut, unit}, op.inputs[0], order_[position]);
      continue;
    }
    for (TensorId& output : op.outputs) {
      if (output) output = made[output] = part_of(output, member.cut, unit, op.is_view);
    }
    const rewrite::Tile tile{op,
                             whole,
                             member.map,
                             member.cut,
                             {0, net[op.outputs[0]].Extent(member.cut)},
                             member.map.inputs[0].map.low};
    if (NamesSizes(op) && !op.rule->adapt(net, tile)) return std::nullopt;
    body.push_back(work.Add(std::move(op), work[order_[position]]));
    for (const TensorId output : whole.outputs) {
      if (std::ranges::count(outputs_, output) > 0)
        edge(Kind::kPut, {output, member.cut, unit}, made.at(output));
    }
  }
  return body;
}

}  // namespace onnx_memopt::parts
