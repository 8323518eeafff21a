#include "onnx_memopt/shrink/tiler.h"

#include <boost/container/flat_map.hpp>
#include <tuple>
#include "onnx_memopt/shrink/chunk_loop.h"

namespace onnx_memopt::rewrite {
namespace {

// A tensor that holds some positions of another.
struct Piece {
  TensorId id;
  Range range;
};

class Tiler {
 public:
  Tiler(Net& net, const OpOrder& schedule, const IdVector<TensorId, Use>& uses,
        const Region& region, Split split)
      : net_(net),
        schedule_(schedule),
        uses_(uses),
        region_(region),
        split_(split),
        ranges_(net, region, uses, split),
        outputs_(split.size) {}

  std::optional<OpOrder> Run() && {
    if (split_.parts > ranges_.MostParts()) return std::nullopt;
    ranges_.Divide();
    for (int32_t index = 0; index < split_.size; ++index) {
      outputs_[index].resize(net_[region_.members[index].op].outputs.size());
    }
    for (int32_t index = split_.size - 1; index >= 0; --index) NoteReader(index);
    region_.AppendUnsliced(schedule_, split_.size, Region::kBefore, ops_);
    TakeViews();
    for (part_ = 0; part_ < split_.parts; ++part_) {
      for (int32_t index = split_.size - 1; index >= 0; --index) {
        if (!AddTile(index)) return std::nullopt;
      }
    }
    Join();
    region_.AppendUnsliced(schedule_, split_.size, Region::kAfter, ops_);
    return std::move(ops_);
  }

 private:
  struct Output {
    std::vector<Piece> pieces;  // In order, and without gaps.
    Piece last_fetched;
    int32_t last_reader = -1;
  };

  size_t SlotOf(int32_t maker, TensorId id) const {
    const Few<TensorId>& outputs = net_[region_.members[maker].op].outputs;
    return std::ranges::find(outputs, id) - outputs.begin();
  }

  void NoteReader(int32_t index) {
    for (const TensorId input : net_[region_.members[index].op].inputs) {
      const int32_t maker = input ? ranges_.MakerOf(input) : -1;
      if (maker >= 0) outputs_[maker][SlotOf(maker, input)].last_reader = index;
    }
  }

  // Views cost nothing, and once all are taken each part of their source dies on its own.
  void TakeViews() {
    for (int32_t index = 0; index < split_.size; ++index) {
      const Member& member = region_.members[index];
      for (size_t slot = 0; slot < member.map.inputs.size(); ++slot) {
        const TensorId input = net_[member.op].inputs[slot];
        const Cut cut = member.map.inputs[slot].cut;
        if (!cut || ranges_.MakerOf(input) >= 0 || uses_[input].last_read >= region_.end())
          continue;
        for (int32_t part = 0; part < split_.parts; ++part) {
          const Range made = ranges_.Made(part, index);
          const Range read = made.empty() ? made : ranges_.Read(member, slot, made);
          if (!read.empty() && net_.SliceIsView(input, cut.axis, read.begin)) {
            FetchOutside(input, cut, read);
          }
        }
      }
    }
  }

  TensorId Cropped(Piece piece, Cut cut, Range range) {
    if (range == piece.range) return piece.id;
    if (cut.outer != 1 || net_[piece.id].chained) return {};
    const TensorId part = net_.AddPart(piece.id, cut, range.size());
    const int64_t shift = piece.range.begin;
    ops_.push_back(
        net_.AddSlice(piece.id, cut.axis, {range.begin - shift, range.end - shift}, part));
    return part;
  }

  TensorId FetchOutside(TensorId id, Cut cut, Range range) {
    const auto key = std::tuple(id, cut, range);
    if (const auto found = outside_.find(key); found != outside_.end()) return found->second;
    const TensorId part = net_[id].IsConstant()
                              ? DivideConstant(id, cut, range)
                              : Cropped({id, {0, net_[id].Extent(cut)}}, cut, range);
    return outside_[key] = part;
  }

