/* A whole runtime for a small CNN: eight float kernels, one static array, no heap and no parser.
 * It reads the input's raw floats from standard input and prints the output.
 *
 *   onnx-memopt plan models/small_cnn.onnx -o planned.onnx
 *   onnx-memopt export planned.onnx --format c --weights -o model.h
 *   cc -std=c99 -O2 -I. examples/tiny_runtime/tiny_runtime.c -lm -o tiny_runtime
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

#if MODEL_REQUIRES_ADDTO || MODEL_REQUIRES_FUSED
#error This runtime neither adds into outputs nor fuses nodes.
#endif

MEMOPT_ALIGNED(MODEL_ALIGNMENT) static float arena[(MODEL_ARENA_BYTES + 3) / 4];

typedef struct {
  float* data;
  const int64_t* shape;
  int rank;
  size_t count;
} tensor;

static void require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "tiny_runtime: no support for this %s\n", what);
  exit(1);
}

/* All that the plan asks of a runtime: each tensor lies at its offset. */
static tensor tensor_at(int32_t index) {
  const memopt_tensor* entry = &model_plan()->tensors[index];
  const int in_arena = entry->place == MEMOPT_IN_ARENA;
  const tensor found = {in_arena ? arena + entry->offset / 4 : (float*)entry->data, entry->shape,
                        entry->rank, entry->bytes / 4};
  require(entry->type == 1 && found.data != NULL, "tensor");
  return found;
}

static tensor input(const memopt_node* node, int slot) { return tensor_at(node->inputs[slot]); }

static int64_t attribute(const memopt_node* node, const char* name, int index, int64_t otherwise) {
  for (int i = 0; i < node->attribute_count; ++i) {
    if (strcmp(node->attributes[i].name, name) == 0) return node->attributes[i].ints[index];
  }
  return otherwise;
}

/* The input row or column under one tap of a window, or -1 in the padding. */
static int64_t tap(const memopt_node* node, int axis, int64_t at, int64_t step, int64_t extent) {
  const int64_t place = at * attribute(node, "strides", axis, 1) -
                        attribute(node, "pads", axis, 0) +
                        step * attribute(node, "dilations", axis, 1);
  return place >= 0 && place < extent ? place : -1;
}

static void conv(const memopt_node* node, tensor y) {
  const tensor x = input(node, 0), w = input(node, 1), bias = input(node, 2);
  const int64_t height = x.shape[2], width = x.shape[3], plane = y.shape[2] * y.shape[3];
  require(x.shape[0] == 1 && w.shape[1] == x.shape[1], "Conv");
  for (size_t i = 0; i < y.count; ++i) y.data[i] = bias.data[i / plane];
  for (int64_t at = 0; at < plane; ++at) {
    for (int64_t k = 0; k < w.shape[2] * w.shape[3]; ++k) {
      const int64_t row = tap(node, 0, at / y.shape[3], k / w.shape[3], height);
      const int64_t column = tap(node, 1, at % y.shape[3], k % w.shape[3], width);
      if (row < 0 || column < 0) continue;
      for (int64_t out = 0; out < w.shape[0]; ++out) {
        for (int64_t in = 0; in < w.shape[1]; ++in) {
          y.data[out * plane + at] += x.data[(in * height + row) * width + column] *
                                      w.data[(out * w.shape[1] + in) * w.shape[2] * w.shape[3] + k];
        }
      }
    }
  }
}

static void max_pool(const memopt_node* node, tensor y) {
  const tensor x = input(node, 0);
  const int64_t rows = attribute(node, "kernel_shape", 0, 1);
  const int64_t columns = attribute(node, "kernel_shape", 1, 1);
  for (size_t i = 0; i < y.count; ++i) {
    const float* plane = x.data + i / (y.shape[2] * y.shape[3]) * x.shape[2] * x.shape[3];
    y.data[i] = -INFINITY;
    for (int64_t k = 0; k < rows * columns; ++k) {
      const int64_t row = tap(node, 0, i / y.shape[3] % y.shape[2], k / columns, x.shape[2]);
      const int64_t column = tap(node, 1, i % y.shape[3], k % columns, x.shape[3]);
      if (row >= 0 && column >= 0) y.data[i] = fmaxf(y.data[i], plane[row * x.shape[3] + column]);
    }
  }
}

