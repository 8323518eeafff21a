#pragma once

#include <functional>
#include <memory>
#include <set>
#include <vector>

#include "onnx_memopt/shrink/slice_maps.h"

// Operations at known shapes, some of which run a part at a time. A session plans on these.
//
// A part is the same graph on a shorter input. Every kernel runs as it would on the whole, so it
// pads the cut edges as if they were real ones. The positions that this spoils are not kept:
//
//   input    |aaaaaaaabbbbbbbbcccccccc|
//   part 0   |aaaaaaaa..|                     . is read, and computed wrongly
//   part 1          |..bbbbbbbb..|
//   part 2                 |..cccccccc|
namespace onnx_memopt::parts {

using rewrite::Cut;
using rewrite::Extents;
using rewrite::Few;
using rewrite::Net;
using rewrite::NetTensor;
using rewrite::OpId;
using rewrite::OpOrder;
using rewrite::Range;
using rewrite::Role;
using rewrite::SliceMap;
using rewrite::TensorId;

// Counted in units. A tensor has a whole number of positions in each, so that strides stay in step.
struct Parts {
  int64_t removed = 0;  // By how much a part is shorter than the whole.
  int64_t halo = 0;     // How much is spoilt at the start of a part.
  int64_t reach = 0;  // Where the positions end that a part which is cut at its end can get right.

  int64_t stride() const { return reach - removed - halo; }
  int64_t count() const { return (removed + stride() - 1) / stride() + 1; }
  // The last part is moved back, so that all have one length.
  int64_t Start(int64_t part) const { return std::min(part * stride(), removed); }
  // The positions that a part is the one to provide, of a tensor with this unit and extent.
  Range Owned(int64_t part, int64_t unit, int64_t extent) const {
    const auto end = [&](int64_t of) { return (reach - removed + Start(of)) * unit; };
    return {part == 0 ? 0 : end(part - 1), Start(part) == removed ? extent : end(part)};
  }
};

// How a tensor's bytes lie around a cut: `rows` runs, each of `extent` pieces.
struct Strides {
  int64_t rows = 1;
  int64_t extent = 1;
  int64_t piece_bytes = 0;
};
Strides StridesOf(const NetTensor& tensor, Cut cut);

// What an operation is, beyond the operator that it names.
struct Detail {
  enum class Kind : uint8_t {
    kOperator,
    kGiven,  // Its outputs exist before the work starts.
    kLoop,
    // These three are in a loop's body.
    kTake,   // Makes this part of `whole`.
    kPut,    // Writes what this part owns into `whole`.
    kTotal,  // Reduces what this part owns with `reducer`, and adds that into `whole`.
  };

  Kind kind = Kind::kOperator;
  // Its kernel holds its weights, or it reads only some rows of one. Neither can be cut.
  bool needs_whole_weights = false;
  bool reads_rows = false;
  // The plan also serves shorter operands, so it must run as it is.
  bool grows = false;
  int64_t packing_bytes = 0;  // While its kernel is being made.
  int64_t unread_bytes = 0;   // Of its weights: the experts that a token is not routed to.

  TensorId whole;
  Cut cut;
  int64_t unit = 0;
  OpId reducer;

  Parts parts;
  OpOrder body;
  double seconds = 0;
};

class Work {
 public:
  // A weight's `bytes` are those that reading it brings into the process.
  Net net;
  int threads = 1;
  // Of an operator, at the shapes of its operands.
  std::function<int64_t(const Net&, const rewrite::Op&)> scratch_of;
  // What a tensor takes in memory.
  int64_t (*footprint_of)(const NetTensor&) = nullptr;
  // For the constants that rewrites make up, which are doubles.
  std::vector<std::pair<TensorId, double>> numbers;

  // Parts that are never made. A loop along a second axis takes its tiles straight from the whole,
  // or puts them there, and nothing else may use such a part.
  std::set<TensorId> windows;

  const Detail& operator[](OpId id) const { return details_[id]; }
  OpId Add(rewrite::Op op, Detail detail = {});
  void RollBack(Net::Mark mark);

  // Of the weights that it reads, while it runs.
  int64_t WeightBytes(OpId id) const;

 private:
  IdVector<OpId, Detail> details_;
};

// Live bytes along an order. Tensors from outside it count nothing.
struct Profile {
  std::vector<int64_t> before;  // One more than there are operations.
  std::vector<int64_t> during;

  int64_t peak() const { return during.empty() ? 0 : std::ranges::max(during); }
};
Profile ProfileOf(const Work& work, const OpOrder& order);
// For operations as they would run in a loop: no tensor is kept to the end, and of its weights each
// needs `weight_bytes[position]`.
Profile ProfileInLoop(const Work& work, const OpOrder& order,
                      std::span<const int64_t> weight_bytes);

// Without the operations that nothing needs.
OpOrder WithoutDeadOps(const Work& work, const OpOrder& order);

}  // namespace onnx_memopt::parts
