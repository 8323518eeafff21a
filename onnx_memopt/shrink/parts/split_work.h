#pragma once

#include "onnx_memopt/shrink/parts/work.h"

// Chooses the loops, with an effort that suits the length of the run.
namespace onnx_memopt::parts {

struct Split {
  OpOrder order;
  int64_t peak = 0;
  double seconds = 0;
};

Split Unsplit(const Work& work, OpOrder order);

// As little memory as is found within `most_slowdown` times the time of the whole.
Split SplitWhileCheap(Work& work, const Split& whole, double most_slowdown);

// Within `room`, in as little time as is found.
std::optional<Split> SplitToFit(Work& work, const Split& whole, int64_t room);

// The least memory that is found in any time, starting from `known`. Its peak is a room in which
// SplitToFit succeeds.
Split SplitUtterly(Work& work, const Split& whole, const Split& known, int64_t too_little);

}  // namespace onnx_memopt::parts
