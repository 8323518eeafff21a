#include "onnx_memopt/planner/pack/instance.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/lists.h"

namespace onnx_memopt::pack {
namespace {

bool TakesRoom(const Buffer& buffer) { return buffer.size > 0 && buffer.lower < buffer.upper; }

int64_t OffsetInItem(const Buffer& buffer) {
  return buffer.group == kNoGroup ? 0 : buffer.offset_in_group;
}

// Renumbers times, keeping their order, to below the count that it returns.
size_t RankTimes(std::span<const Buffer> buffers, std::vector<Span>& spans) {
  int64_t earliest = std::numeric_limits<int64_t>::max();
  int64_t latest = std::numeric_limits<int64_t>::min();
  for (const Buffer& buffer : buffers) {
    earliest = std::min(earliest, buffer.lower);
    latest = std::max(latest, buffer.upper);
  }
  const uint64_t range = static_cast<uint64_t>(latest) - static_cast<uint64_t>(earliest);
  if (range <= 16 * buffers.size()) {
    for (size_t i = 0; i < buffers.size(); ++i) {
      spans[i] = {static_cast<int32_t>(buffers[i].lower - earliest),
                  static_cast<int32_t>(buffers[i].upper - earliest)};
    }
    return range + 1;
  }
  std::vector<std::pair<int64_t, int32_t*>> times;
  times.reserve(2 * buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    times.emplace_back(buffers[i].lower, &spans[i].first);
    times.emplace_back(buffers[i].upper, &spans[i].end);
  }
  std::ranges::stable_sort(times, {}, [](const auto& time) { return time.first; });
  int32_t rank = 0;
  for (size_t i = 0; i < times.size(); ++i) {
    if (i > 0 && times[i].first != times[i - 1].first) ++rank;
    *times[i].second = rank;
  }
  return rank + 1;
}

constexpr int32_t kStarts = 1;
constexpr int32_t kEnds = 2;

// Replaces what happens at each time by its section, and returns how many sections there are.
int32_t NumberSections(std::span<int32_t> at_time) {
  int32_t sections = 0;
  bool growing = false;
  for (int32_t& entry : at_time) {
    if ((entry & kEnds) != 0 && std::exchange(growing, false)) ++sections;
    if ((entry & kStarts) != 0) growing = true;
    entry = sections;
  }
  return sections;
}

// Fills in the sections of each buffer that takes room, and returns how many sections there are.
int32_t CutIntoSections(std::span<const Buffer> buffers, std::vector<Span>& spans) {
  std::vector<int32_t> at_time(RankTimes(buffers, spans));
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (!TakesRoom(buffers[i])) continue;
    at_time[spans[i].first] |= kStarts;
    at_time[spans[i].end] |= kEnds;
  }
  const int32_t sections = NumberSections(at_time);
  for (Span& span : spans) span = {at_time[span.first], at_time[span.end]};
  return sections;
}

void CheckBuffer(const Buffer& buffer, size_t index) {
  if (buffer.upper < buffer.lower) Fail("buffer {} ends before it starts", index);
  if (buffer.size < 0) Fail("buffer {} has a negative size", index);
  if (buffer.alignment < 1) Fail("buffer {} has an alignment below 1", index);
  if (buffer.group < kNoGroup) Fail("buffer {} has a negative group", index);
  const int64_t offset = OffsetInItem(buffer);
  if (offset < 0 || (offset > 0 && offset % buffer.alignment != 0)) {
    Fail("buffer {} has a negative or misaligned offset in its group", index);
  }
  if (buffer.fixed_offset && *buffer.fixed_offset < offset) {
    Fail("buffer {} is fixed below the start of the arena", index);
  }
}

void Join(const Buffer& buffer, size_t index, Item& item) {
  const int64_t offset = OffsetInItem(buffer);
  item.height = std::max(item.height, CheckedAdd(offset, buffer.size));
  if (item.alignment != buffer.alignment) {
    item.alignment =
        CheckedMul(item.alignment / std::gcd(item.alignment, buffer.alignment), buffer.alignment);
  }
  if (buffer.fixed_offset) {
    const int64_t base = *buffer.fixed_offset - offset;
    if (item.fixed() && item.fixed_base != base) {
      Fail("buffer {} has a fixed offset that conflicts with another in its group", index);
    }
    item.fixed_base = base;
  }
  if (item.fixed() && item.fixed_base % item.alignment != 0) {
    Fail("buffer {} is fixed at a misaligned offset", index);
  }
  const int64_t top = CheckedAdd(std::max<int64_t>(item.fixed_base, 0), item.height);
  if (top > kMaxHeight || item.alignment > kMaxHeight) throw Overflow();
}

// Appends disjoint pieces that cover just what `members` cover: each band of addresses between
// two members' edges gets one piece for each stretch of time in which it is used.
void AppendUnion(std::span<Piece> members, std::vector<Piece>& pieces) {
  std::vector<int64_t> edges;
  edges.reserve(2 * members.size());
  for (const Piece& member : members) {
    edges.push_back(member.offset);
    edges.push_back(member.offset + member.size);
  }
  SortAndDropRepeats(edges);
  std::ranges::sort(members, {}, &Piece::first);

  const size_t own_start = pieces.size();
  std::vector<Span> open(edges.size() - 1, {-1, -1});
  const auto close = [&](size_t band) {
    const auto [first, end] = open[band];
    if (first == end) return;
    const int64_t size = edges[band + 1] - edges[band];
    Piece* last = pieces.size() > own_start ? &pieces.back() : nullptr;
    if (last && last->first == first && last->end == end &&
        last->offset + last->size == edges[band]) {
      last->size += size;
    } else {
      pieces.push_back({first, end, edges[band], size});
    }
  };
  for (const Piece& member : members) {
    size_t band = std::ranges::lower_bound(edges, member.offset) - edges.begin();
    for (; edges[band] < member.offset + member.size; ++band) {
      if (open[band].end < member.first) {
        close(band);
        open[band].first = member.first;
      }
      open[band].end = std::max(open[band].end, member.end);
    }
  }
  for (size_t band = 0; band < open.size(); ++band) close(band);
}

void MakeItems(std::span<const Buffer> buffers, Translation& translation) {
  std::vector<Item>& items = translation.instance.items;
  items.reserve(buffers.size());
  translation.item_of_buffer.resize(buffers.size());
  std::vector<int32_t> item_of_group;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Buffer& buffer = buffers[i];
    CheckBuffer(buffer, i);
    auto item = static_cast<int32_t>(items.size());
    if (buffer.group != kNoGroup) {
      if (buffer.group >= item_of_group.size()) item_of_group.resize(buffer.group + size_t{1}, -1);
      if (item_of_group[buffer.group] < 0) item_of_group[buffer.group] = item;
      item = item_of_group[buffer.group];
    }
    if (item == items.size()) items.emplace_back();
    Join(buffer, i, items[item]);
    translation.item_of_buffer[i] = item;
  }
}

