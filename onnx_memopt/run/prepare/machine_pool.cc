#include "onnx_memopt/run/prepare/machine_pool.h"

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/platform/available_memory.h"
#include "onnx_memopt/base/text.h"

namespace onnx_memopt::session {

std::shared_ptr<runtime::Pool> MachinePool() {
  // The system calls the pages of the libraries' code available, though a run needs them.
  constexpr int64_t kBytesForCode = 16 << 20;
  // For the results that the program keeps, and whatever else it does between runs.
  constexpr int64_t kShareForProgram = 4;

  static auto* const last = new std::weak_ptr<runtime::Pool>;
  const std::scoped_lock lock(runtime::SessionsLock());
  if (std::shared_ptr<runtime::Pool> pool = last->lock()) return pool;
  const std::optional<int64_t> available = AvailableBytes();
  if (!available)
    Fail("{} auto cannot be honoured: /proc does not say how much memory there is; give a size",
         Option("--memory"));
  const int64_t bytes = std::max<int64_t>(*available - kBytesForCode, 0);
  if (bytes == 0)
    Fail<CheckFailed>(
        "{} auto leaves no room: only {} is available, and the libraries' code needs {}; free "
        "some memory, or raise the limit of the container or the function",
        Option("--memory"), HumanBytes(*available), HumanBytes(kBytesForCode));
  auto pool =
      std::make_shared<runtime::Pool>(bytes - bytes / kShareForProgram, /*is_automatic=*/true);
  *last = pool;
  return pool;
}

}  // namespace onnx_memopt::session
