#include "onnx_memopt/shrink/chunk_loop.h"

#include <map>
#include <numeric>

#include "onnx_memopt/base/checked.h"

namespace onnx_memopt::rewrite {
namespace {

// The first in which Min and Max take integers.
constexpr int64_t kFirstOpsetForLoops = 12;
constexpr int64_t kMaxUnit = 1 << 20;
constexpr int64_t kIndexBytes = 8;
// The nodes that move the window, which are small and quick.
constexpr double kTimePerIteration = 4 * kTimePerNode;
// Gather copies a window along the last axis one element at a time.
constexpr double kTimePerGatheredElement = 200;
constexpr double kTimePerMovedByte = 12;

class Looper {
 public:
  Looper(Net& net, const IdVector<TensorId, Use>& uses, const Region& region, Split split)
      : net_(net),
        uses_(uses),
        region_(region),
        members_(std::span(region.members).first(split.size)),
        parts_(split.parts),
        whole_(net[members_[0].op].outputs[0]) {}

  OpId Run() && {
    if (!FindWindows() || !FindUnits()) return {};
    const int64_t units = (members_[0].map.extent + loop_.result_unit - 1) / loop_.result_unit;
    loop_.chunk = (units + parts_ - 1) / parts_;
    if (!FindHalos() || WindowLength() >= InputLength()) return {};
    return AddLoop((units + loop_.chunk - 1) / loop_.chunk);
  }

 private:
  static constexpr int32_t kOutside = -1;

  int32_t MakerOf(TensorId id) const { return region_.MemberAt(uses_[id].made, members_.size()); }

  // Calls `visit(maker, map)` for each operand of the member that is cut.
  template <typename Visit>
  void ForEachCutOperand(const Member& member, Visit visit) const {
    for (size_t slot = 0; slot < member.map.inputs.size(); ++slot) {
      const InputSlice& slice = member.map.inputs[slot];
      if (slice.cut) visit(MakerOf(net_[member.op].inputs[slot]), slice.map);
    }
  }

  int64_t InputLength() const { return net_[loop_.windows[0].whole].dims[loop_.windows[0].axis]; }
  int64_t WindowLength() const {
    return (loop_.halo_before + loop_.chunk + loop_.halo_after) * loop_.input_unit;
  }

  // Only the last member's first output may leave the loop.
  bool FindWindows() {
    for (const Member& member : members_) {
      const Op& op = net_[member.op];
      const bool is_last = &member == members_.data();
      if (!RunsOnAnyWindow(op, member.map, member.cut) ||
          std::ranges::count(member.joined, true) != (is_last ? 1 : 0) ||
          member.joined[0] != is_last) {
        return false;
      }
      for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
        const Cut cut = member.map.inputs[slot].cut;
        if (cut && MakerOf(op.inputs[slot]) == kOutside && !AddWindow(op.inputs[slot], cut.axis))
          return false;
      }
    }
    return !loop_.windows.empty();
  }

  bool AddWindow(TensorId id, int32_t axis) {
    if (net_[id].role != Role::kActivation || net_[id].fused) return false;
    for (const ChunkLoop::Window& other : loop_.windows) {
      if (other.whole == id) return other.axis == axis;
      if (net_.Symbolic(other.whole, other.axis) != net_.Symbolic(id, axis)) return false;
    }
    loop_.windows.push_back({.whole = id, .axis = axis});
    return true;
  }

  // Starts from a unit of 1, and lengthens it whenever a stride does not divide it.
  bool FindUnits() {
    units_.assign(members_.size(), 0);
    for (auto index = std::ssize(members_) - 1; index >= 0; --index) {
      bool agree = true;
      ForEachCutOperand(members_[index], [&](int32_t maker, const AxisMap& map) {
        const int64_t factor = map.step / std::gcd(UnitOf(maker) * map.divisor, map.step);
        loop_.input_unit *= factor;
        for (int64_t& unit : units_) unit *= factor;
        const int64_t unit = UnitOf(maker) * map.divisor / map.step;
        agree = agree && (units_[index] == 0 || units_[index] == unit);
        units_[index] = unit;
      });
      if (!agree || units_[index] == 0 || std::max(loop_.input_unit, units_[index]) > kMaxUnit)
        return false;
    }
    loop_.result_unit = units_[0];
    return true;
  }

  int64_t UnitOf(int32_t maker) const {
    return maker == kOutside ? loop_.input_unit : units_[maker];
  }

  // The maker of the member's first cut operand, and how its length follows from that operand's.
  std::pair<int32_t, LengthRule> LengthRuleOf(const Member& member) const {
    std::optional<std::pair<int32_t, LengthRule>> first;
    ForEachCutOperand(member, [&](int32_t maker, const AxisMap& map) {
      if (!first) first = {maker, {map.divisor, member.map.length_bias.value_or(0), map.step}};
    });
    return first.value();
  }

  void FindLengths() {
    lengths_.resize(members_.size());
    for (auto index = std::ssize(members_) - 1; index >= 0; --index) {
      const auto [maker, rule] = LengthRuleOf(members_[index]);
      lengths_[index] = (LengthOf(maker) * rule.multiplier + rule.bias) / rule.divisor;
    }
  }

  int64_t LengthOf(int32_t maker) const {
    return maker == kOutside ? WindowLength() : lengths_[maker];
  }