void MakePieces(std::span<const Buffer> buffers, Translation& translation) {
  Instance& instance = translation.instance;
  std::vector<Span> spans(buffers.size());
  instance.sections = CutIntoSections(buffers, spans);

  // A list through each item's buffers.
  std::vector<int32_t> head(instance.items.size(), -1);
  std::vector<int32_t> next(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (TakesRoom(buffers[i])) next[i] = std::exchange(head[translation.item_of_buffer[i]], i);
  }
  instance.pieces.reserve(buffers.size());
  std::vector<Piece> members;
  for (size_t item = 0; item < instance.items.size(); ++item) {
    members.clear();
    for (int32_t i = head[item]; i >= 0; i = next[i]) {
      members.push_back({spans[i].first, spans[i].end, OffsetInItem(buffers[i]), buffers[i].size});
    }
    instance.items[item].first_piece = instance.pieces.size();
    if (members.size() == 1) instance.pieces.push_back(members[0]);
    if (members.size() > 1) AppendUnion(members, instance.pieces);
    instance.items[item].end_piece = instance.pieces.size();
  }
}

}  // namespace

Span Instance::SpanOf(const Item& item) const {
  if (item.first_piece == item.end_piece) return {};
  Span span{sections, 0};
  for (const Piece& piece : PiecesOf(item)) {
    span = {std::min(span.first, piece.first), std::max(span.end, piece.end)};
  }
  return span;
}

