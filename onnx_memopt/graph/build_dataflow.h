#pragma once

#include <cstdint>
#include <vector>

#include "onnx_memopt/format/reuse.h"
#include "onnx_memopt/graph/dataflow.h"
#include "onnx_memopt/graph/fusion.h"
#include "onnx_memopt/io/model.h"
#include "onnx_memopt/shapes/shapes.h"

namespace onnx_memopt {

// The sum of all planned sizes stays below this, so that no pass can overflow.
inline constexpr int64_t kMaxTotalBytes = int64_t{1} << 60;

struct DataflowOptions {
  int64_t alignment = 64;
  ReuseSet reuse = kDefaultReuse;
  bool keep_inputs = false;
  bool external_io = false;
  bool constants_in_arena = false;
  std::vector<ValueId> kept;
  // State stays in the arena and may be overwritten, whatever the flags above say.
  std::vector<StatePair> state;
  const Target* target = nullptr;
  Fusion fusion;
};

Dataflow BuildDataflow(const Model& model, const Shapes& shapes, const DataflowOptions& options);

}  // namespace onnx_memopt
