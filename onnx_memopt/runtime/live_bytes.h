#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "onnx_memopt/base/id.h"
#include "onnx_memopt/runtime/planned_memory.h"

namespace onnx_memopt::runtime {

// Which bytes some live tensor covers. Tensors may overlap.
class LiveBytes {
 public:
  // Does nothing for a value that is live already.
  void Add(ValueId value, Bytes bytes);
  void Remove(ValueId value);

  int64_t total() const { return total_; }
  std::vector<Bytes> DeadParts(Bytes within) const;

 private:
  void Cover(Bytes bytes, int change);

  std::map<ValueId, Bytes> live_;
  // How many tensors cover each stretch, which ends where the next starts.
  std::map<std::byte*, int> depths_ = {{nullptr, 0}};
  int64_t total_ = 0;
};

}  // namespace onnx_memopt::runtime
