#include "onnx_memopt/verify/target_facts.h"

#include <algorithm>
#include <map>
#include <set>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"

namespace onnx_memopt::verify {
namespace {

constexpr int32_t kMostReads = 32;

void CheckAgainstTarget(std::span<const PlannedMemory> memories, const Target& target) {
  if (memories.size() != target.memories.size())
    Fail<CheckFailed>("the plan's memories are not the target's");
  for (size_t i = 0; i < memories.size(); ++i) {
    const Memory& real = target.memories[i];
    if (memories.size() > 1 && memories[i].name != real.name)
      Fail<CheckFailed>("the plan's memories are not the target's");
    if (memories[i].alignment % real.alignment != 0)
      Fail<CheckFailed>("{} needs an alignment of {}", Quoted(real.name), real.alignment);
    if (real.capacity && memories[i].bytes > *real.capacity) {
      Fail<CheckFailed>("the plan puts {} bytes in {}, which holds {}", memories[i].bytes,
                        Quoted(real.name), *real.capacity);
    }
  }
}

void CheckContents(const Plan& plan, std::span<const PlannedMemory> memories) {
  int64_t end = 0;
  for (const PlannedMemory& memory : memories) {
    if (memory.base < end || memory.base > plan.arena_bytes - memory.bytes ||
        memory.base % memory.alignment != 0) {
      Fail<CheckFailed>("the memory {} has no aligned stretch of the arena to itself",
                        Quoted(memory.name));
    }
    end = memory.base + memory.bytes;
  }
  std::vector<int32_t> memory_of_storage(plan.storages.size(), -1);
  const auto lies_inside = [&](const auto& item, int64_t storage_offset) {
    if (static_cast<size_t>(item.memory) >= memories.size() ||
        static_cast<size_t>(item.storage) >= plan.storages.size() ||
        item.bytes > plan.storages[item.storage])
      return false;
    const PlannedMemory& memory = memories[item.memory];
    int32_t& owner = memory_of_storage[item.storage];
    if (owner < 0 && item.bytes > 0) owner = item.memory;
    return item.offset >= memory.base && item.offset - memory.base <= memory.bytes - item.bytes &&
           item.offset % memory.alignment == 0 && storage_offset % memory.alignment == 0 &&
           (owner == item.memory || item.bytes == 0);
  };
  for (const PlannedTensor& tensor : plan.tensors) {
    if (!lies_inside(tensor, tensor.storage_offset))
      Fail<CheckFailed>("{} does not lie, aligned, in its memory", Quoted(tensor.name));
  }
  for (const PlannedScratch& scratch : plan.scratch) {
    if (!lies_inside(scratch, 0))
      Fail<CheckFailed>("{} does not lie, aligned, in its memory", NameOf(scratch));
  }
}

// A wrong count costs time and no result, so only their form is checked.
void CheckReadCounts(const Plan& plan, size_t memories, int64_t page) {
  std::map<std::pair<bool, int32_t>, int64_t> ends;
  for (const ReadCount& range : plan.read_counts) {
    int64_t& end = ends[{range.weights, range.memory}];
    if (static_cast<size_t>(range.memory) >= memories || range.offset < end ||
        range.offset % page != 0 || range.bytes % page != 0 ||
        range.bytes > INT64_MAX - range.offset || range.count > kMostReads) {
      Fail<CheckFailed>("the read counts are not whole pages, in order, with counts up to {}",
                        kMostReads);
    }
    end = range.offset + range.bytes;
  }
}

}  // namespace

TargetFacts::TargetFacts(const Model& model, const Shapes& shapes, const Plan& plan,
                         const PlanIndex& index, const Target* target)
    : model_(model), shapes_(shapes), plan_(plan), index_(index), target_(target) {
  if (target == nullptr) {
    if (!plan.fused.empty() || !plan.scratch.empty())
      Fail<CheckFailed>("the plan has fused groups or scratch, but no target");
    return;
  }
  nodes_.resize(model.nodes().size());
  const std::vector<NodeId>& main = model[kMainScope].nodes;
  for (const int32_t position : plan.skipped_nodes) {
    if (position < std::ssize(main)) nodes_[main[position]].skipped = true;
  }
  for (const FusedGroup& group : plan.fused) AddGroup(group);
  if (!plan.fused.empty()) CheckThatInnerValuesStayInside();
}

void TargetFacts::AddGroup(const FusedGroup& stored) {
  const std::vector<NodeId>& main = model_[kMainScope].nodes;
  if (stored.nodes.size() < 2 || stored.nodes.back() >= std::ssize(main) ||
      std::ranges::adjacent_find(stored.nodes, std::greater_equal()) != stored.nodes.end()) {
    Fail<CheckFailed>("a fused group must list two or more of the main graph's nodes, in order");
  }
  std::vector<NodeId> group =
      Collect(stored.nodes, [&](int32_t position) { return main[position]; });
  const auto require = [&](bool holds, std::string_view fault) {
    if (!holds)
      Fail<CheckFailed>("the group that ends at {} {}", model_.Describe(group.back()), fault);
  };
  require(std::ranges::any_of(target_->chains,
                              [&](const FusedChain& chain) { return IsChain(group, chain); }),
          "is not a chain that the target fuses");
  const auto boundary = static_cast<int32_t>(model_.inference_nodes());
  require(stored.nodes.front() >= boundary || stored.nodes.back() < boundary,
          "reaches into the training step");
  for (const NodeId id : group) {
    const Node& node = model_[id];
    NodeFacts& facts = nodes_[id];
    const bool is_last = id == group.back();
    const bool may_repeat = node.Is("DequantizeLinear") && !is_last && facts.group.empty();
    require(node.bodies.empty() && !IsRandom(node, shapes_) && !WrapsInputs(node) && node.Output(0),
            "holds a node that cannot be fused");
    require(may_repeat || (facts.memberships == 0 && facts.skipped != is_last),
            "must run each of its nodes exactly once");
    ++facts.memberships;
    facts.absorbed = facts.skipped;
  }
  nodes_[group.back()].group = group;
}

// Each link feeds the next. In a chain that starts with DequantizeLinear, any that reads from
// outside the group may feed a link too.
bool TargetFacts::IsChain(std::span<const NodeId> group, const FusedChain& chain) const {
  const bool quantized = chain[0] == std::vector<std::string>{"DequantizeLinear"};
  const auto feeds = [&](NodeId from, NodeId to) {
    return std::ranges::count(model_[to].inputs, model_[from].Output(0)) > 0;
  };
  std::vector<NodeId> links;
  std::vector<NodeId> dequantizers;
  for (const NodeId id : group) {
    const bool is_fed = std::ranges::any_of(group, [&](NodeId from) { return feeds(from, id); });
    (quantized && !is_fed && model_[id].Is("DequantizeLinear") ? dequantizers : links)
        .push_back(id);
  }
  const std::span wanted = std::span(chain).subspan(quantized ? 1 : 0);
  if (links.size() != wanted.size() || links.back() != group.back()) return false;
  for (size_t i = 0; i < links.size(); ++i) {
    if (std::ranges::count(wanted[i], OperatorName(model_[links[i]])) == 0 ||
        (i > 0 && !feeds(links[i - 1], links[i])))
      return false;
  }
  const auto feeds_first = [&](NodeId from) { return feeds(from, links[0]); };
  const auto feeds_any = [&](NodeId from) {
    return std::ranges::any_of(links, [&](NodeId to) { return feeds(from, to); });
  };
  return !quantized || (std::ranges::any_of(dequantizers, feeds_first) &&
                        std::ranges::all_of(dequantizers, feeds_any));
}

void TargetFacts::CheckThatInnerValuesStayInside() const {
  const auto is_inner = [&](ValueId value) { return value && IsAbsorbed(model_[value].producer); };
  const auto refuse = [&](ValueId value) {
    if (is_inner(value)) {
      Fail<CheckFailed>("{} exists only inside a fused group, but is used outside it",
                        Quoted(model_[value].name));
    }
  };
  for (const NodeId node : model_.nodes().ids()) {
    if (!nodes_[node].group.empty()) {
      std::ranges::for_each(OperandsOf(nodes_[node].group), refuse);
    } else if (!nodes_[node].absorbed) {
      std::ranges::for_each(model_[node].inputs, refuse);
    }
  }
  for (const Scope& scope : model_.scopes()) std::ranges::for_each(scope.outputs, refuse);
  for (const std::string& name : plan_.kept) refuse(model_.Find(kMainScope, name));
  for (const ValueId value : model_.values().ids()) {
    if (index_[value] != nullptr || index_.unplanned[value] != nullptr) refuse(value);
  }
}

void TargetFacts::CheckScratch(std::span<const Expr> sizes, bool also_skipped) const {
  const auto is_listed = [&](ValueId output) {
    return index_[output] != nullptr || (output && index_.unplanned[output] != nullptr);
  };
  for (const NodeId node : nodes_.ids()) {
    if ((also_skipped || !nodes_[node].skipped) && shapes_.may_run[model_[node].scope] &&
        std::ranges::any_of(model_[node].outputs, is_listed)) {
      CheckScratchOf(node, sizes);
    }
  }
}

void TargetFacts::CheckScratchOf(NodeId node, std::span<const Expr> sizes) const {
  const int64_t index = ScratchAt(node);
  std::optional<Expr> needed = 0;
  for (const NodeId member : GroupAt(node).empty() ? std::span(&node, 1) : GroupAt(node)) {
    const std::optional<Expr> own = target_->ScratchOf(model_, member, shapes_);
    needed = needed && own ? std::optional(*needed + *own) : std::nullopt;
  }
  if (!needed && index < 0) return;  // The runtime allocates it.
  const Expr given = index >= 0 ? sizes[index] : 0;
  if (needed && (ProvenAtMost(*needed, given) || Substitute(*needed, {}) == given)) return;
  Fail<CheckFailed>("{} has less scratch than it needs", model_.Describe(node));
}

bool TargetFacts::MayRunInPlace(const Node& node, size_t slot) const {
  if (target_ == nullptr) return verify::MayRunInPlace(node, slot, shapes_);
  const std::optional<uint8_t> stated = target_->RulesFor(node).inplace_inputs;
  if (!stated) return target_->builtin_reuse && verify::MayRunInPlace(node, slot, shapes_);
  const ValueShape& in = shapes_[node.Input(slot)];
  const ValueShape& out = shapes_[node.Output(0)];
  return slot < 8 && (*stated & 1U << slot) != 0 && node.bodies.empty() &&
         BitsOf(in.type) == BitsOf(out.type) && HaveEqualCounts(in, out);
}

Starts TargetFacts::WindowStarts(const Node& node) const {
  if (MayView(node) && node.domain.empty()) return verify::WindowStarts(node, shapes_);
  Starts starts(node.outputs.size());
  if (target_ == nullptr || target_->RulesFor(node).view != true || !node.Input(0) ||
      !node.Output(0))
    return starts;
  const ValueShape& in = shapes_[node.Input(0)];
  const ValueShape& out = shapes_[node.Output(0)];
  if (BitsOf(in.type) == BitsOf(out.type) && HaveEqualCounts(in, out)) starts[0] = 0;
  return starts;
}

bool TargetFacts::MayView(const Node& node) const {
  return target_ == nullptr || target_->RulesFor(node).view.value_or(target_->builtin_reuse);
}

bool TargetFacts::MayPlaceOperands(const Node& node) const {
  return target_ == nullptr || target_->RulesFor(node).concat.value_or(target_->builtin_reuse);
}

bool TargetFacts::MayAddInto(const Node& node) const {
  return target_ == nullptr || target_->MayAddInto(node);
}

std::span<const NodeId> TargetFacts::GroupAt(NodeId node) const {
  return nodes_.empty() ? std::span<const NodeId>() : nodes_[node].group;
}

std::vector<ValueId> TargetFacts::OperandsOf(std::span<const NodeId> group) const {
  std::set<ValueId> operands;
  for (const NodeId node : group)
    operands.insert(model_[node].inputs.begin(), model_[node].inputs.end());
  for (const NodeId node : group) {
    for (const ValueId output : model_[node].outputs) operands.erase(output);
  }
  operands.erase(ValueId());
  return {operands.begin(), operands.end()};
}

bool TargetFacts::MayRunInPlace(std::span<const NodeId> group, ValueId operand) const {
  std::set<ValueId> carriers = {operand};
  int kernels = 0;
  for (const NodeId id : group) {
    const Node& node = model_[id];
    const bool converts = node.Is("DequantizeLinear") || node.Is("QuantizeLinear");
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      if (!carriers.contains(node.inputs[slot])) continue;
      const bool keeps_places = slot == 0 && (converts || WindowStarts(node)[0] == Expr(0)) &&
                                HaveEqualCounts(shapes_[node.inputs[0]], shapes_[node.Output(0)]);
      if (!keeps_places && !MayRunInPlace(node, slot)) return false;
      kernels += converts ? 0 : 1;
      carriers.insert(node.Output(0));
    }
  }
  return kernels > 0 &&
         BitsOf(shapes_[operand].type) == BitsOf(shapes_[model_[group.back()].Output(0)].type);
}

