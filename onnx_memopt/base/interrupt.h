#pragma once

namespace onnx_memopt {

// While this lives, searches on its thread call `check` now and then, and end if that throws. What
// it throws must be no Error, which a search may take for a failed candidate.
class InterruptScope {
 public:
  explicit InterruptScope(void (*check)());
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  void (*outer_)();
};

// Cheap enough for a search's outer loops.
void CheckForInterrupt();

}  // namespace onnx_memopt
