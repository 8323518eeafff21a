/* Lists a planned model's tensors, through the reader library.
 *
 *   cc -std=c99 examples/read_plan.c -lonnx_memopt_reader -o read_plan
 */
#include <inttypes.h>
#include <onnx_memopt/reader.h>
#include <stdio.h>

int main(int argc, char** argv) {
  onnx_memopt_plan* plan;
  const onnx_memopt_tensor* tensor;
  if (argc != 2) {
    fprintf(stderr, "usage: read_plan PLANNED.onnx\n");
    return 2;
  }
  if (onnx_memopt_open_file(argv[1], ONNX_MEMOPT_BASIC, &plan) != ONNX_MEMOPT_OK) {
    fprintf(stderr, "%s\n", onnx_memopt_last_error());
    return 1;
  }
  printf("arena %" PRId64 "\n", onnx_memopt_get_info(plan)->arena_bytes);
  for (size_t i = 0; (tensor = onnx_memopt_tensor_at(plan, i)) != NULL; ++i) {
    printf("%" PRId64 " %" PRId64 " %s\n", tensor->offset, tensor->bytes, tensor->name);
  }
  onnx_memopt_close(plan);
  return 0;
}
