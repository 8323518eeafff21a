#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <set>

#include "onnx_memopt/base/platform/mapped_file.h"
#include "onnx_memopt/model/io/model.h"
#include "onnx_memopt/ort/interface/ort_value.h"
#include "onnx_memopt/ort/interface/pool.h"

// A prepared model's weights. Kernels read the large ones where they lie in a mapped file, in one
// of three ways:
//
//   resident   Its pages stay in the process, as long as the pool has room to spare.
//   streamed   Its pages are released after each use.
//   by rows    A Gather reads the rows that it needs from the file.
//
// Each expert of a mixture, and each block that a kernel has packed into a file, is resident or
// streamed by itself.
namespace onnx_memopt::session {

// Smaller weights are not worth releasing, and share pages with their neighbours.
inline constexpr int64_t kLeastStreamedBytes = 32 << 10;

struct WeightFile {
  std::shared_ptr<const MappedFile> mapping;  // Null if the model holds all its weights itself.
  std::string digest;
  int64_t stamp = 0;            // Of the file when it was found to have that digest.
  bool has_name = false;        // Without one, the weights must not outlast the process.
  bool lies_in_memory = false;  // Releasing its pages then frees nothing.
};

class Weights {
 public:
  // A weight that is large enough to be streamed.
  struct Stretch {
    std::span<const std::byte> bytes;
    bool is_packed = false;
    // Marking costs more than streaming a small weight, and is needless where the neighbours are
    // not read.
    std::atomic<bool> stays_marked = false;
    std::atomic<bool> is_resident = false;
    std::atomic<const Stretch*> next_packed = nullptr;
  };

  // Counts what always stays in `kept`. Throws Error if a weight lies outside the file.
  Weights(const Model& model, WeightFile file, const std::shared_ptr<runtime::Pool>& pool,
          runtime::Account& kept);

  // Nothing for a value that is no weight.
  const runtime::ValueRef& operator[](ValueId value) const { return values_[value]; }
  // Null unless it can be streamed.
  Stretch* StretchOf(ValueId value) const { return value ? stretch_of_[value] : nullptr; }
  int64_t total_bytes() const { return total_bytes_; }
  int64_t resident_bytes() const { return resident_.held(); }
  int64_t resident_packed_bytes() const { return resident_packed_.held(); }

  // One for each position of its first axis. Empty unless it is a large operand of a mixture.
  std::span<Stretch* const> ExpertsOf(ValueId value) const;
  // For pages that map a file of packed weights. Is called with SessionsLock().
  Stretch* AddPacked(std::span<const std::byte> pages);

  // The system may have dropped what an earlier run read ahead.
  void StartReadingAhead() { read_ahead_to_ = 0; }
  // Around each use of `part`, which is all or some of the stretch.
  enum class Ahead : uint8_t { kItself, kWhatFollows };  // What to read from the disk.
  void Begin(const Stretch& stretch, std::span<const std::byte> part,
             Ahead ahead = Ahead::kWhatFollows);
  void End(Stretch& stretch, std::span<const std::byte> part, bool keep);
  void Evict(Stretch& stretch);
  // For a weight that a kernel reads beside those that it has packed.
  static void MarkForGood(Stretch& stretch);
  // While it lives, no resident weight is released.
  class Pin {
   public:
    explicit Pin(Weights& weights);
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;
    ~Pin();

   private:
    Weights& weights_;
  };
  // Returns how much it has freed.
  int64_t GiveWay(int64_t bytes);

  // Reading one row through the mapping would bring many others into the process.
  bool MayBeReadByRows(ValueId table) const;
  // Throws OrtError on an index outside the table.
  void ReadRows(const runtime::ValueRef& table, const runtime::ValueRef& indices,
                std::span<std::byte> into) const;

  // Puts the weights that a part of the model has in the file into that part itself.
  void CopyInto(onnx::ModelProto& part) const;

  // Throws Error if the file's contents have changed since it was opened.
  void RequireUnchanged();

 private:
  void Map(ValueId value, runtime::Account& kept);
  Stretch* StretchAt(std::span<const std::byte> bytes);
  void FindExperts(const Node& mixture);
  void FindStops();
  void ReadWhatFollows(std::span<const std::byte> part);
  runtime::Account& AccountOf(const Stretch& stretch) {
    return stretch.is_packed ? resident_packed_ : resident_;
  }

  const Model& model_;
  WeightFile file_;
  std::atomic<int64_t> stamp_;
  runtime::Account resident_;
  runtime::Account resident_packed_;
  IdVector<ValueId, runtime::ValueRef> values_;
  IdVector<ValueId, Stretch*> stretch_of_;
  std::map<std::pair<int64_t, int64_t>, Stretch> stretches_;  // By offset and length.
  std::map<ValueId, std::vector<Stretch*>> experts_of_;
  std::deque<Stretch> packed_;  // In the order of their first use.
  std::set<const std::byte*> pages_of_small_;
  int64_t total_bytes_ = 0;
  int64_t read_ahead_bytes_ = 0;
  std::set<int64_t> stops_;  // Where the weights start that a run does not read through.
  std::atomic<int64_t> read_ahead_to_ = 0;  // An offset in the file.
  std::atomic<int> pins_ = 0;
  int forks_at_pin_ = 0;  // A forked child does not have the threads that hold pins.
};

}  // namespace onnx_memopt::session
