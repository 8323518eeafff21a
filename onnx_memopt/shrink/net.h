#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "onnx_memopt/base/id.h"
#include "onnx_memopt/model/io/element_type.h"
#include "onnx_memopt/model/io/model.h"
#include "onnx_memopt/plan/format/reuse.h"
#include "onnx_memopt/shrink/open_dims.h"

// The main graph in a form that is cheap to rewrite many thousand times.
namespace onnx_memopt::rewrite {

template <typename T>
using Few = boost::container::small_vector<T, 4>;
using Extents = Few<int64_t>;
using TensorId = Id<struct TensorTag>;
using OpId = Id<struct OpTag>;
// The operations that make activations, in running order. The rest are made when first needed.
using OpOrder = std::vector<OpId>;

inline constexpr int64_t kMaxShapeElements = 16;
// Earlier opsets broadcast by other rules.
inline constexpr int64_t kFirstSlicedOpset = 7;

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  auto operator<=>(const Range&) const = default;
};

// Where a tensor is sliced. The axis is seen as [outer, extent], and a slice takes the same range
// of each outer block: the heads of a joint query, key and value projection have outer = 3.
struct Cut {
  int32_t axis = -1;
  int64_t outer = 1;

  explicit operator bool() const { return axis >= 0; }
  auto operator<=>(const Cut&) const = default;
};

enum class Role : uint8_t {
  kActivation,
  kShape,  // A few numbers that shapes decide.
  kFolded,
  kWeight,
};

struct NetTensor {
  Extents dims;
  int64_t bytes = 0;  // In the arena.
  ElementType type = ElementType::kUndefined;
  Role role = Role::kActivation;
  ValueId source;                // The model's value that it is, or is a part or a copy of.
  bool original = false;         // It is `source` itself.
  bool exact = true;             // `dims` are known.
  bool kept = false;             // Intact at the end.
  bool named = false;            // An option names it, so it must survive.
  bool chained = false;          // Inside a chain that runtimes fuse: nothing may come between.
  bool fused = false;            // The target does fuse it, so it has no bytes.
  bool scaled_per_axis = false;  // Quantized from, or dequantized to, with several scales.
  bool divisible = false;        // A weight that may be replaced by its parts.
  bool absent = false;           // A weight whose file is missing.
  int32_t block_channels = 0;    // Of an image in ONNX Runtime's blocked layout.
  OpId maker;                    // Of what is no activation.
  std::optional<Extents> literal;

  // Of a part of a weight.
  TensorId whole;
  Cut cut;
  Range range;

  int32_t rank() const { return static_cast<int32_t>(dims.size()); }
  int64_t Elements() const { return Product(0, rank()); }
  int64_t Product(int32_t first_axis, int32_t end_axis) const;
  int64_t Extent(Cut at) const { return dims[at.axis] / at.outer; }
  bool IsContiguous(Cut at) const { return Product(0, at.axis) * at.outer == 1; }
  bool IsConstant() const { return role >= Role::kFolded; }
};

struct Attribute {
  std::string_view name;
  Extents ints;  // Empty removes the node's own.
  bool is_list = true;
};

struct Inner;
struct OperatorRule;

struct Op {
  std::string_view type;
  const Node* node = nullptr;  // Null for one that a rewrite made up.
  const OperatorRule* rule = nullptr;
  Few<TensorId> inputs;  // Then what its subgraphs capture.
  Few<TensorId> outputs;
  std::vector<Attribute> changes;
  std::shared_ptr<const Inner> inner;
  int64_t scratch = 0;
  uint8_t overwrites = 0;        // Bit i: the first output may take the bytes of input i.
  bool is_view = false;          // Its outputs are windows on its first input.
  bool lays_end_to_end = false;  // Its operands can be written straight into its output.
  bool pinned = false;           // It has subgraphs or side effects: nothing moves past it.

  TensorId Input(size_t slot) const { return slot < inputs.size() ? inputs[slot] : TensorId(); }
  int64_t Int(std::string_view name, int64_t otherwise) const;
  std::span<const int64_t> Ints(std::string_view name) const;
  std::string_view String(std::string_view name, std::string_view otherwise) const;
  void Set(Attribute change);
};

// All tensors and operations of the original and of every rewrite tried so far: an OpOrder picks
// one model out of them. Adding to it invalidates references.
class Net {
 public:
  struct Mark {
    size_t tensors = 0;
    size_t ops = 0;
  };

  IdVector<TensorId, NetTensor> tensors;  // The first are the model's values, in order.
  IdVector<OpId, Op> ops;
  OpenDims open_dims;
  std::set<ValueId> assumed_defaults;  // Inputs whose default values decide a size.
  int64_t opset = 0;
  int64_t alignment = 1;
  bool for_stock_runtime = false;  // Its memory in ONNX Runtime is what counts, and not its arena.
  bool is_run_as_it_is = false;    // No optimizer will see it, and fold what is constant.
  // The predicted peak of the original in ONNX Runtime. While it is set, no rewrite may need more
  // there.
  std::optional<int64_t> stock_peak;
  ReuseSet reuse;  // What the Slices, Concats and Adds that rewrites make up may do.
  // The workspace of a tile whose whole has one.
  std::function<int64_t(const Op&)> scratch_of;

  const NetTensor& operator[](TensorId id) const { return tensors[id]; }
  const Op& operator[](OpId id) const { return ops[id]; }

  Mark Now() const { return {tensors.size(), ops.size()}; }
  void RollBack(Mark mark);

  // An axis as an expression over the open dimensions, and those that it depends on.
  Expr Symbolic(TensorId id, int32_t axis) const;
  DimSet DimsBehind(TensorId id, int32_t axis) const;

  TensorId AddCopy(TensorId of);
  TensorId AddPart(TensorId of, Cut cut, int64_t length);
  // A list of numbers, as int64 or float.
  TensorId AddLiteral(Extents numbers, ElementType type = ElementType::kInt64);
  OpId AddSlice(TensorId input, int32_t axis, Range range, TensorId output);
  OpId AddConcat(const Few<TensorId>& inputs, int32_t axis, TensorId output);
  OpId AddSum(TensorId total, TensorId term, TensorId output);

  bool SliceIsView(TensorId input, int32_t axis, int64_t begin) const;
  // Sets `lays_end_to_end` for a Concat.
  void ClassifyConcat(Op& op) const;
};

// Integers as they are; of scales, the whole numbers, with 0 for any other.
std::optional<Extents> LiteralOf(const ValueShape& shape);

inline TensorId TensorOf(ValueId value) { return value ? TensorId(value.index()) : TensorId(); }

// The same operations, in the order in which ONNX Runtime would run them.
OpOrder InDepthFirstOrder(const Net& net, const OpOrder& ops);

// Who makes and reads a tensor, as positions in a schedule.
struct Use {
  int32_t made = -1;
  int32_t last_read = -1;  // Past the end if it is kept.
  int32_t reads = 0;       // One for each operand slot, the makers of constants included.
};

IdVector<TensorId, Use> FindUses(const Net& net, const OpOrder& schedule);

}  // namespace onnx_memopt::rewrite