bool TargetFacts::MayOverlap(std::span<const NodeId> group, ValueId operand,
                             int64_t distance) const {
  if (!plan_.overlap || target_ == nullptr) return false;
  // The operand must reach one kernel, as its first input alone, and each later node must leave the
  // kernel's results in their places.
  std::set<ValueId> carriers = {operand};
  std::optional<int64_t> needed;
  for (const NodeId id : group) {
    const Node& node = model_[id];
    const auto reads =
        std::ranges::count_if(node.inputs, [&](ValueId input) { return carriers.contains(input); });
    if (needed) {
      if (reads > 0 || !(node.Is("QuantizeLinear") || node.Is("Relu") || node.Is("Clip")))
        return false;
    } else if (reads > 1 || (reads == 1 && !carriers.contains(node.inputs[0]))) {
      return false;
    } else if (reads == 1 && node.Is("DequantizeLinear")) {
      carriers.insert(node.Output(0));
    } else if (reads == 1) {
      needed = target_->OverlapOf(model_, id, shapes_);
      if (!needed) return false;
    }
  }
  return needed && distance >= *needed;
}

void CheckMemories(const Plan& plan, const Target* target) {
  const std::vector<PlannedMemory> only = {{"arena", 0, plan.arena_bytes, plan.alignment}};
  const std::span<const PlannedMemory> memories = plan.memories.empty() ? only : plan.memories;
  if (target != nullptr) CheckAgainstTarget(memories, *target);
  CheckContents(plan, memories);
  CheckReadCounts(plan, memories.size(),
                  target != nullptr && target->cache ? target->cache->page : 1);
}

}  // namespace onnx_memopt::verify
