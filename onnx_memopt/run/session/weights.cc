#include "onnx_memopt/run/session/weights.h"

#include <cstring>
#include <ranges>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/platform/available_memory.h"
#include "onnx_memopt/base/platform/pages.h"
#include "onnx_memopt/base/platform/system.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/constants.h"
#include "onnx_memopt/model/io/external_data.h"
#include "onnx_memopt/model/io/uses.h"
#include "onnx_memopt/model/ops/operator.h"
#include "onnx_memopt/model/tensor/array_file.h"
#include "onnx_memopt/ort/interface/one_node.h"
#include "onnx_memopt/ort/interface/ort_library.h"
#include "onnx_memopt/ort/stock/kernel_table.h"

namespace onnx_memopt::session {
namespace {

using runtime::ValueRef;

// Each row costs a call to the system, which pays only for long rows of large tables.
constexpr int64_t kLeastTableBytes = 256 << 10;
constexpr int64_t kLeastRowBytes = 128;
// Weights and arithmetic are unevenly spread, so reading runs as far ahead as the machine can hold.
constexpr int64_t kLeastReadAhead = 4 << 20;
constexpr int64_t kShareForReadingAhead = 8;
constexpr int kPackedAhead = 3;

// The whole pages that these bytes of a mapping touch.
std::span<const std::byte> PagesOf(std::span<const std::byte> bytes) {
  const auto before = static_cast<int64_t>(reinterpret_cast<uintptr_t>(bytes.data()) % PageBytes());
  const int64_t pages = (before + std::ssize(bytes) + PageBytes() - 1) / PageBytes();
  return {bytes.data() - before, static_cast<size_t>(pages * PageBytes())};
}

void Release(const Weights::Stretch& stretch, std::span<const std::byte> part) {
  ReleasePages(PagesOf(part));
  if (!stretch.stays_marked) MarkInUse(PagesOf(part), false);
}

}  // namespace

Weights::Weights(const Model& model, WeightFile file, const std::shared_ptr<runtime::Pool>& pool,
                 runtime::Account& kept)
    : model_(model),
      file_(std::move(file)),
      stamp_(file_.stamp),
      resident_(pool, runtime::Account::Kind::kSpare),
      resident_packed_(pool, runtime::Account::Kind::kSpare),
      values_(model.values().size()),
      stretch_of_(model.values().size()) {
  if (file_.lies_in_memory) kept.Insist(file_.mapping->size());
  kept.set_may_refuse(false);
  const runtime::Account::Use use(kept);
  for (const ValueId value : model.values().ids()) {
    if (!IsWeight(model, value)) continue;
    if (model[value].dense != nullptr && ExternalDataOf(*model[value].dense)) {
      Map(value, kept);
    } else {
      values_[value] = ValueRef::Of(runtime::ArrayOfWeight(model, value));
    }
    total_bytes_ += std::ssize(values_[value].bytes());
  }
  for (const Node& node : model.nodes()) {
    if (stock::RoutesToExperts(node)) FindExperts(node);
  }
  if (total_bytes_ <= kLeastReadAhead) return;
  read_ahead_bytes_ = AvailableBytes().value_or(0) / kShareForReadingAhead;
  FindStops();
}

// Those are experts, tables, and weights that kernels pack.
void Weights::FindStops() {
  const Uses uses(model_);
  for (const ValueId value : model_.values().ids()) {
    const Stretch* const stretch = StretchOf(value);
    if (stretch == nullptr || std::ssize(stretch->bytes) < kLeastTableBytes) continue;
    const auto skips_it = [&](NodeId id) {
      const Node& reader = model_[id];
      return stock::RoutesToExperts(reader) || reader.op_type.starts_with("Gather") ||
             stock::FactsOf(reader).packing == stock::Packing::kNeeded;
    };
    if (std::ranges::all_of(uses.Readers(value), skips_it))
      stops_.insert(stretch->bytes.data() - file_.mapping->bytes().data());
  }
}

Weights::Stretch* Weights::StretchAt(std::span<const std::byte> bytes) {
  Stretch& stretch = stretches_[{bytes.data() - file_.mapping->bytes().data(), std::ssize(bytes)}];
  stretch.bytes = bytes;
  return &stretch;
}

void Weights::FindExperts(const Node& mixture) {
  for (const ValueId input : mixture.inputs | std::views::drop(2)) {
    if (StretchOf(input) == nullptr || model_[input].overridable || experts_of_.contains(input))
      continue;
    const std::span<const std::byte> all = values_[input].bytes();
    const int64_t count = values_[input].shape()[0];
    const int64_t bytes = std::ssize(all) / count;
    for (int64_t expert = 0; bytes >= kLeastStreamedBytes && expert < count; ++expert)
      experts_of_[input].push_back(StretchAt(all.subspan(expert * bytes, bytes)));
  }
}

std::span<Weights::Stretch* const> Weights::ExpertsOf(ValueId value) const {
  const auto found = experts_of_.find(value);
  return found != experts_of_.end() ? found->second : std::span<Stretch* const>();
}

Weights::Stretch* Weights::AddPacked(std::span<const std::byte> pages) {
  Stretch* const last = packed_.empty() ? nullptr : &packed_.back();
  Stretch& added = packed_.emplace_back(pages, /*is_packed=*/true, /*stays_marked=*/true);
  if (last != nullptr) last->next_packed = &added;
  return &added;
}

void Weights::Map(ValueId value, runtime::Account& kept) {
  const ConstantHeader header = HeaderOf(model_, value);
  const int64_t offset = ExternalDataOf(*model_[value].dense).value().offset;
  const int64_t length = BytesOf(header.type, header.Elements());
  if (!file_.mapping || offset > file_.mapping->size() - length)
    Fail("{}: its file of weights ends before {} does", Printable(model_.path().string()),
         Quoted(model_[value].name));
  const std::span<const std::byte> bytes = file_.mapping->bytes().subspan(offset, length);
  values_[value] = ValueRef::At(bytes.data(), header.type, header.Shape());
  if (file_.lies_in_memory) return;
  if (length >= kLeastStreamedBytes) {
    stretch_of_[value] = StretchAt(bytes);
  } else {
    MarkInUse(bytes, true);
    // Small weights share their pages.
    for (size_t at = 0; at < PagesOf(bytes).size(); at += PageBytes()) {
      if (pages_of_small_.insert(&PagesOf(bytes)[at]).second) kept.Insist(PageBytes());
    }
  }
}

void Weights::Begin(const Stretch& stretch, std::span<const std::byte> part, Ahead ahead) {
  if (stretch.is_resident) return;
  if (stretch.is_packed) {
    const Stretch* later = &stretch;
    for (int count = 0; count < kPackedAhead && later != nullptr; ++count)
      later = later->next_packed;
    if (later != nullptr && !later->is_resident) ReadAhead(later->bytes);
  }
  if (stretch.stays_marked) return;
  MarkInUse(part, true);
  ahead == Ahead::kItself ? file_.mapping->Prefetch(part) : ReadWhatFollows(part);
}

void Weights::MarkForGood(Stretch& stretch) {
  stretch.stays_marked = true;
  MarkInUse(stretch.bytes, true);
}

// The file holds the weights in the order of their use, so what follows is needed next.
void Weights::ReadWhatFollows(std::span<const std::byte> part) {
  const std::span<const std::byte> all = file_.mapping->bytes();
  const int64_t end = part.data() + part.size() - all.data();
  const int64_t ahead = std::max({std::ssize(part), kLeastReadAhead, read_ahead_bytes_});
  const auto stop = stops_.lower_bound(end);
  const int64_t last = stop != stops_.end() ? *stop : std::ssize(all);
  const int64_t from = std::max<int64_t>(end - std::ssize(part), read_ahead_to_);
  if (from >= std::min(end + ahead, last)) return;
  const int64_t to = std::min(end + 2 * ahead, last);
  read_ahead_to_ = to;
  const std::span<const std::byte> next = all.subspan(from, to - from);
  if (!ReadAhead(next)) file_.mapping->Prefetch(next);
}

void Weights::End(Stretch& stretch, std::span<const std::byte> part, bool keep) {
  if (stretch.is_resident) return;
  const std::scoped_lock lock(runtime::SessionsLock());
  if (stretch.is_resident) return;
  stretch.is_resident = keep && AccountOf(stretch).Add(std::ssize(PagesOf(stretch.bytes)));
  if (!stretch.is_resident) Release(stretch, part);
  if (stretch.is_resident && !stretch.stays_marked) MarkInUse(stretch.bytes, true);
}

void Weights::Evict(Stretch& stretch) {
  if (!stretch.is_resident) return;
  const std::scoped_lock lock(runtime::SessionsLock());
  if ((pins_ > 0 && forks_at_pin_ == runtime::ForkCount()) || !stretch.is_resident.exchange(false))
    return;
  Release(stretch, stretch.bytes);
  AccountOf(stretch).Remove(std::ssize(PagesOf(stretch.bytes)));
}

Weights::Pin::Pin(Weights& weights) : weights_(weights) {
  const std::scoped_lock lock(runtime::SessionsLock());
  if (std::exchange(weights.forks_at_pin_, runtime::ForkCount()) != runtime::ForkCount())
    weights.pins_ = 0;
  ++weights.pins_;
}

Weights::Pin::~Pin() { --weights_.pins_; }

int64_t Weights::GiveWay(int64_t bytes) {
  int64_t freed = 0;
  const auto evict = [&](Stretch& stretch) {
    if (freed >= bytes || !stretch.is_resident) return;
    Evict(stretch);
    if (!stretch.is_resident) freed += std::ssize(PagesOf(stretch.bytes));
  };
  std::ranges::for_each(stretches_ | std::views::values | std::views::reverse, evict);
  std::ranges::for_each(packed_ | std::views::reverse, evict);
  return freed;
}

bool Weights::MayBeReadByRows(ValueId table) const {
  if (StretchOf(table) == nullptr) return false;
  const ValueRef& value = values_[table];
  return std::ssize(value.bytes()) >= kLeastTableBytes && BitsOf(value.type()) % 8 == 0 &&
         std::ssize(value.bytes()) / value.shape()[0] >= kLeastRowBytes;
}

void Weights::ReadRows(const ValueRef& table, const ValueRef& indices,
                       std::span<std::byte> into) const {
  const int64_t rows = table.shape()[0];
  const int64_t row_bytes = std::ssize(table.bytes()) / rows;
  const int64_t start = table.bytes().data() - file_.mapping->bytes().data();
  const auto number_at = [&]<typename Number>(size_t i, Number number) {
    std::memcpy(&number, &indices.bytes()[i * sizeof number], sizeof number);
    return int64_t{number};
  };
  const auto row_at = [&](size_t i) {
    const int64_t index =
        indices.type() == ElementType::kInt64 ? number_at(i, int64_t{}) : number_at(i, int32_t{});
    if (index < -rows || index >= rows)
      runtime::FailAsBadArgument(
          Format("the index {} is outside the table's {} rows", index, rows));
    return index < 0 ? index + rows : index;
  };
  // Positions count up and padding repeats, so few of the rows need a call of their own.
  const size_t count = into.size() / row_bytes;
  for (size_t i = 0, length = 1; i < count; i += std::exchange(length, 1)) {
    std::byte* const target = &into[i * row_bytes];
    const int64_t row = row_at(i);
    if (i > 0 && row == row_at(i - 1)) {
      std::memcpy(target, target - row_bytes, row_bytes);
      continue;
    }
    while (i + length < count && row_at(i + length) == row + static_cast<int64_t>(length)) ++length;
    file_.mapping->Read(start + row * row_bytes, static_cast<int64_t>(length) * row_bytes,
                        reinterpret_cast<char*>(target));
  }
}

void Weights::CopyInto(onnx::ModelProto& part) const {
  InlineExternalData(part, [&](const ExternalData& data, std::span<char> into) {
    if (data.location == runtime::kLentLocation) return false;
    file_.mapping->Read(data.offset, std::ssize(into), into.data());
    return true;
  });
}

// The stamp also changes when another file takes this one's name, which leaves the contents alone.
void Weights::RequireUnchanged() {
  if (!file_.mapping) return;
  const int64_t stamp = file_.mapping->ChangeStamp();
  if (stamp == stamp_) return;
  if (file_.mapping->Digest() != file_.digest)
    Fail("{}: the file was changed while it was in use; load the model again",
         file_.mapping->name());
  stamp_ = stamp;
}

}  // namespace onnx_memopt::session
