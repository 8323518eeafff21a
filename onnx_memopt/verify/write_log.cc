#include "onnx_memopt/verify/write_log.h"

#include <algorithm>
#include <bit>
#include <boost/sort/pdqsort/pdqsort.hpp>

namespace onnx_memopt::verify {

WriteLog::WriteLog(std::vector<int64_t> boundaries) : boundaries_(std::move(boundaries)) {
  boost::sort::pdqsort(boundaries_.begin(), boundaries_.end());
  boundaries_.erase(std::ranges::unique(boundaries_).begin(), boundaries_.end());
  leaves_ = std::bit_ceil(boundaries_.size());
  cells_.resize(2 * leaves_);
}

size_t WriteLog::Leaf(int64_t address) const {
  auto& [known, leaf] = recent_leaves_[static_cast<uint64_t>(address) * 0x9E3779B97F4A7C15 >> 58];
  if (leaf == 0 || known != address) {
    known = address;
    leaf = leaves_ + (std::ranges::lower_bound(boundaries_, address) - boundaries_.begin());
  }
  return leaf;
}

int32_t WriteLog::Write(ByteRange range) {
  ++writes_;
  if (range.begin == range.end) return writes_;
  const size_t first = Leaf(range.begin);
  const size_t end = Leaf(range.end);
  for (size_t left = first, right = end; left < right; left /= 2, right /= 2) {
    if (left % 2 == 1) cells_[left++] = {writes_, writes_};
    if (right % 2 == 1) cells_[--right] = {writes_, writes_};
  }
  for (size_t left = first, right = end - 1; left > 0; left /= 2, right /= 2) {
    cells_[left].part = cells_[right].part = writes_;
  }
  return writes_;
}

int32_t WriteLog::LastWrite(ByteRange range) const {
  if (range.begin == range.end) return 0;
  const size_t first = Leaf(range.begin);
  const size_t end = Leaf(range.end);
  int32_t last = 0;
  // Products, since a branch here could not be predicted.
  for (size_t left = first, right = end; left < right; left = (left + 1) / 2, right /= 2) {
    last = std::max(last, cells_[left].part * static_cast<int32_t>(left % 2));
    last = std::max(last, cells_[right - 1].part * static_cast<int32_t>(right % 2));
  }
  for (size_t left = first, right = end - 1; left > 0; left /= 2, right /= 2) {
    last = std::max(last, std::max(cells_[left].whole, cells_[right].whole));
  }
  return last;
}

}  // namespace onnx_memopt::verify
