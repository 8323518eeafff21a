#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onnx_memopt/error.h"

namespace onnx_memopt {

// One arena, by each tensor's `offset`; or a buffer for each `storage`.
enum class MemoryLayout : uint8_t { kArena, kStorages };

struct ExecutorOptions {
  MemoryLayout layout = MemoryLayout::kArena;
  // The executors of a process that ask for more than one share a pool, and must agree on its size.
  int threads = 1;
};

// A tensor in row-major order, on bytes that it does not own.
struct TensorView {
  int32_t element_type = 0;  // As in ONNX's TensorProto.DataType: 1 is float, 7 is int64.
  std::vector<int64_t> shape;
  std::span<std::byte> bytes;

  template <typename T>
  std::span<T> As() const {
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
};

// Runs a planned model inside its plan, on ONNX Runtime's kernels. Load once, run many times:
//
//   Executor executor("planned.onnx");
//   std::ranges::copy(pixels, executor.Input("image").As<float>().begin());
//   executor.Run();
//   std::span<float> scores = executor.Output("scores").As<float>();
//
// One thread at a time may use an executor. Every function throws Error on bad use.
class Executor {
 public:
  // Verifies the plan, and throws CheckFailed if it is stale or unsafe.
  explicit Executor(const std::filesystem::path& planned_model,
                    const ExecutorOptions& options = {});
  Executor(Executor&&) noexcept;
  Executor& operator=(Executor&&) noexcept;
  ~Executor();

  // The inputs that have no default, and the outputs; the training step's come last.
  std::vector<std::string> InputNames() const;
  std::vector<std::string> OutputNames() const;
  int64_t PlannedBytes() const;

  // Where to write an input. A run may overwrite its inputs, so each run needs them again, unless
  // the plan keeps them or they are state. Writing one may overwrite the last run's outputs.
  TensorView Input(std::string_view name);
  // Copies an input there. Refuses a type or shape that the plan does not allow.
  void SetInput(std::string_view name, int32_t element_type, std::span<const int64_t> shape,
                std::span<const std::byte> bytes);

  void Run();
  // Runs the model and then the step in its `training_info`, which updates the weights in place.
  void Train();

  // An output, a kept tensor or a state, where the last run left it.
  TensorView Output(std::string_view name);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace onnx_memopt
