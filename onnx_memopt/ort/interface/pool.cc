#include "onnx_memopt/ort/interface/pool.h"

#include <boost/unordered/unordered_flat_map.hpp>
#include <condition_variable>
#include <cstring>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/base/interrupt.h"
#include "onnx_memopt/base/platform/pages.h"

namespace onnx_memopt::runtime {
namespace {

constexpr int64_t kBlockAlignment = 64;
// Some quantized kernels read a little past the end of a block.
constexpr int64_t kOverrun = 64;
// What describes a tensor, in ONNX Runtime and here.
constexpr int64_t kBytesAroundBlock = 384;
// A smaller block would waste too much of its last page, and comes from malloc.
constexpr int64_t kLeastPagesInBlock = 4;
constexpr int64_t kLargestBlock = int64_t{1} << 60;
// Free pages stay for the next tensor, since new ones cost a fault each.
constexpr int64_t kLeastFreeBytes = 1 << 20;
constexpr int64_t kMostIdleBytes = 16 << 20;
constexpr int64_t kShareForHoles = 8;

struct Block {
  int64_t footprint = 0;
  void* from_malloc = nullptr;
  std::shared_ptr<Account*> owner;
  std::weak_ptr<Pool> home;  // That takes its pages back. Empty if a file may have replaced them.
};

// It is never destroyed, since a program may free an output while it exits.
struct Shared {
  std::recursive_mutex sessions;
  std::mutex pools;  // Taken after `sessions`, never before.
  std::condition_variable run_ended;
  boost::unordered_flat_map<const void*, Block> blocks;
  int forks = 0;
};

Shared& Process() {
  static Shared* const shared = [] {
    AroundFork(
        [] {
          Process().sessions.lock();
          Process().pools.lock();
        },
        [] {
          Process().pools.unlock();
          Process().sessions.unlock();
        },
        [] {
          // They remember threads that the child does not have.
          std::construct_at(&Process().sessions);
          std::construct_at(&Process().pools);
          std::construct_at(&Process().run_ended);
          ++Process().forks;
        });
    return new Shared;
  }();
  return *shared;
}

thread_local Account* current_account = nullptr;

constexpr size_t Index(Account::Kind kind) { return static_cast<size_t>(kind); }
constexpr size_t kRuns = Index(Account::Kind::kRun);

bool TakesPages(int64_t bytes) { return bytes >= kLeastPagesInBlock * PageBytes(); }

}  // namespace

std::recursive_mutex& SessionsLock() { return Process().sessions; }
int ForkCount() { return Process().forks; }

Pool::~Pool() { TrimFreePages(0); }

int64_t Pool::Footprint(int64_t bytes) {
  return TakesPages(bytes) ? AlignUp(CheckedAdd(bytes, kOverrun), PageBytes())
                           : bytes + kOverrun + kBlockAlignment + kBytesAroundBlock;
}

void* Pool::Allocate(int64_t bytes) {
  if (bytes < 0 || bytes > kLargestBlock) throw std::bad_alloc();
  Account& account = current_account != nullptr ? *current_account : Account::Default();
  Block block{.footprint = Footprint(bytes), .owner = account.self_};
  std::unique_lock lock(Process().pools);
  if (!account.Hold(block.footprint, lock)) {
    account.shortfall_ = account.held_ + block.footprint;
    if (account.may_refuse_ || account.shortfall_ > account.cap_.value_or(INT64_MAX))
      throw std::bad_alloc();
    account.Change(block.footprint, 0);
  }
  void* address = nullptr;
  try {
    if (TakesPages(bytes) && account.takes_new_pages_) {
      account.pool_->TrimFreePages(account.pool_->RoomUnderLimit());
      address = MapAlignedPages(block.footprint);
    } else if (TakesPages(bytes)) {
      address = account.pool_->TakePages(block.footprint);
      block.home = account.pool_;
    } else {
      account.pool_->TrimFreePages(account.pool_->RoomUnderLimit());
      // Aligned by hand, because memalign does not reuse the hole that the same request left.
      size_t space = bytes + kOverrun + kBlockAlignment;
      address = block.from_malloc = ::operator new(space);
      std::align(kBlockAlignment, bytes, address, space);
    }
  } catch (const std::bad_alloc&) {
    account.Change(-block.footprint, 0);
    throw;
  }
  Process().blocks.emplace(address, std::move(block));
  lock.unlock();
  if (account.clears_blocks_) std::memset(address, 0, bytes);
  return address;
}

void Pool::Free(void* address) {
  std::shared_ptr<Pool> home;
  const std::scoped_lock lock(Process().pools);
  const auto found = Process().blocks.find(address);
  if (found == Process().blocks.end()) return;
  const auto [footprint, from_malloc, link, weak_home] = std::move(found->second);
  home = weak_home.lock();
  Process().blocks.erase(found);
  Account* const owner = *link;
  if (owner != nullptr) owner->Change(-footprint, 0);
  if (from_malloc != nullptr) {
    ::operator delete(from_malloc);
  } else if (home) {
    home->PutPages(static_cast<std::byte*>(address), footprint);
  } else {
    UnmapPages(static_cast<std::byte*>(address), footprint);
  }
}

int64_t Pool::kept_bytes() const {
  const std::scoped_lock lock(Process().pools);
  return claims_[Index(Account::Kind::kKept)];
}

void Pool::AddSpareHolder(std::weak_ptr<SpareHolder> holder) {
  const std::scoped_lock lock(SessionsLock());
  std::erase_if(holders_, [](const auto& old) { return old.expired(); });
  holders_.push_back(std::move(holder));
}

void Pool::ReleaseFreePages() {
  const std::scoped_lock lock(Process().pools);
  TrimFreePages(0);
}

void Pool::Expect(int64_t bytes) {
  const std::scoped_lock lock(Process().pools);
  expected_bytes_ = bytes;
}

void Pool::AskToGiveWay(int64_t bytes) {
  const auto spare = [&] {
    const std::scoped_lock lock(Process().pools);
    return claims_[Index(Account::Kind::kSpare)];
  };
  const std::scoped_lock lock(SessionsLock());
  const int64_t goal = spare() - bytes;
  for (const std::weak_ptr<SpareHolder>& weak : std::vector(holders_)) {
    const std::shared_ptr<SpareHolder> holder = weak.lock();
    if (const int64_t excess = spare() - goal; holder && excess > 0) holder->GiveWay(excess);
  }
}

int64_t Pool::RoomUnderLimit() const {
  const int64_t left = limit_.value_or(INT64_MAX) - held_[0] - held_[1] - held_[2];
  return std::max<int64_t>(left, 0) / PageBytes() * PageBytes();
}

// What the runs have reserved and do not hold now, and a little more for the holes between blocks.
int64_t Pool::RoomForFreePages() const {
  const int64_t wanted = runs_ == 0
                             ? std::max(kMostIdleBytes, expected_bytes_)
                             : claims_[kRuns] - held_[kRuns] +
                                   std::max(claims_[kRuns] / kShareForHoles, kLeastFreeBytes);
  return std::min(RoomUnderLimit(), wanted / PageBytes() * PageBytes());
}

// The smallest stretch that is large enough. A new one also has room for the blocks to come, so
// that they lie side by side and their holes can merge.
std::byte* Pool::TakePages(int64_t bytes) {
  auto best = free_.end();
  for (auto stretch = free_.begin(); stretch != free_.end(); ++stretch) {
    if (stretch->second >= bytes && (best == free_.end() || stretch->second < best->second))
      best = stretch;
  }
  if (best == free_.end()) {
    TrimFreePages(RoomForFreePages());
    const int64_t length = bytes + (runs_ == 0 ? 0 : RoomForFreePages() - free_bytes_);
    best = free_.emplace(MapPages(length), length).first;
    free_bytes_ += length;
  }
  const auto [address, length] = *best;
  free_.erase(best);
  if (length > bytes) free_.emplace(address + bytes, length - bytes);
  free_bytes_ -= bytes;
  return address;
}

void Pool::PutPages(std::byte* address, int64_t bytes) {
  free_bytes_ += bytes;
  auto stretch = free_.emplace(address, bytes).first;
  if (stretch != free_.begin() && std::prev(stretch)->first + std::prev(stretch)->second == address)
    --stretch;
  for (auto next = std::next(stretch);
       next != free_.end() && next->first == stretch->first + stretch->second;
       next = free_.erase(next))
    stretch->second += next->second;
  TrimFreePages(RoomForFreePages());
}

// The smallest stretches go first, since they are of the least use.
void Pool::TrimFreePages(int64_t most) {
  while (free_bytes_ > most) {
    const auto stretch = std::ranges::min_element(free_, {}, [](auto& one) { return one.second; });
    const int64_t cut = std::min(stretch->second, free_bytes_ - most);
    stretch->second -= cut;
    free_bytes_ -= cut;
    UnmapPages(stretch->first + stretch->second, cut);
    if (stretch->second == 0) free_.erase(stretch);
  }
}

Account::Account(std::shared_ptr<Pool> pool, Kind kind) : pool_(std::move(pool)), kind_(kind) {
  const std::scoped_lock lock(Process().pools);
  if (std::exchange(pool_->forks_, ForkCount()) == ForkCount()) return;
  // The runs of the parent's other threads do not go on in a child.
  pool_->claims_[kRuns] = pool_->held_[kRuns] = pool_->runs_ = 0;
  pool_->alone_ = nullptr;
}

Account::~Account() {
  const std::scoped_lock lock(Process().pools);
  *self_ = nullptr;
  Change(-held_, -reserved_);
  if (!is_running_) return;
  if (pool_->alone_ == this) pool_->alone_ = nullptr;
  --pool_->runs_;
  pool_->TrimFreePages(pool_->RoomForFreePages());
  Process().run_ended.notify_all();
}

Account::Use::Use(Account& account) : outer_(std::exchange(current_account, &account)) {}
Account::Use::~Use() { current_account = outer_; }

Account& Account::Default() {
  static auto* const account = new Account(std::make_shared<Pool>(), Kind::kKept);
  return *account;
}

void Account::Change(int64_t held, int64_t reserved) {
  const int64_t before = Claim();
  held_ += held;
  reserved_ += reserved;
  peak_ = std::max(peak_, held_);
  pool_->held_[Index(kind_)] += held;
  pool_->claims_[Index(kind_)] += Claim() - before;
}

bool Account::MakeRoom(int64_t claim, std::unique_lock<std::mutex>& lock) {
  if (!pool_->limit_ || claim <= Claim()) return true;
  const auto excess = [&] { return pool_->Claimed() - Claim() + claim - *pool_->limit_; };
  if (const int64_t bytes = excess();
      bytes > 0 && kind_ != Kind::kSpare && bytes <= pool_->claims_[Index(Kind::kSpare)]) {
    lock.unlock();
    pool_->AskToGiveWay(bytes);
    lock.lock();
  }
  return excess() <= 0;
}

bool Account::Hold(int64_t bytes, std::unique_lock<std::mutex>& lock) {
  if ((cap_ && held_ + bytes > *cap_) || !MakeRoom(held_ + bytes, lock)) return false;
  Change(bytes, 0);
  return true;
}

bool Account::Reserve(int64_t bytes, bool alone) {
  std::unique_lock lock(Process().pools);
  alone = alone && pool_->limit_;
  while (true) {
    const auto is_free = [&] {
      const bool has_company = pool_->runs_ > (is_running_ ? 1 : 0);
      return !has_company || (!alone && pool_->alone_ == nullptr);
    };
    if (is_free() && MakeRoom(bytes, lock) && is_free()) break;
    // Only a run that has not begun may wait, or two could wait for each other.
    if (is_running_ || pool_->runs_ == 0) return false;
    Process().run_ended.wait_for(lock, std::chrono::milliseconds(100));
    lock.unlock();
    CheckForInterrupt();
    lock.lock();
  }
  if (!std::exchange(is_running_, true)) ++pool_->runs_;
  if (alone) pool_->alone_ = this;
  Change(0, bytes - reserved_);
  pool_->TrimFreePages(pool_->RoomForFreePages());
  return true;
}

bool Account::ReserveMoreIfFree(int64_t bytes) {
  const std::scoped_lock lock(Process().pools);
  if (!pool_->limit_) return true;
  if (pool_->Claimed() + bytes > *pool_->limit_) return false;
  Change(0, Claim() + bytes - reserved_);
  return true;
}

bool Account::ReserveMore(int64_t bytes) {
  std::unique_lock lock(Process().pools);
  if (!MakeRoom(Claim() + bytes, lock)) return false;
  Change(0, Claim() + bytes - reserved_);
  return true;
}

bool Account::Add(int64_t bytes) {
  std::unique_lock lock(Process().pools);
  if (!Hold(bytes, lock)) return false;
  pool_->TrimFreePages(pool_->RoomUnderLimit());
  return true;
}

void Account::Demand(int64_t bytes) {
  if (Add(bytes)) return;
  shortfall_ = held() + bytes;
  throw std::bad_alloc();
}

void Account::Insist(int64_t bytes) {
  if (!Add(bytes)) Remove(-bytes);
}

void Account::Remove(int64_t bytes) {
  const std::scoped_lock lock(Process().pools);
  Change(-bytes, 0);
}

bool Account::Adopt(const void* address) {
  const std::scoped_lock lock(Process().pools);
  const auto found = Process().blocks.find(address);
  if (found == Process().blocks.end()) return false;
  Block& block = found->second;
  if (Account* const owner = *block.owner) owner->Change(-block.footprint, 0);
  block.owner = self_;
  Change(block.footprint, 0);
  return true;
}

std::vector<std::span<std::byte>> Account::PagedBlocks() const {
  const std::scoped_lock lock(Process().pools);
  std::vector<std::span<std::byte>> paged;
  for (const auto& [address, block] : Process().blocks) {
    if (block.owner == self_ && block.from_malloc == nullptr)
      paged.emplace_back(static_cast<std::byte*>(const_cast<void*>(address)), block.footprint);
  }
  return paged;
}

int64_t Account::held() const {
  const std::scoped_lock lock(Process().pools);
  return held_;
}

int64_t Account::TakePeak() {
  const std::scoped_lock lock(Process().pools);
  return std::exchange(peak_, held_);
}

}  // namespace onnx_memopt::runtime
