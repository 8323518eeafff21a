#include "onnx_memopt/passes/colouring.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "onnx_memopt/pack/first_fit.h"

namespace onnx_memopt {
namespace {

constexpr int32_t kColoursPerWord = 64;

// Which of one word of colours are in use when: a segment tree over the steps.
class ColoursInUse {
 public:
  explicit ColoursInUse(int32_t steps)
      : leaves_(std::bit_ceil<size_t>(steps)), cells_(2 * leaves_) {}

  uint64_t During(StepRange life) const {
    const size_t first = leaves_ + life.begin;
    const size_t end = leaves_ + life.end;
    uint64_t colours = 0;
    for (size_t left = first, right = end; left < right; left /= 2, right /= 2) {
      if (left % 2 == 1) colours |= cells_[left++].beginning;
      if (right % 2 == 1) colours |= cells_[--right].beginning;
    }
    for (size_t at = first; at > 0; at /= 2) colours |= cells_[at].throughout;
    return colours;
  }

  void Use(StepRange life, uint64_t colour) {
    const size_t first = leaves_ + life.begin;
    const size_t end = leaves_ + life.end;
    for (size_t left = first, right = end; left < right; left /= 2, right /= 2) {
      if (left % 2 == 1) cells_[left++].throughout |= colour;
      if (right % 2 == 1) cells_[--right].throughout |= colour;
    }
    for (size_t at = first; at > 0; at /= 2) cells_[at].beginning |= colour;
  }

 private:
  // Two lives overlap just if one begins during the other.
  struct Cell {
    uint64_t throughout = 0;
    uint64_t beginning = 0;
  };

  size_t leaves_;
  std::vector<Cell> cells_;
};

// With every size 1, the lowest free offset is the lowest free colour.
std::vector<int64_t> ColourByPacking(std::span<const StepRange> lives,
                                     std::span<const int32_t> chosen) {
  pack::Problem problem;
  problem.buffers.reserve(chosen.size());
  for (const int32_t i : chosen) problem.buffers.push_back({lives[i].begin, lives[i].end, 1});
  std::vector<int32_t> order(chosen.size());
  std::iota(order.begin(), order.end(), 0);
  return pack::PlaceInOrder(problem, order);
}

}  // namespace

std::vector<int32_t> ColourInOrder(std::span<const StepRange> lives) {
  std::vector<int32_t> colours(lives.size());
  std::vector<int32_t> left(lives.size());
  std::iota(left.begin(), left.end(), 0);
  int32_t steps = 0;
  for (const StepRange life : lives) steps = std::max(steps, life.end);
  int32_t base = 0;
  // A word at a time is much the faster way, but only while each word serves a fair share.
  for (bool pays = true; pays && !left.empty(); base += kColoursPerWord) {
    ColoursInUse in_use(steps);
    size_t kept = 0;
    for (const int32_t i : left) {
      const int colour = std::countr_one(in_use.During(lives[i]));
      if (colour < kColoursPerWord) {
        in_use.Use(lives[i], uint64_t{1} << colour);
        colours[i] = base + colour;
      } else {
        left[kept++] = i;
      }
    }
    pays = left.size() - kept >= left.size() / 8;
    left.resize(kept);
  }
  if (left.empty()) return colours;
  const std::vector<int64_t> rest = ColourByPacking(lives, left);
  for (size_t i = 0; i < left.size(); ++i) colours[left[i]] = base + static_cast<int32_t>(rest[i]);
  return colours;
}

}  // namespace onnx_memopt
