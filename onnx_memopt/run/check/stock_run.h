#pragma once

#include <cstdint>

#include "onnx_memopt/model/io/model.h"
#include "onnx_memopt/model/tensor/array.h"

namespace onnx_memopt::runtime {

struct StockRun {
  double load_seconds = 0;
  double run_seconds = 0;  // The least of a few runs.
  int64_t run_bytes = 0;   // How far those runs raised the resident memory.
};

// Runs the model in a default ONNX Runtime session, on one thread. Throws Error if that fails.
StockRun MeasureStockRun(const Model& model, const Feeds& feeds);

}  // namespace onnx_memopt::runtime
