#pragma once

#include <onnxruntime_c_api.h>

#include <memory>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/runtime/ort_library.h"

namespace onnx_memopt::runtime {

template <typename T>
using OrtHandle = std::unique_ptr<T, void (*)(T*)>;

inline void Check(OrtStatus* status) {
  if (status == nullptr) return;
  const OrtHandle<OrtStatus> owned(status, Api().ReleaseStatus);
  FailWithOrtMessage(Api().GetErrorMessage(status));
}

// Calls a function of the C API whose last parameter is its result.
template <typename Result, typename Function, typename... Arguments>
Result Get(Function function, Arguments... arguments) {
  Result result{};
  Check(function(arguments..., &result));
  return result;
}

}  // namespace onnx_memopt::runtime
