#include "onnx_memopt/plan/ranges/blocks.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "onnx_memopt/base/checked.h"

namespace onnx_memopt::ranges {

Blocks::Blocks(const Variant& variant, const Layout& layout, const LiftedAliases& lifted,
               ExpressionTable& table)
    : steps(layout.liveness->steps()),
      pieces_of_group(layout.aliases.groups),
      piece_of(layout.aliases.values.size(), -1),
      shifts(layout.aliases.values.size()) {
  std::map<std::tuple<int32_t, Formula, Formula>, int32_t> latest;
  for (const ValueId value : layout.aliases.born) {
    const Alias& alias = layout.aliases[value];
    shifts[value] = table.Add(lifted.shifts[value]);
    const Piece piece{alias.group, shifts[value],
                      table.Add(lifted.shifts[value] + variant.SizeOf(value)),
                      (*layout.liveness)[value], alias.offset};
    int32_t& same = latest.try_emplace({piece.group, piece.start, piece.end}, -1).first->second;
    if (same < 0 || pieces[same].life.end < piece.life.begin) {
      same = static_cast<int32_t>(pieces.size());
      pieces_of_group[piece.group].push_back(same);
      pieces.push_back(piece);
    }
    pieces[same].life.end = std::max(pieces[same].life.end, piece.life.end);
    piece_of[value] = same;
  }
}

int64_t Blocks::LivePeak(std::span<const int64_t> values, int64_t alignment) const {
  pack::Problem problem;
  problem.buffers.reserve(pieces.size());
  for (const Piece& piece : pieces) {
    const bool alone = pieces_of_group[piece.group].size() == 1;
    problem.buffers.push_back({.lower = piece.life.begin,
                               .upper = piece.life.end,
                               .size = AlignUp(values[piece.end] - values[piece.start], alignment),
                               .group = alone ? pack::kNoGroup : piece.group,
                               .offset_in_group = values[piece.start]});
  }
  return std::ranges::max(LiveBytes(problem, steps));
}

}  // namespace onnx_memopt::ranges