void Instance::AddItem(std::span<const Piece> item_pieces, int64_t fixed_base) {
  Item& item = items.emplace_back();
  item.fixed_base = fixed_base;
  item.first_piece = pieces.size();
  for (const Piece& piece : item_pieces) {
    pieces.push_back(piece);
    item.height = std::max(item.height, piece.offset + piece.size);
  }
  item.end_piece = pieces.size();
}

void Instance::CopyItem(Item item, std::span<const Piece> item_pieces) {
  item.first_piece = pieces.size();
  pieces.insert(pieces.end(), item_pieces.begin(), item_pieces.end());
  item.end_piece = pieces.size();
  items.push_back(item);
}

void Instance::DropSpareSections() {
  std::vector<int32_t> at_time(sections + 1);
  for (const Piece& piece : pieces) {
    at_time[piece.first] |= kStarts;
    at_time[piece.end] |= kEnds;
  }
  sections = NumberSections(at_time);
  for (Piece& piece : pieces) {
    piece.first = at_time[piece.first];
    piece.end = at_time[piece.end];
  }
}

Translation Translate(const Problem& problem) {
  if (problem.buffers.size() > kMaxBuffers) Fail("there are more than {} buffers", kMaxBuffers);
  Translation translation;
  if (problem.buffers.empty()) return translation;
  MakeItems(problem.buffers, translation);
  MakePieces(problem.buffers, translation);
  return translation;
}

std::vector<int64_t> BufferOffsets(const Problem& problem, const Translation& translation,
                                   const Packing& packing) {
  if (!packing.found()) throw Overflow();
  std::vector<int64_t> offsets(problem.buffers.size());
  for (size_t i = 0; i < offsets.size(); ++i) {
    offsets[i] = packing.bases[translation.item_of_buffer[i]] + OffsetInItem(problem.buffers[i]);
  }
  return offsets;
}

Packing PackingAt(const Instance& instance, std::vector<int64_t> bases) {
  int64_t height = 0;
  for (size_t i = 0; i < bases.size(); ++i) {
    height = std::max(height, bases[i] + instance.items[i].height);
  }
  return {std::move(bases), height};
}

void PadToAlignment(Instance& instance) {
  int64_t common = 0;
  for (const Item& item : instance.items) {
    for (const Piece& piece : instance.PiecesOf(item)) {
      common = std::gcd(common, std::gcd(item.alignment, piece.offset));
      if (common == 1) return;
    }
  }
  for (Piece& piece : instance.pieces) {
    const int64_t padded = RoundUp(piece.size, common);
    if (padded > kMaxHeight - piece.offset) throw Overflow();
    instance.padding = std::max(instance.padding, padded - piece.size);
    piece.size = padded;
  }
}

int64_t Grain(const Instance& instance) {
  int64_t grain = 0;
  const auto divide = [&](int64_t value) {
    if (grain == 0 || value % grain != 0) grain = std::gcd(grain, value);
  };
  for (const Item& item : instance.items) {
    divide(item.height);
    if (item.fixed()) divide(item.fixed_base);
  }
  for (const Piece& piece : instance.pieces) {
    divide(piece.size);
    divide(piece.offset);
  }
  // An alignment that divides the grain rounds nothing up. Lowering the grain can end that.
  for (int64_t before = 0; before != grain;) {
    before = grain;
    for (const Item& item : instance.items) {
      if (grain % item.alignment != 0) divide(item.alignment);
    }
  }
  return std::max<int64_t>(grain, 1);
}

std::vector<int64_t> SectionLoads(const Instance& instance) {
  std::vector<int64_t> loads(instance.sections);
  std::vector<int64_t> freed(instance.sections + 1);
  for (const Piece& piece : instance.pieces) {
    loads[piece.first] = CheckedAdd(loads[piece.first], piece.size);
    freed[piece.end] = CheckedAdd(freed[piece.end], piece.size);
  }
  for (int32_t section = 1; section < instance.sections; ++section) {
    loads[section] = CheckedAdd(loads[section], loads[section - 1] - freed[section]);
  }
  return loads;
}

}  // namespace onnx_memopt::pack