  TensorId DivideConstant(TensorId id, Cut cut, Range range) {
    // Parts that overlap would store some of it twice.
    if (range.begin < std::exchange(divided_up_to_[id], range.end)) return {};
    if (net_[id].role == Role::kWeight) {
      const TensorId part = net_.AddPart(id, cut, range.size());
      NetTensor& tensor = net_.tensors[part];
      std::tie(tensor.whole, tensor.cut, tensor.range, tensor.maker) =
          std::tuple(id, cut, range, OpId());
      return part;
    }
    const OpId maker = net_[id].maker;
    const std::optional<SliceMap> map = MapOfSlices(net_, net_[maker], cut);
    if (!map || range.begin % map->grain != 0 || range.end % map->grain != 0) return {};
    const Member member{.op = maker, .cut = cut, .map = *map};
    std::optional<Op> op = WithSlicedInputs(member, range);
    const OpId added = op ? Finish(member, std::move(*op), range, range) : OpId();
    if (!added) return {};
    net_.tensors[net_[added].outputs[0]].maker = added;
    return net_[added].outputs[0];
  }

  TensorId FetchInside(int32_t maker, TensorId id, Range range) {
    const Cut cut = region_.members[maker].cut;
    Output& output = outputs_[maker][SlotOf(maker, id)];
    if (output.last_fetched.range == range) return output.last_fetched.id;
    Few<TensorId> parts;
    int64_t covered = 0;
    for (const Piece& piece : output.pieces) {
      const Range shared{std::max(piece.range.begin, range.begin),
                         std::min(piece.range.end, range.end)};
      if (shared.empty()) continue;
      parts.push_back(Cropped(piece, cut, shared));
      covered += parts.back() ? shared.size() : 0;
    }
    if (covered != range.size()) return {};
    output.last_fetched = {parts[0], range};
    if (parts.size() > 1) {
      output.last_fetched.id = net_.AddPart(id, cut, range.size());
      ops_.push_back(net_.AddConcat(parts, cut.axis, output.last_fetched.id));
    }
    return output.last_fetched.id;
  }

  // Once a tensor's last reader has what it needs, only the halo for later parts stays.
  void Trim(int32_t reader) {
    for (size_t slot = 0; slot < region_.members[reader].map.inputs.size(); ++slot) {
      const TensorId input = net_[region_.members[reader].op].inputs[slot];
      const int32_t maker = input ? ranges_.MakerOf(input) : -1;
      if (maker < 0) continue;
      Output& output = outputs_[maker][SlotOf(maker, input)];
      if (output.last_reader != reader) continue;
      output.last_fetched = {};
      if (region_.members[maker].joined[SlotOf(maker, input)] || !ranges_.Keeps(maker)) continue;
      const int64_t from = ranges_.NeededAfter(part_, maker);
      std::erase_if(output.pieces, [&](const Piece& piece) { return piece.range.end <= from; });
      if (output.pieces.empty() || output.pieces[0].range.begin >= from) continue;
      const Range halo{from, output.pieces[0].range.end};
      output.pieces[0] = {Cropped(output.pieces[0], region_.members[maker].cut, halo), halo};
    }
  }

  std::optional<Op> WithSlicedInputs(const Member& member, Range range) {
    Op op = net_[member.op];
    for (size_t slot = 0; slot < op.inputs.size(); ++slot) {
      const InputSlice& slice = member.map.inputs[slot];
      TensorId& input = op.inputs[slot];
      if (slice.first_only && range.begin > 0) op.inputs.resize(slot);
      if (!slice.cut) continue;
      const Range read = ranges_.Read(member, slot, range);
      if (read.empty()) {
        if (!member.map.drops_empty) return std::nullopt;
        input = {};
        continue;
      }
      const int32_t maker = net_[input].IsConstant() ? -1 : ranges_.MakerOf(input);
      input = maker >= 0 ? FetchInside(maker, input, read) : FetchOutside(input, slice.cut, read);
      if (!input) return std::nullopt;
    }
    return op;
  }

  OpId Finish(const Member& member, Op op, Range wanted, Range made) {
    for (TensorId& output : op.outputs) {
      if (output) output = net_.AddPart(output, member.cut, made.size());
    }
    const auto adapt = op.rule->adapt;
    // `adapt` adds no operations, so the reference holds.
    if (adapt != nullptr && !adapt(net_, {op, net_[member.op], member.map, member.cut, wanted})) {
      return {};
    }
    if (op.scratch > 0) op.scratch = net_.scratch_of(op);
    return net_.ops.Add(std::move(op));
  }

