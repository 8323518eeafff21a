#include "onnx_memopt/shrink/parts/cut_region.h"

#include <numeric>

#include "onnx_memopt/shrink/maps/maps.h"

namespace onnx_memopt::parts {
namespace {

using Place = Member::Place;
using rewrite::RuleFor;

constexpr int64_t kMostRate = 1 << 24;

bool WorksOnBlocks(const rewrite::Op& op) {
  return op.node != nullptr && op.node->domain == kBlockedDomain;
}

// A map speaks of axes, and a part is cut from bytes. So each operand must be taken to lie in
// blocks of channels just if the kernel takes it so. An element-wise kernel takes all alike.
bool AgreesOnLayout(const Net& net, const rewrite::Op& op, const SliceMap& map) {
  const NetTensor& output = net[op.outputs[0]];
  const auto is_blocked = [&](size_t slot) { return net[op.inputs[slot]].block_channels > 0; };
  if (op.is_view && op.rule == RuleFor(Slicing::kReorder)) return true;
  if (WorksOnBlocks(op)) {
    const bool has_few_channels = op.type == "Conv" && op.Int("group", 1) == 1 &&
                                  net[op.inputs[0]].dims[1] < output.block_channels;
    return is_blocked(0) == (op.type != "ReorderInput" && !has_few_channels) &&
           (!op.Input(3) || is_blocked(3));
  }
  for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
    if (!op.inputs[slot]) continue;
    const NetTensor& input = net[op.inputs[slot]];
    const bool is_alike =
        is_blocked(slot) &&
        (op.rule == RuleFor(Slicing::kConcat) ? op.Int("axis", 0) == 1 : input.dims == output.dims);
    if (output.block_channels == 0 ? is_blocked(slot) && map.inputs[slot].cut
                                   : !is_alike && input.Elements() > 1)
      return false;
  }
  return true;
}

// The operator's own map, if its unchanged kernel computes a part from a shorter input.
std::optional<SliceMap> MapOfPart(const Work& work, OpId id, Cut cut) {
  const Net& net = work.net;
  const rewrite::Op& op = net[id];
  std::optional<SliceMap> map = MapOfSlices(net, op, cut);
  if (!map || map->drops_empty ||
      (op.Int("group", 1) != 1 && cut.axis == rewrite::maps::ChannelAxis(net, op)))
    return std::nullopt;
  // Samples lie one after another in any layout.
  const bool is_by_samples =
      cut.axis == 0 &&
      std::ranges::all_of(map->inputs, [](const auto& slice) { return slice.cut.axis <= 0; });
  const auto suits = [&](TensorId operand, Cut at) {
    const NetTensor& tensor = net[operand];
    if (at.axis == 1 && tensor.block_channels > 0)
      map->grain = std::lcm<int64_t>(map->grain, tensor.block_channels);
    return BitsOf(tensor.type) >= 8 && (tensor.block_channels == 0 || at.outer == 1);
  };
  if (!suits(op.outputs[0], cut) || (!is_by_samples && !AgreesOnLayout(net, op, *map)))
    return std::nullopt;
  for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
    const Cut input_cut = map->inputs[slot].cut;
    if (input_cut && (!suits(op.inputs[slot], input_cut) ||
                      (work[id].needs_whole_weights && net[op.inputs[slot]].IsConstant())))
      return std::nullopt;
  }
  // Other padding is a copy of the positions next to it.
  if (op.rule == RuleFor(Slicing::kPad) && op.String("mode", "constant") != "constant") {
    const int64_t added = net[op.outputs[0]].Extent(cut) - net[op.inputs[0]].Extent(cut);
    map->inputs[0].map.low -= 2 * added;
    map->inputs[0].map.high += 2 * added;
  }
  return map;
}

