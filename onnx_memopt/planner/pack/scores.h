#pragma once

#include <bit>
#include <cstdint>
#include <random>

// Heuristics score in integers and draw no library distribution, so that every machine agrees.
// No call has a draw in two of its arguments: x86-64 evaluates them from the right, and Arm from
// the left.
namespace onnx_memopt::pack {

using Random = std::mt19937_64;

inline int64_t Below(Random& random, int64_t limit) { return random() % limit; }

// The score of a factor of two.
inline constexpr int64_t kOctave = int64_t{1} << 23;

// About log2(value) octaves, and 0 for 0.
inline int64_t LogScore(int64_t value) {
  return value == 0 ? 0 : std::bit_cast<int32_t>(static_cast<float>(value)) - 127 * kOctave;
}

// Ranks by length alone if `size_percent` is 0, by area at 50 and by size at 100.
inline int64_t BulkScore(int64_t size, int64_t length, int64_t size_percent) {
  return (size_percent * LogScore(size) + (100 - size_percent) * LogScore(length)) / 100;
}

// 1, 1, 2, 1, 1, 2, 4, ... from index 1: Luby's lengths of run, for when none is known to be best.
inline int64_t Luby(uint64_t index) {
  while (!std::has_single_bit(index + 1)) index -= std::bit_floor(index) - 1;
  return (index + 1) / 2;
}

}  // namespace onnx_memopt::pack
