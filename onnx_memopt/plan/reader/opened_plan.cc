#include "onnx_memopt/plan/reader/opened_plan.h"

#include <algorithm>
#include <bit>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/element_type.h"

namespace onnx_memopt::reader {
namespace {

// Two for each level of nesting, and far more than the planner allows.
constexpr int64_t kMaxScopeSlashes = 256;

void Require(bool holds, std::string_view name, std::string_view fault) {
  if (!holds) Fail("the plan is damaged: {} {}", Quoted(name), fault);
}

onnx_memopt_info InfoOf(const Plan& plan) {
  Require(std::has_single_bit(static_cast<uint64_t>(plan.alignment)), "alignment",
          "is no power of two");
  uint32_t required = 0;
  for (int bit = 0; const bool has : plan.Requirements()) required |= uint32_t{has} << bit++;
  return {.arena_bytes = plan.arena_bytes,
          .alignment = plan.alignment,
          .lower_bound = plan.lower_bound,
          .first_training_node = plan.first_training_node.value_or(-1),
          .fingerprint = plan.fingerprint.c_str(),
          .target = plan.target_name.c_str(),
          .required = required,
          .keep_inputs = plan.keep_inputs ? 1 : 0,
          .tensor_count = plan.tensors.size(),
          .storage_count = plan.storages.size()};
}

void AddMemories(onnx_memopt_plan& opened) {
  const Plan& plan = opened.plan;
  if (plan.memories.empty())
    opened.memories.push_back({"arena", 0, plan.arena_bytes, plan.alignment});
  for (const PlannedMemory& memory : plan.memories) {
    Require(memory.base <= plan.arena_bytes - memory.bytes, memory.name, "lies outside the arena");
    opened.memories.push_back({memory.name.c_str(), memory.base, memory.bytes, memory.alignment});
  }
}

// `entry` is a tensor or scratch.
template <typename Entry>
void CheckPlace(const onnx_memopt_plan& opened, std::string_view name, const Entry& entry,
                int64_t storage_offset) {
  const Plan& plan = opened.plan;
  Require(entry.memory < std::ssize(opened.memories), name, "is in no memory");
  const onnx_memopt_memory& memory = opened.memories[entry.memory];
  Require(entry.offset >= memory.base && entry.offset - memory.base <= memory.bytes - entry.bytes,
          name, "lies outside the arena");
  Require(entry.storage < std::ssize(plan.storages) &&
              storage_offset <= plan.storages[entry.storage] - entry.bytes,
          name, "lies outside its storage");
  Require(entry.offset % plan.alignment == 0 && storage_offset % plan.alignment == 0, name,
          "is not aligned");
}

void CheckShape(const PlannedTensor& tensor) {
  if (!tensor.shape || tensor.bound) return;
  Require(std::ranges::count(*tensor.shape, -1) == 0, tensor.name, "has an unknown dimension");
  if (std::ranges::count(*tensor.shape, 0) > 0) return;
  int64_t elements = 1;
  for (const int64_t dim : *tensor.shape) elements = CheckedMul(elements, dim);
  Require(BytesOf(static_cast<ElementType>(tensor.element_type), elements) <= tensor.bytes,
          tensor.name, "has too few bytes for its shape");
}

// Looks outwards, as a name does.
const onnx_memopt_tensor* Visible(const onnx_memopt_plan& opened, std::string_view name,
                                  std::string_view scope) {
  Require(std::ranges::count(scope, '/') <= kMaxScopeSlashes, name, "is nested too deeply");
  while (opened.Find(name, scope) == nullptr && !scope.empty()) {
    scope = scope.substr(0, scope.find('/') == std::string_view::npos ? 0 : scope.rfind('/'));
  }
  return opened.Find(name, scope);
}

void AddTensors(onnx_memopt_plan& opened) {
  const Plan& plan = opened.plan;
  for (const PlannedTensor& tensor : plan.tensors) {
    CheckPlace(opened, tensor.name, tensor, tensor.storage_offset);
    CheckShape(tensor);
    const bool is_new = opened.tensor_by_scope_and_name
                            .try_emplace({tensor.scope, tensor.name}, opened.tensors.size())
                            .second;
    Require(is_new, tensor.name, "is listed twice");
    opened.tensors.push_back(
        {.name = tensor.name.c_str(),
         .scope = tensor.scope.c_str(),
         .bytes = tensor.bytes,
         .offset = tensor.offset,
         .storage_offset = tensor.storage_offset,
         .storage = tensor.storage,
         .memory = tensor.memory,
         .element_type = tensor.element_type,
         .rank = tensor.shape ? static_cast<int32_t>(tensor.shape->size()) : -1,
         .shape = tensor.shape ? tensor.shape->data() : nullptr,
         .is_bound = tensor.bound ? 1 : 0,
         .reuse = BitOf(tensor.reuse),
         .index = opened.tensors.size()});
  }
  for (size_t i = 0; i < plan.tensors.size(); ++i) {
    const PlannedTensor& tensor = plan.tensors[i];
    if (tensor.reuse == Reuse::kNone) continue;
    Require(plan.required.Has(tensor.reuse), tensor.name, "has a reuse that `requires` lacks");
    opened.tensors[i].of = Visible(opened, tensor.of, tensor.scope);
    Require(opened.tensors[i].of != nullptr, tensor.name, "reuses a tensor that is not listed");
  }
  for (const PlannedState& pair : plan.state) {
    opened.state.push_back({opened.Find(pair.input, ""), opened.Find(pair.output, "")});
    Require(opened.state.back().input != nullptr && opened.state.back().output != nullptr,
            pair.input, "is a state that is not planned");
  }
}

void AddTargetParts(onnx_memopt_plan& opened) {
  const Plan& plan = opened.plan;
  for (const FusedGroup& group : plan.fused) {
    Require(!group.nodes.empty() && std::ranges::is_sorted(group.nodes), "fused",
            "must list each group's nodes in order");
    opened.groups.push_back({group.nodes.data(), group.nodes.size()});
  }
  for (const PlannedScratch& scratch : plan.scratch) {
    CheckPlace(opened, "scratch", scratch, 0);
    opened.scratch_by_scope_and_node[{scratch.scope, scratch.node}] = opened.scratch.size();
    opened.scratch.push_back({scratch.scope.c_str(), scratch.node, scratch.bytes, scratch.offset,
                              scratch.storage, scratch.memory});
  }
  for (const ReadCount& range : plan.read_counts) {
    Require(range.memory < std::ssize(opened.memories), "read_counts", "names no memory");
    opened.read_counts.push_back(
        {range.offset, range.bytes, range.count, range.weights ? -1 : range.memory});
  }
  for (const PlacedWeight& weight : plan.weight_layout) {
    opened.weights.push_back(
        {weight.name.c_str(), weight.scope.c_str(), weight.offset, weight.bytes});
  }
}

}  // namespace
}  // namespace onnx_memopt::reader

onnx_memopt_plan::onnx_memopt_plan(onnx_memopt::Plan from) : plan(std::move(from)) {
  namespace reader = onnx_memopt::reader;
  std::ranges::sort(plan.skipped_nodes);
  info = reader::InfoOf(plan);
  reader::AddMemories(*this);
  reader::AddTensors(*this);
  reader::AddTargetParts(*this);
  if (plan.ranges) ranges = reader::OpenedRanges(plan);
  for (const auto& [name, size] : plan.dims) dims.push_back({name.c_str(), size});
  for (const onnx_memopt::UnplannedValue& value : plan.unplanned) {
    unplanned.push_back({value.name.c_str(), value.scope.c_str(), value.reason.c_str()});
  }
}

const onnx_memopt_tensor* onnx_memopt_plan::Find(std::string_view name,
                                                 std::string_view scope) const {
  const auto found = tensor_by_scope_and_name.find({scope, name});
  return found != tensor_by_scope_and_name.end() ? &tensors[found->second] : nullptr;
}