bool ReducesAxis(const Net& net, const rewrite::Op& op, int32_t axis) {
  if (op.rule == nullptr || !CombinationOf(op.type)) return false;
  const NetTensor& input = net[op.inputs[0]];
  if (input.type != ElementType::kFloat && input.type != ElementType::kDouble) return false;
  if (WorksOnBlocks(op) != (input.block_channels > 0)) return false;
  if (op.rule == RuleFor(Slicing::kGlobalPool)) return axis >= 2;
  const std::optional<Extents> axes = rewrite::maps::Numbers(net, op, "axes", 1);
  if (!axes || axes->empty()) return axes && op.Int("noop_with_empty_axes", 0) == 0;
  return std::ranges::any_of(
      *axes, [&](int64_t one) { return rewrite::maps::Normalized(one, input.rank()) == axis; });
}

// Where the output might be cut, if the input is cut here. The likeliest comes first.
Few<Cut> CutsToTry(const Net& net, const rewrite::Op& op, TensorId input, Cut cut) {
  const NetTensor& output = net[op.outputs[0]];
  if (op.rule == RuleFor(Slicing::kReshape)) {
    const int64_t blocks = net[input].Product(0, cut.axis) * cut.outer;
    int32_t axis = 0;
    while (axis + 1 < output.rank() && output.Product(0, axis + 1) <= blocks) ++axis;
    return {{axis, blocks / output.Product(0, axis)}};
  }
  const int32_t aligned = cut.axis + output.rank() - net[input].rank();
  Few<Cut> cuts;
  if (aligned >= 0) cuts.push_back({aligned, cut.outer});
  for (int32_t axis = 0; axis < output.rank(); ++axis) {
    if (axis != aligned) cuts.push_back({axis, cut.outer});
  }
  return cuts;
}

class RegionFinder {
 public:
  RegionFinder(const Work& work, const OpOrder& order, const TensorUses& uses)
      : work_(work), net_(work.net), order_(order), uses_(uses), members_(order.size()) {}

  std::optional<CutRegion> Find(int32_t seed, Cut cut) && {
    std::optional<SliceMap> map = MapOfPart(work_, order_[seed], cut);
    if (!map) return std::nullopt;
    span_ = {seed, seed + 1};
    Admit(seed, {Place::kInside, cut, {}, std::move(*map)});
    FollowReaders(seed + 1);
    FollowMakers();
    FollowReaders(span_.begin + 1);
    return CutRegion{std::move(members_), seed, span_};
  }

 private:
  // What the readers inside need of an operation's outputs.
  struct Want {
    bool is_whole = false;
    Cut cut;
    Rate rate;
  };

  const Member* MakerOf(TensorId id) const {
    return id && uses_[id].made >= 0 ? &members_[uses_[id].made] : nullptr;
  }

  void Admit(int32_t position, Member member) {
    span_ = {std::min(span_.begin, position), std::max(span_.end, position + 1)};
    for (const TensorId output : net_[order_[position]].outputs) {
      if (output && member.place == Place::kInside)
        last_read_ = std::max(last_read_, uses_[output].last_read);
    }
    members_[position] = std::move(member);
  }