  // What a tile's outputs hold, if that is more than is `wanted`.
  Range Overshot(const Member& member, Range wanted) const {
    if (!member.map.overshoots) return wanted;
    const Range read = ranges_.Read(member, 0, wanted);
    const int64_t scale = member.map.inputs[0].map.divisor;
    return {read.begin * scale, read.end * scale};
  }

  // Nothing may crop inside a chain, so its end takes over any surplus, and is cropped after.
  Range WithSurplus(const Member& member, Range wanted) const {
    const TensorId input = net_[member.op].inputs[0];
    const int32_t maker = net_[input].chained ? ranges_.MakerOf(input) : -1;
    if (maker < 0 || !member.cut || member.map.inputs[0].map != AxisMap()) return wanted;
    const std::vector<Piece>& pieces = outputs_[maker][SlotOf(maker, input)].pieces;
    const bool is_for_this = pieces.size() == 1 && ranges_.Made(part_, maker) == wanted;
    return is_for_this ? pieces[0].range : wanted;
  }

  bool AddTile(int32_t index) {
    const Member& member = region_.members[index];
    const Range wanted = ranges_.Made(part_, index);
    if (wanted.empty()) {
      Trim(index);
      return true;
    }
    const Range taken = WithSurplus(member, wanted);
    const Range made = Overshot(member, taken);
    std::optional<Op> op = WithSlicedInputs(member, taken);
    if (!op) return false;
    Trim(index);
    const OpId added = Finish(member, std::move(*op), taken, made);
    if (!added) return false;
    ops_.push_back(added);
    if (!member.cut) {
      AddTerm(net_[added].outputs[0]);
      return true;
    }
    const bool is_chained = net_[net_[added].outputs[0]].chained;
    for (size_t slot = 0; slot < outputs_[index].size(); ++slot) {
      const Piece piece{net_[added].outputs[slot], made};
      if (!piece.id) continue;
      Output& output = outputs_[index][slot];
      if (!ranges_.Keeps(index)) output = {.last_reader = output.last_reader};
      output.pieces.push_back(is_chained ? piece
                                         : Piece{Cropped(piece, member.cut, wanted), wanted});
      if (!output.pieces.back().id) return false;
    }
    return true;
  }

  void AddTerm(TensorId term) {
    const TensorId whole = net_[region_.members[0].op].outputs[0];
    const TensorId before = std::exchange(total_, term);
    if (!before) return;
    total_ = part_ + 1 == split_.parts ? whole : net_.AddCopy(whole);
    ops_.push_back(net_.AddSum(before, term, total_));
  }

  void Join() {
    for (int32_t index = split_.size - 1; index >= (region_.IsSum() ? 1 : 0); --index) {
      const Member& member = region_.members[index];
      for (size_t slot = 0; slot < member.joined.size(); ++slot) {
        if (!member.joined[slot]) continue;
        Few<TensorId> parts;
        for (const Piece& piece : outputs_[index][slot].pieces) parts.push_back(piece.id);
        ops_.push_back(net_.AddConcat(parts, member.cut.axis, net_[member.op].outputs[slot]));
      }
    }
  }

  Net& net_;
  const OpOrder& schedule_;
  const IdVector<TensorId, Use>& uses_;
  const Region& region_;
  Split split_;
  TileRanges ranges_;
  int32_t part_ = 0;
  OpOrder ops_;
  std::vector<std::vector<Output>> outputs_;  // Of each member.
  boost::container::flat_map<std::tuple<TensorId, Cut, Range>, TensorId> outside_;
  boost::container::flat_map<TensorId, int64_t> divided_up_to_;
  TensorId total_;
};

}  // namespace

std::optional<OpOrder> SplitRegion(Net& net, const OpOrder& schedule,
                                   const IdVector<TensorId, Use>& uses, const Region& region,
                                   Split split) {
  if (split.looped) return LoopOverRegion(net, schedule, uses, region, split);
  return Tiler(net, schedule, uses, region, split).Run();
}

}  // namespace onnx_memopt::rewrite