static void global_average_pool(const memopt_node* node, tensor y) {
  const tensor x = input(node, 0);
  const size_t plane = x.count / y.count;
  for (size_t i = 0; i < y.count; ++i) {
    y.data[i] = 0;
    for (size_t k = 0; k < plane; ++k) y.data[i] += x.data[i * plane + k] / (float)plane;
  }
}

static void gemm(const memopt_node* node, tensor y) {
  const tensor x = input(node, 0), w = input(node, 1), bias = input(node, 2);
  require(node->attribute_count == 0 && x.shape[0] == 1, "Gemm");
  for (size_t i = 0; i < y.count; ++i) {
    y.data[i] = bias.data[i];
    for (size_t k = 0; k < x.count; ++k) y.data[i] += x.data[k] * w.data[k * y.count + i];
  }
}

/* The next three may run in place: each reads an element before it writes that element. */

static void relu(const memopt_node* node, tensor y) {
  const tensor x = input(node, 0);
  for (size_t i = 0; i < y.count; ++i) y.data[i] = fmaxf(x.data[i], 0);
}

static void add(const memopt_node* node, tensor y) {
  const tensor a = input(node, 0), b = input(node, 1);
  require(a.count == b.count, "Add");
  for (size_t i = 0; i < y.count; ++i) y.data[i] = a.data[i] + b.data[i];
}

static void softmax(const memopt_node* node, tensor y) {
  const tensor x = input(node, 0);
  float most = -INFINITY, sum = 0;
  require(x.rank == 2 && x.shape[0] == 1, "Softmax");
  for (size_t i = 0; i < y.count; ++i) most = fmaxf(most, x.data[i]);
  for (size_t i = 0; i < y.count; ++i) sum += y.data[i] = expf(x.data[i] - most);
  for (size_t i = 0; i < y.count; ++i) y.data[i] /= sum;
}

/* For Flatten and Concat. The source may be the destination, so this is memmove and not memcpy. */
static void join(const memopt_node* node, tensor y) {
  require(y.shape[0] == 1 && attribute(node, "axis", 0, 1) == 1, node->op_type);
  for (int slot = 0; slot < node->input_count; ++slot) {
    const tensor part = input(node, slot);
    memmove(y.data, part.data, part.count * sizeof(float));
    y.data += part.count;
  }
}

static const struct {
  const char* op_type;
  void (*run)(const memopt_node*, tensor);
} kernels[] = {
    {"Conv", conv},       {"MaxPool", max_pool}, {"GlobalAveragePool", global_average_pool},
    {"Gemm", gemm},       {"Relu", relu},        {"Add", add},
    {"Softmax", softmax}, {"Flatten", join},     {"Concat", join}};

static void run(const memopt_node* node) {
  size_t k = 0;
  while (strcmp(kernels[k].op_type, node->op_type) != 0) {
    require(++k < sizeof kernels / sizeof kernels[0], node->op_type);
  }
  kernels[k].run(node, tensor_at(node->outputs[0]));
}

int main(void) {
  const memopt_model* model = model_plan();
  const tensor x = tensor_at(model->graphs[0].inputs[0]);
  const tensor y = tensor_at(model->graphs[0].outputs[0]);
  if (fread(x.data, sizeof(float), x.count, stdin) != x.count) {
    fprintf(stderr, "tiny_runtime: give %zu floats on standard input\n", x.count);
    return 1;
  }
  for (int32_t i = 0; i < model->inference_node_count; ++i) {
    if (model->nodes[i].action == MEMOPT_RUN) run(&model->nodes[i]);
  }
  for (size_t i = 0; i < y.count; ++i) printf("%.9g\n", y.data[i]);
  return 0;
}