  void FollowReaders(int32_t position) {
    for (; position <= last_read_ && position < std::ssize(order_); ++position) {
      if (members_[position].place != Place::kOutside) continue;
      const rewrite::Op& op = net_[order_[position]];
      std::optional<size_t> cut_slot;
      bool is_late = false;
      for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
        const Member* maker = MakerOf(op.inputs[slot]);
        if (maker == nullptr) continue;
        if (maker->place == Place::kInside) cut_slot = slot;
        is_late |= maker->place == Place::kTotal || maker->place == Place::kAfter;
      }
      if (is_late || (cut_slot && !Join(position, *cut_slot)))
        members_[position].place = Place::kAfter;
    }
  }

  bool Join(int32_t position, size_t slot) {
    const rewrite::Op& op = net_[order_[position]];
    if (op.rule == nullptr || net_[op.outputs[0]].Elements() == 0) return false;
    const Member& source = *MakerOf(op.inputs[slot]);
    if (slot == 0 && ReducesAxis(net_, op, source.cut.axis)) {
      Admit(position,
            {Place::kTotal, source.cut, source.rate, rewrite::maps::Along(op, source.cut)});
      return true;
    }
    for (const Cut cut : CutsToTry(net_, op, op.inputs[slot], source.cut)) {
      std::optional<SliceMap> map =
          cut.outer > 0 ? MapOfPart(work_, order_[position], cut) : std::nullopt;
      if (!map || map->inputs[slot].cut != source.cut) continue;
      const rewrite::AxisMap& axis = map->inputs[slot].map;
      Member member{Place::kInside, cut, source.rate.Times(axis.divisor, axis.step),
                    std::move(*map)};
      if (!AgreesWithMakers(op, member)) return false;
      Admit(position, std::move(member));
      return true;
    }
    return false;
  }

  static Rate RateOfInput(const Member& member, size_t slot) {
    const rewrite::AxisMap& axis = member.map.inputs[slot].map;
    return member.rate.Times(axis.step, axis.divisor);
  }

  bool AgreesWithMakers(const rewrite::Op& op, const Member& member) const {
    for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
      const Member* maker = MakerOf(op.inputs[slot]);
      if (maker != nullptr && maker->place == Place::kInside &&
          (member.map.inputs[slot].cut != maker->cut || RateOfInput(member, slot) != maker->rate))
        return false;
    }
    return std::max(member.rate.numerator, member.rate.denominator) <= kMostRate;
  }

  // An operation joins if all that read it inside need the same part of it.
  void FollowMakers() {
    std::vector<Want> wants(span_.end);
    int32_t first_wanted = span_.begin;
    for (int32_t position = span_.end - 1; position >= first_wanted; --position) {
      Member& member = members_[position];
      if (const Want& want = wants[position];
          member.place == Place::kOutside && (want.is_whole || want.cut)) {
        std::optional<SliceMap> map;
        if (!want.is_whole && std::max(want.rate.numerator, want.rate.denominator) <= kMostRate)
          map = MapOfPart(work_, order_[position], want.cut);
        member.place = Place::kWhole;
        if (map) Admit(position, {Place::kInside, want.cut, want.rate, std::move(*map)});
      }
      if (!member.Joins() && member.place != Place::kWhole) continue;
      const rewrite::Op& op = net_[order_[position]];
      for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
        if (MakerOf(op.inputs[slot]) == nullptr) continue;
        const int32_t made = uses_[op.inputs[slot]].made;
        const Cut cut = member.Joins() ? member.map.inputs[slot].cut : Cut();
        const Rate rate = cut ? RateOfInput(member, slot) : Rate();
        Want& want = wants[made];
        want = {want.is_whole || !cut || (want.cut && (want.cut != cut || want.rate != rate)), cut,
                rate};
        if (cut) first_wanted = std::min(first_wanted, made);
      }
    }
  }

  const Work& work_;
  const Net& net_;
  const OpOrder& order_;
  const TensorUses& uses_;
  std::vector<Member> members_;
  StepRange span_;
  int32_t last_read_ = 0;  // Of anything that is made inside.
};

}  // namespace

Rate Rate::Times(int64_t by, int64_t over) const {
  const int64_t common = std::gcd(numerator * by, denominator * over);
  return {numerator * by / common, denominator * over / common};
}

std::optional<CutRegion> FindCutRegion(const Work& work, const OpOrder& order,
                                       const TensorUses& uses, int32_t seed, Cut cut) {
  return RegionFinder(work, order, uses).Find(seed, cut);
}

std::optional<Combination> CombinationOf(std::string_view op_type) {
  if (op_type == "ReduceSum" || op_type == "ReduceSumSquare" || op_type == "ReduceL1")
    return Combination::kSum;
  if (op_type == "ReduceMean" || op_type == "GlobalAveragePool") return Combination::kMean;
  if (op_type == "ReduceMax" || op_type == "GlobalMaxPool") return Combination::kMax;
  return op_type == "ReduceMin" ? std::optional(Combination::kMin) : std::nullopt;
}

}  // namespace onnx_memopt::parts
