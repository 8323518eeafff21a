#include "onnx_memopt/shrink/parts/splitter.h"

#include "onnx_memopt/shrink/parts/cost.h"
#include "onnx_memopt/shrink/parts/statistics.h"

namespace onnx_memopt::parts {
namespace {

using Form = LoopChoice::Form;

// Batch, and then two axes of an image.
constexpr int kMostDepth = 3;
constexpr size_t kMostStarts = 3;
constexpr size_t kMostEnds = 6;
constexpr size_t kMostTries = 3;
constexpr std::array kAspects = {0.75, 1.1, 1.6};

// A stretch is best cut off where little is live. Walks away from `from`, and returns the places
// that beat all nearer ones, thinned out to `most`. The nearest and the far end are among them.
std::vector<int32_t> NarrowPlaces(const Profile& profile, int32_t from, int32_t to, size_t most) {
  std::vector<int32_t> places;
  const int32_t step = to < from ? -1 : 1;
  for (int32_t at = from; at != to; at += step) {
    if (places.empty() || profile.before[at] <= profile.before[places.back()]) places.push_back(at);
  }
  // The one that is most like its nearer neighbour goes first.
  while (places.size() >= most) {
    const auto gain = [&](size_t i) {
      return std::pair(
          profile.before[places[i - 1]] - profile.before[places[i]] > profile.before[places[i]] / 8,
          static_cast<double>(places[i] - places[i - 1]) / (places[i] - from));
    };
    size_t worst = 1;
    for (size_t i = 2; i < places.size(); ++i) worst = gain(i) < gain(worst) ? i : worst;
    places.erase(places.begin() + static_cast<ptrdiff_t>(worst));
  }
  places.push_back(to);
  return places;
}

Parts PartsFor(const LoopChoice& choice, const LoopDraft& draft, int64_t bytes) {
  if (choice.form == Form::kTiled) return draft.PartsForTiles(bytes, choice.aspect);
  return choice.form == Form::kNested ? draft.PartsForNesting(bytes) : draft.PartsWithin(bytes);
}

}  // namespace

// An operator that uses a window fits in no room, so it must get a loop.
Profile Splitter::NeedsOf(const OpOrder& order) const {
  Profile profile = ProfileOf(work_, order);
  const auto is_window = [&](TensorId id) { return work_.windows.contains(id); };
  for (size_t at = 0; !work_.windows.empty() && at < order.size(); ++at) {
    const rewrite::Op& op = work_.net[order[at]];
    if (work_[order[at]].kind == Detail::Kind::kOperator &&
        (std::ranges::any_of(op.inputs, is_window) || std::ranges::any_of(op.outputs, is_window)))
      profile.during[at] = INT64_MAX;
  }
  return profile;
}

// Normalizations stay whole if they can, since their own kernels are faster.
std::optional<OpOrder> Splitter::FitWithStatistics(const OpOrder& order, int64_t room, double spare,
                                                   int depth) {
  OpOrder separated = order;
  if (!SeparateStatistics(work_, separated, room)) return Fit(order, room, spare, depth);
  const int64_t kept_back = looks_ - looks_ / 4;
  looks_ -= kept_back;
  std::optional<OpOrder> fitted =
      Fit(order, room, std::min(spare, Seconds(work_, order) / 2), depth);
  looks_ = std::max<int64_t>(looks_, 0) + kept_back;
  if (fitted) return fitted;
  return Fit(separated, room, spare - (Seconds(work_, separated) - Seconds(work_, order)), depth);
}

std::optional<OpOrder> Splitter::Fit(const OpOrder& order, int64_t room, double spare, int depth) {
  if (NeedsOf(order).peak() <= room) return order;
  looks_ -= std::ssize(order);
  const double seconds = Seconds(work_, order);
  const Net::Mark mark = work_.net.Now();
  for (size_t tries = 0, tried = 0; depth < kMostDepth && tries < kMostTries; ++tries) {
    const std::optional<OpOrder> looped = WithOneMoreLoop(order, room, spare, depth, tried);
    if (!looped) break;
    const double left = spare - (Seconds(work_, *looped) - seconds);
    if (auto fitted = left < 0 ? std::nullopt : Fit(*looped, room, left, depth)) return fitted;
    work_.RollBack(mark);
  }
  return std::nullopt;
}

// It takes the best candidate after those `tried`. They are found anew each time, since keeping
// them for each loop would take many megabytes.
std::optional<OpOrder> Splitter::WithOneMoreLoop(const OpOrder& order, int64_t room, double spare,
                                                 int depth, size_t& tried) {
  Offer offer;
  FindCandidates(order, room, depth, /*with_tiles=*/false, offer);
  std::vector<Candidate>& candidates = offer.candidates;
  std::erase_if(candidates, [&](const Candidate& one) { return one.extra_seconds > spare; });
  std::ranges::stable_sort(candidates, {}, &Candidate::score);
  const Net::Mark mark = work_.net.Now();
  while (tried < candidates.size()) {
    const Candidate& next = candidates[tried++];
    if (auto looped = Build(next.choice, *next.draft, room, spare, depth))
      return std::move(looped->first);
    work_.RollBack(mark);
    if (looks_ < 0) break;
  }
  return std::nullopt;
}

// Along each axis of the step itself, and of the largest tensor that is live in it.
std::deque<CutRegion> Splitter::RegionsAround(const OpOrder& order, const TensorUses& uses,
                                              int32_t step) {
  const Net& net = work_.net;
  int32_t maker = step;
  int64_t largest = 0;
  for (int32_t position = 0; position < step; ++position) {
    const rewrite::Op& op = net[order[position]];
    const TensorId made = op.rule != nullptr ? op.outputs[0] : TensorId();
    if (!made || uses[made].last_read < step || net[made].bytes < largest) continue;
    largest = net[made].bytes;
    maker = position;
  }
  std::deque<CutRegion> regions;
  for (const int32_t seed : {step, maker}) {
    const rewrite::Op& op = net[order[seed]];
    for (int32_t axis = 0; op.rule != nullptr && axis < net[op.outputs[0]].rank(); ++axis) {
      const auto has_it = [&](const CutRegion& known) {
        const Member& member = known.members[seed];
        return member.place == Member::Place::kInside && member.cut == Cut{axis};
      };
      if (std::ranges::any_of(regions, has_it)) continue;
      if (std::optional<CutRegion> region = FindCutRegion(work_, order, uses, seed, {axis})) {
        looks_ -= 3 * (region->span.end - region->span.begin);
        regions.push_back(std::move(*region));
      }
    }
  }
  return regions;
}

void Splitter::FindCandidates(const OpOrder& order, int64_t room, int depth, bool with_tiles,
                              Offer& offer) {
  const Profile profile = NeedsOf(order);
  if (profile.before.back() > room || looks_ < 0) return;
  offer.uses = FindUses(work_.net, order);
  const auto step = static_cast<int32_t>(
      std::ranges::find_if(profile.during, [&](int64_t live) { return live > room; }) -
      profile.during.begin());
  offer.regions = RegionsAround(order, offer.uses, step);
  // The time of the steps that need too much, up to each position.
  std::vector<double> needy(order.size() + 1);
  for (size_t at = 0; at < order.size(); ++at) {
    needy[at + 1] = needy[at];
    if (profile.during[at] > room) needy[at + 1] += Seconds(work_, {order[at]});
  }
  const auto consider = [&](const CutRegion& region, StepRange steps, bool only_totals) {
    looks_ -= steps.end - steps.begin;
    const auto draft =
        std::make_shared<LoopDraft>(work_, order, offer.uses, region, steps, only_totals);
    const int64_t left = room - profile.before[steps.begin] - draft->added_bytes();
    if (!draft->IsValid() || left <= 0) return;
    double covered = kSecondsPerCall;
    for (const int32_t at : draft->inside()) covered += needy[at + 1] - needy[at];
    // What a loop leaves behind takes room from the next one.
    const double crowding =
        static_cast<double>(profile.before[steps.end]) / static_cast<double>(room);
    const double penalty =
        !only_totals && needy.back() > needy[steps.end] ? 0.1 * crowding * crowding : 0;
    const auto add = [&](Form form, double aspect = 1) {
      const LoopChoice choice{
          region.seed, region.members[region.seed].cut, steps, only_totals, form, aspect};
      const Parts parts = PartsFor(choice, *draft, left);
      if ((draft->BodyBytes(parts) <= left) != (form == Form::kFlat)) return;
      const double extra = draft->ExtraSeconds(parts);
      offer.candidates.push_back({choice, draft, extra, covered,
                                  extra / covered + penalty + (form == Form::kFlat ? 0 : 0.2)});
    };
    add(Form::kFlat);
    if (depth + 1 == kMostDepth) return;
    add(Form::kNested);
    for (const double aspect : kAspects) {
      if (with_tiles) add(Form::kTiled, aspect);
    }
  };
  for (const CutRegion& region : offer.regions) {
    const int32_t nearest_end = std::min(step + 1, region.span.end);
    const std::vector<int32_t> ends =
        NarrowPlaces(profile, nearest_end, region.span.end, kMostEnds);
    for (const int32_t begin : NarrowPlaces(profile, region.seed, region.span.begin, kMostStarts)) {
      for (const int32_t end : ends) {
        if (profile.before[begin] < room && profile.before[end] < room)
          consider(region, {begin, end}, false);
      }
      if (std::ranges::count(region.members, Member::Place::kTotal, &Member::place) > 0)
        consider(region, {begin, region.span.end}, true);
    }
  }
}

std::optional<std::pair<OpOrder, int32_t>> Splitter::Build(const LoopChoice& choice,
                                                           const LoopDraft& draft, int64_t room,
                                                           double spare, int depth) {
  auto [order, position] = draft.Surroundings(work_);
  looks_ -= std::ssize(order);
  if (position == std::ssize(order)) return std::nullopt;
  const int64_t left = room - ProfileOf(work_, order).during[position];
  if (left <= 0) return std::nullopt;
  Parts parts = PartsFor(choice, draft, left);
  std::optional<OpOrder> body;
  const Net::Mark without_body = work_.net.Now();
  // The estimate knows neither what waits in a body nor how scratch scales.
  for (int64_t aim = left; true;) {
    body = draft.Body(work_, parts, choice.form == Form::kTiled);
    if (!body) return std::nullopt;
    looks_ -= 5 * std::ssize(*body);
    const int64_t peak = NeedsOf(*body).peak();
    if (peak <= left) break;
    aim = static_cast<int64_t>(0.98 * static_cast<double>(std::min(aim, draft.BodyBytes(parts))) *
                               static_cast<double>(left) / static_cast<double>(peak));
    if (const Parts shorter = draft.PartsWithin(aim);
        choice.form == Form::kFlat && shorter.removed > parts.removed) {
      parts = shorter;
      work_.RollBack(without_body);
      continue;
    }
    const double spare_of_part =
        (spare - draft.ExtraSeconds(parts)) / static_cast<double>(parts.count());
    body = FitWithStatistics(*body, left, spare_of_part, depth + 1);
    if (!body) return std::nullopt;
    break;
  }
  rewrite::Op loop = work_.net[order[position]];
  loop.scratch = ProfileOf(work_, *body).peak();
  const double seconds = Seconds(work_, *body) * static_cast<double>(parts.count());
  order[position] = work_.Add(
      std::move(loop),
      {.kind = Detail::Kind::kLoop, .parts = parts, .body = std::move(*body), .seconds = seconds});
  return std::pair(std::move(order), position);
}

}  // namespace onnx_memopt::parts
