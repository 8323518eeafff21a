#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "onnx_memopt/run/session/kernel_cache.h"
#include "onnx_memopt/shrink/parts/cut_region.h"

// A phase is a run of nodes whose shapes are all known when it starts. It ends where the data
// decides a size or a branch. It is planned for the shapes that arrive, and never changes
// afterwards.
//
// A decoder's cache is longer for each token. So a phase may serve a stretch of lengths: it is
// planned for the longest, and a run whose cache is shorter by some `slack` takes a multiple of
// that off each size that grows.
namespace onnx_memopt::session {

using parts::Extents;
using parts::Few;

// The values of a run so far. A weight's is empty, unless the caller has replaced it.
using Values = IdVector<ValueId, runtime::ValueRef>;

// The tensors of a phase lie in numbered registers.
using Register = int32_t;
inline constexpr Register kNoRegister = -1;
inline constexpr int64_t kBytesPerConstant = 512;

inline std::span<const int64_t> SpanOf(const Extents& dims) { return {dims.data(), dims.size()}; }

// Numbers, and by how much each grows with the cache's length.
struct Growing {
  Extents longest;
  std::vector<int64_t> slopes;  // Empty if none grows.

  Extents At(int64_t slack) const;
  bool operator<(const Growing& other) const {
    return std::tie(longest, slopes) < std::tie(other.longest, other.slopes);
  }
};

struct Result {
  Register to = kNoRegister;
  ElementType type = ElementType::kUndefined;
  Growing dims;
  // If these bytes become an output of the model: its position, and its own shape.
  std::optional<size_t> output;
  Growing output_dims;
  bool starts_as_zeros = false;  // Its kernel may leave some of it unwritten.
};

struct WeightUse {
  Weights::Stretch* stretch = nullptr;
  Register from = kNoRegister;
  bool keeps = false;
};

struct Step {
  enum class Kind : uint8_t {
    kKernel,
    kLone,  // A kernel whose outputs only it can tell, and allocates.
    kView,
    kCopy,
    kRows,    // A Gather from the file of weights.
    kRecur,   // A recurrent layer, called for `unit` time steps at a time.
    kAttend,  // Causal attention with a cache, called for `unit` tokens at a time.
    kRoute,   // A mixture of experts, called for at most `unit` tokens at a time.
    kLoop,
    kChain,  // One kernel that does what its body does. See chains.h.
    kTake,   // These three are as in parts::Detail. Their first input is the whole.
    kPut,
    kTotal,
    kWindow,  // In place of a Take or a Put whose part is never made.
  };

  Kind kind = Kind::kKernel;
  bool keeps_type = false;  // Of a view.
  NodeId node;              // For messages. Not every step has one.
  Kernel* kernel = nullptr;
  int64_t scratch = 0;
  int64_t heap = 0;  // What its kernel takes of that from malloc.
  int64_t packing_bytes = 0;
  Few<Register> inputs;
  boost::container::small_vector<Result, 1> results;
  Few<Register> overwritable;  // Inputs that are not needed afterwards.
  Few<Register> dying;
  boost::container::small_vector<WeightUse, 1> weights;

  // What only the kinds from kRecur on have.
  struct Parted {
    parts::Parts parts;
    std::vector<Step> body;
    parts::Cut cut;
    parts::Strides strides;  // Of the whole.
    int64_t unit = 0;
    int64_t length = 0;  // Of a part.
    bool is_view = false;
    bool is_written = false;  // Of a window.
    // Of a recurrent layer, whose last results are their next values. Of attention: the two caches
    // and their two lengths.
    Few<size_t> state_inputs;
    std::vector<std::span<Weights::Stretch* const>> experts;  // For each operand that has them.
    Few<size_t> by_row;  // A mixture's other inputs with a row for each token.
    bool keeps_experts = true;
    Kernel* combine = nullptr;
    Kernel* weigh = nullptr;  // For a mean.
  };
  std::unique_ptr<Parted> parted;
};

// What a phase takes for granted of a value that exists when it starts.
struct Premise {
  ValueId value;
  bool is_set = true;  // An initializer that the caller may replace is not.
  ValueKind kind = ValueKind::kTensor;
  ElementType type = ElementType::kUndefined;
  std::vector<int64_t> shape;
  bool is_only_owner = false;
  std::optional<std::string> bytes;  // If they decide a size.

  uint32_t growing_axes = 0;  // One bit for each. They are shorter than in `shape` by the slack.

  // Whether it holds of all but the sizes of the axes.
  bool IsLike(const runtime::ValueRef& now) const;
};

// A tensor of these whole numbers.
runtime::ValueRef Filled(ElementType type, const Extents& dims, const Extents& numbers);

// What is live at a phase's peak.
struct Peak {
  int64_t bytes = 0;
  int64_t scratch = 0;  // These two are among the bytes.
  int64_t window = 0;
  NodeId node;
};

struct Phase {
  // Nothing unless the phase serves these values.
  std::optional<int64_t> SlackFor(const Values& values) const;
  std::vector<runtime::ValueRef> RegistersAt(int64_t slack) const;

  std::vector<Premise> premises;
  int64_t most_slack = 0;
  size_t end = 0;  // The position of the first node after it.

  std::vector<runtime::ValueRef> registers;  // As they start: constants, and otherwise empty.
  struct GrowingConstant {
    Register to = kNoRegister;
    ElementType type = ElementType::kUndefined;
    Extents dims;
    Growing elements;
  };
  std::vector<GrowingConstant> growing_constants;
  struct Link {
    ValueId value;
    Register to = kNoRegister;
  };
  std::vector<Link> loads;
  std::vector<Link> stores;
  std::vector<Step> steps;
  std::vector<Weights::Stretch*> streamed;

  Peak peak;
  int64_t given_bytes = 0;   // Of the values that it takes over. They are part of its peak.
  int64_t output_bytes = 0;  // Of the model's outputs that it makes.
  int64_t kept_weight_bytes = 0;
  int64_t packed_bytes = 0;  // An estimate.
  // It was planned for this much room, and would be faster with more.
  std::optional<int64_t> squeezed_into;
  std::vector<std::string> loops;  // In words.
  // Calling its kernels one at a time would take longer than their work.
  bool is_light = false;
  // Set for one kernel that allocates its own outputs: the most that its strings take from the
  // heap.
  std::optional<int64_t> lone_string_bytes;
  int64_t own_bytes = 0;  // What it takes itself.
};

}  // namespace onnx_memopt::session