  // Widens the halos until a chunk needs no position that a window's tensors lack.
  bool FindHalos() {
    FindLengths();
    std::vector<std::optional<Range>> needed(members_.size());
    int64_t before = 0;
    int64_t after = 0;
    const auto need = [&](int32_t maker, Range range) {
      const int64_t unit = UnitOf(maker);
      before = std::max(before, (unit - 1 - range.begin) / unit);
      after = std::max(after, (unit - 1 + range.end - LengthOf(maker)) / unit);
      if (maker == kOutside) return;
      const Range old = needed[maker].value_or(range);
      needed[maker] = {std::min(old.begin, range.begin), std::max(old.end, range.end)};
    };
    need(0, {0, loop_.chunk * loop_.result_unit});
    if (std::ranges::min(lengths_) < 1) return false;
    for (size_t index = 0; index < members_.size(); ++index) {
      if (!needed[index]) return false;
      const Range made = *needed[index];
      ForEachCutOperand(members_[index],
                        [&](int32_t maker, const AxisMap& map) { need(maker, map(made)); });
    }
    loop_.halo_before = before;
    loop_.halo_after = after;
    FindLengths();
    return true;
  }

  // Fills the body, and gives `op` all that it reads from outside.
  void CopyMembers(Op& op) {
    std::map<TensorId, TensorId> parts;
    for (ChunkLoop::Window& window : loop_.windows)
      parts[window.whole] = window.part = net_.AddPart(window.whole, {window.axis}, WindowLength());
    for (auto index = std::ssize(members_) - 1; index >= 0; --index) {
      const Member& member = members_[index];
      Op copy = net_[member.op];
      for (size_t slot = 0; slot < copy.inputs.size(); ++slot) {
        TensorId& input = copy.inputs[slot];
        if (input && MakerOf(input) == kOutside) op.inputs.push_back(input);
        if (member.map.inputs[slot].cut) input = parts.at(input);
      }
      for (TensorId& output : copy.outputs) {
        if (!output) continue;
        const TensorId part = net_.AddPart(output, member.cut, lengths_[index]);
        output = parts[output] = part;
      }
      if (copy.scratch > 0) copy.scratch = net_.scratch_of(copy);
      loop_.body.push_back(net_.ops.Add(std::move(copy)));
    }
    loop_.result = parts.at(whole_);
    loop_.axis = members_[0].cut.axis;
    for (int32_t index = 0; index != kOutside;) {
      const auto [maker, rule] = LengthRuleOf(members_[index]);
      loop_.lengths.insert(loop_.lengths.begin(), rule);
      index = maker;
    }
  }

  // Without the whole tensors that the body reads, which count outside the loop.
  int64_t PeakOfBody(const Op& loop) {
    OpOrder alone;
    for (const OpId id : loop_.body) {
      Op op = net_[id];
      for (TensorId& input : op.inputs) {
        if (std::ranges::count(loop.inputs, input) > 0) input = {};
      }
      op.is_view = op.is_view && op.inputs[0];
      alone.push_back(net_.ops.Add(std::move(op)));
    }
    return Estimator(net_).Estimate(alone).Peak();
  }

  double TimeToGather(TensorId id, int32_t axis) const {
    const NetTensor& tensor = net_[id];
    return kTimePerGatheredElement * static_cast<double>(tensor.Product(0, axis + 1)) +
           kTimePerMovedByte * static_cast<double>(tensor.bytes);
  }

  OpId AddLoop(int64_t iterations) {
    Op op{.type = "Loop", .outputs = {whole_}, .pinned = true};
    CopyMembers(op);
    const NetTensor& whole = net_[whole_];
    // The chunks are stacked, put in order by a Transpose, and cut to length by a Gather.
    const int64_t joining = whole.bytes + kIndexBytes * whole.dims[loop_.axis];
    const int64_t inside = PeakOfBody(op);
    op.scratch = net_.for_stock_runtime ? inside + joining : std::max(inside, joining);
    Cost each = CostOf(net_, loop_.body);
    each.time += kTimePerIteration + 3 * TimeToGather(loop_.result, loop_.axis);
    for (const ChunkLoop::Window& window : loop_.windows)
      each.time += TimeToGather(window.part, window.axis);
    const auto times = static_cast<double>(iterations);
    op.inner =
        std::make_shared<Inner>(Cost{each.arithmetic * times, each.time * times}, std::move(loop_));
    return net_.ops.Add(std::move(op));
  }

  Net& net_;
  const IdVector<TensorId, Use>& uses_;
  const Region& region_;
  std::span<const Member> members_;
  int64_t parts_;
  TensorId whole_;
  ChunkLoop loop_;
  // For each member's outputs: their positions in a unit, and in a window.
  std::vector<int64_t> units_;
  std::vector<int64_t> lengths_;
};

}  // namespace

bool RunsOnAnyWindow(const Op& op, const SliceMap& map, Cut cut) {
  const auto is_one_to_one = [](const InputSlice& slice) {
    return !slice.cut || (slice.cut.outer == 1 && slice.map == AxisMap());
  };
  return cut && cut.outer == 1 && map.grain == 1 &&
         (map.length_bias ||
          (op.rule->adapt == nullptr && std::ranges::all_of(map.inputs, is_one_to_one)));
}

std::optional<OpOrder> LoopOverRegion(Net& net, const OpOrder& schedule,
                                      const IdVector<TensorId, Use>& uses, const Region& region,
                                      Split split) {
  // Gather refuses to take a window of an empty tensor.
  if (net.opset < kFirstOpsetForLoops || net.open_dims.may_be_zero()) return std::nullopt;
  const OpId loop = Looper(net, uses, region, split).Run();
  if (!loop) return std::nullopt;
  OpOrder ops;
  region.AppendUnsliced(schedule, split.size, Region::kBefore, ops);
  ops.push_back(loop);
  region.AppendUnsliced(schedule, split.size, Region::kAfter, ops);
  return ops;
}

}  // namespace onnx_memopt::rewrite
