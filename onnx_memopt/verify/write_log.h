#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace onnx_memopt::verify {

struct ByteRange {
  int64_t begin = 0;
  int64_t end = 0;

  bool Overlaps(ByteRange other) const { return begin < other.end && other.begin < end; }
  bool operator==(const ByteRange&) const = default;
};

// Numbers writes from 1, and tells the last that touched a range, in logarithmic time.
class WriteLog {
 public:
  // Every range that will be written or asked about starts and ends at one of `boundaries`.
  explicit WriteLog(std::vector<int64_t> boundaries);

  int32_t Write(ByteRange range);
  int32_t LastWrite(ByteRange range) const;  // 0 if there was none.
  int32_t writes() const { return writes_; }

 private:
  struct Cell {
    int32_t whole = 0;  // The last write that covered all of this cell's addresses.
    int32_t part = 0;   // The last that covered any, not counting what ancestors record.
  };

  size_t Leaf(int64_t address) const;

  std::vector<int64_t> boundaries_;
  size_t leaves_ = 1;
  // By a hash of the address: a node asks about the same few again and again.
  mutable std::array<std::pair<int64_t, size_t>, 64> recent_leaves_{};
  std::vector<Cell> cells_;
  int32_t writes_ = 0;
};

}  // namespace onnx_memopt::verify
