#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "onnx_memopt/model/io/element_type.h"
#include "onnx_memopt/model/io/model.h"

// What each of ONNX Runtime's CPU kernels takes besides its inputs and outputs, from its source.
namespace onnx_memopt::stock {

// An omitted one has no type.
struct Operand {
  ElementType type = ElementType::kUndefined;
  std::span<const int64_t> dims;

  int64_t Elements(size_t first_axis = 0) const;
  int64_t Bytes() const { return BytesOf(type, Elements()); }
};

struct KernelRun {
  const Node& node;
  std::span<const Operand> inputs;
  std::span<const Operand> outputs;  // Empty where only the run can tell them.
  int threads = 1;

  Operand In(size_t slot) const { return slot < inputs.size() ? inputs[slot] : Operand(); }
};

// What a kernel does with an operand that is constant when the kernel is made.
enum class Packing : uint8_t {
  kNone,
  kOptional,  // It keeps a copy in its own layout, but can be as fast without.
  kNeeded,    // Without that copy it is many times slower, or cannot run.
  kUnknown,   // It may need one, and may even write to what it keeps.
};

struct KernelFacts {
  Packing packing = Packing::kNone;
  // Whether it does enough work on each element to be worth threads of its own on any machine.
  bool is_heavy = false;
  // The most that it asks of its allocator. Null if that is not known.
  int64_t (*scratch)(const KernelRun&) = nullptr;
  // The most that it takes from malloc, where no allocator sees it. Null for next to nothing.
  int64_t (*heap)(const KernelRun&) = nullptr;
  // For padded positions, its first output shows whatever lay in its scratch or in that output.
  bool reads_unwritten = false;
};

const KernelFacts& FactsOf(const Node& node);

// Whether it is a mixture of experts that reads, for each row of its first input, only the `k`
// experts with the highest numbers in that row of its second.
bool RoutesToExperts(const Node& node);

// On Arm, whether the optimizer might move the channels of this model's floating-point images to
// the last axis. The operators that it then writes are not in this table, and cannot run in parts.
bool MayPutChannelsLast(const Model& model);

// The configuration entry that the kernels need on this processor, for the table to hold.
std::optional<std::pair<std::string, std::string>> EntryForLimits();

// Nothing if it is not known.
std::optional<int64_t> MostScratch(const KernelRun& run);
int64_t MostHeap(const KernelRun& run);
// What its kernel is expected to take while it packs weights of this size, besides those weights.
int64_t PackingBytes(const Node& node, ElementType input_type, int64_t weight_bytes);

}  // namespace onnx_memopt::stock
