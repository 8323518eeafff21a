#include <onnx_memopt/reader.h>

int64_t ArenaBytesInC(const char* planned_model) {
  onnx_memopt_plan* plan = NULL;
  if (onnx_memopt_open_file(planned_model, ONNX_MEMOPT_BASIC, &plan) != ONNX_MEMOPT_OK) return -1;
  const int64_t bytes = onnx_memopt_get_info(plan)->arena_bytes;
  onnx_memopt_close(plan);
  return bytes;
}
