#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

// The memory of tensors, of kernels' scratch and of packed weights. A pool takes pages from the
// system and gives them back, so what it counts is what the process holds.
//
//   limit  |<------------------------------------------------------------------>|
//          | kept: graphs, state | spare: weights | run | run | free pages |
//
// Each part is an Account. A run reserves its peak before it allocates anything. Spare memory gives
// way to that, and so do the free pages that earlier runs have left.
namespace onnx_memopt::runtime {

// Guards what the sessions of a process make lazily: kernels, plans and resident weights. A fork
// waits for it, so a child never finds it taken. Nothing may wait for a run while holding it.
std::recursive_mutex& SessionsLock();
// How many forks lie between this process and the one that loaded the library.
int ForkCount();

// What holds memory that it can do without.
class SpareHolder {
 public:
  virtual ~SpareHolder() = default;
  // Frees at least this much if it can. It is called with SessionsLock().
  virtual void GiveWay(int64_t bytes) = 0;
};

class Account;

class Pool {
 public:
  explicit Pool(std::optional<int64_t> limit = std::nullopt, bool is_automatic = false)
      : limit_(limit), is_automatic_(is_automatic) {}
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  // What a block of this size takes, with its padding.
  static int64_t Footprint(int64_t bytes);
  // From the thread's current account. Throws std::bad_alloc if that refuses.
  static void* Allocate(int64_t bytes);
  static void Free(void* block);

  std::optional<int64_t> limit() const { return limit_; }
  // Whether the limit was taken from the machine.
  bool is_automatic() const { return is_automatic_; }
  // What is held for good, and so cannot go to a run.
  int64_t kept_bytes() const;
  void AddSpareHolder(std::weak_ptr<SpareHolder> holder);
  void ReleaseFreePages();
  // The next run is expected to need this much at once, so that many free pages may wait for it.
  void Expect(int64_t bytes);

 private:
  friend class Account;

  int64_t Claimed() const { return claims_[0] + claims_[1] + claims_[2]; }
  int64_t RoomUnderLimit() const;
  int64_t RoomForFreePages() const;
  std::byte* TakePages(int64_t bytes);
  void PutPages(std::byte* address, int64_t bytes);
  void TrimFreePages(int64_t most);
  void AskToGiveWay(int64_t bytes);

  const std::optional<int64_t> limit_;
  const bool is_automatic_;
  // By the kind of account: what they have reserved, and what they hold of that.
  std::array<int64_t, 3> claims_ = {};
  std::array<int64_t, 3> held_ = {};
  std::map<std::byte*, int64_t> free_;
  int64_t free_bytes_ = 0;
  int64_t expected_bytes_ = 0;
  int runs_ = 0;
  const Account* alone_ = nullptr;  // A run that no other may overlap.
  int forks_ = ForkCount();
  std::vector<std::weak_ptr<SpareHolder>> holders_;
};

// One user's share of a pool. Its blocks may outlive it, and then count for nobody.
class Account {
 public:
  enum class Kind : uint8_t { kKept, kSpare, kRun };

  Account(std::shared_ptr<Pool> pool, Kind kind);
  Account(const Account&) = delete;
  Account& operator=(const Account&) = delete;
  ~Account();

  // While it lives, this thread's allocations come from the account.
  class Use {
   public:
    explicit Use(Account& account);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();

   private:
    Account* outer_;
  };

  // While it lives, the account holds memory that is no block: mapped pages, or a kernel's heap.
  // Free pages make room for that. Without a limit it does nothing.
  class Charge {
   public:
    Charge(Account& account, int64_t bytes)
        : account_(account), bytes_(account.has_limit() ? bytes : 0) {
      if (bytes_ > 0) account.Insist(bytes_);
    }
    Charge(const Charge&) = delete;
    Charge& operator=(const Charge&) = delete;
    ~Charge() {
      if (bytes_ > 0) account_.Remove(bytes_);
    }

   private:
    Account& account_;
    int64_t bytes_;
  };

  // The account of threads that have no other. It has no limit.
  static Account& Default();

  // For a run. Waits until the pool has room for `bytes` in all, and with `alone` until no other
  // run goes on. Returns false if it never will.
  bool Reserve(int64_t bytes, bool alone);
  // The same without waiting, and without taking room from anything.
  bool ReserveMoreIfFree(int64_t bytes);
  // The same, but spare memory gives way.
  bool ReserveMore(int64_t bytes);
  // Counts memory that is no block, such as a mapped weight. Returns false, and counts nothing, if
  // there is no room. Spare memory gives way only to the other kinds.
  bool Add(int64_t bytes);
  // The same, but it refuses as it would a block: it throws std::bad_alloc, and `shortfall` tells.
  void Demand(int64_t bytes);
  // The same for what is needed in any case. Runs then wait, or are refused.
  void Insist(int64_t bytes);
  void Remove(int64_t bytes);
  // Takes over a block from whichever account has it. Returns false if it is no block.
  bool Adopt(const void* block);

  // Its blocks that have pages to themselves, with their padding.
  std::vector<std::span<std::byte>> PagedBlocks() const;

  // A kernel that runs on several threads crashes if an allocation fails. It is given what it asks
  // for, and `shortfall` tells afterwards.
  void set_may_refuse(bool may_refuse) { may_refuse_ = may_refuse; }
  // Otherwise a block holds what its last user left there.
  void set_clears_blocks(bool clears) { clears_blocks_ = clears; }
  // Its large blocks then get new pages, which hold zeros and which a file may replace.
  void set_takes_new_pages(bool takes) { takes_new_pages_ = takes; }
  // A limit of its own, besides the pool's. A block beyond it is always refused.
  void set_cap(std::optional<int64_t> cap) { cap_ = cap; }
  // What it would have held with the block for which there was no room.
  std::optional<int64_t> shortfall() const { return shortfall_; }
  void ForgetShortfall() { shortfall_.reset(); }

  bool has_limit() const { return pool_->limit_.has_value(); }
  int64_t held() const;
  // The most that it has held since the last call.
  int64_t TakePeak();

 private:
  friend class Pool;

  int64_t Claim() const { return std::max(reserved_, held_); }
  void Change(int64_t held, int64_t reserved);
  bool MakeRoom(int64_t claim, std::unique_lock<std::mutex>& lock);
  bool Hold(int64_t bytes, std::unique_lock<std::mutex>& lock);

  const std::shared_ptr<Pool> pool_;
  const Kind kind_;
  // Shared with its blocks, and null once it has ended.
  const std::shared_ptr<Account*> self_ = std::make_shared<Account*>(this);
  int64_t reserved_ = 0;
  int64_t held_ = 0;
  int64_t peak_ = 0;
  bool is_running_ = false;
  bool may_refuse_ = true;
  bool clears_blocks_ = false;
  bool takes_new_pages_ = false;
  std::optional<int64_t> cap_;
  std::optional<int64_t> shortfall_;
};

}  // namespace onnx_memopt::runtime
