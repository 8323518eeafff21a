#include "onnx_memopt/base/interrupt.h"

#include <chrono>
#include <utility>

namespace onnx_memopt {
namespace {

using Clock = std::chrono::steady_clock;

// A check may have to wait for a lock, as Python's does.
constexpr std::chrono::milliseconds kPause{100};

thread_local void (*current_check)() = nullptr;
thread_local Clock::time_point next_check;

}  // namespace

InterruptScope::InterruptScope(void (*check)()) : outer_(std::exchange(current_check, check)) {
  next_check = Clock::now() + kPause;
}

InterruptScope::~InterruptScope() { current_check = outer_; }

void CheckForInterrupt() {
  if (current_check == nullptr || Clock::now() < next_check) return;
  current_check();
  next_check = Clock::now() + kPause;
}

}  // namespace onnx_memopt
