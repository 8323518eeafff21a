#include "onnx_memopt/verify/verify.h"

#include <algorithm>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/constants.h"
#include "onnx_memopt/plan/format/plan_json.h"
#include "onnx_memopt/plan/stored/plan_index.h"
#include "onnx_memopt/verify/kernel_facts.h"
#include "onnx_memopt/verify/layout_proof.h"
#include "onnx_memopt/verify/replay.h"
#include "onnx_memopt/verify/target_facts.h"

namespace onnx_memopt {
namespace {

constexpr int64_t kMaxBytes = int64_t{1} << 62;

// All that can be checked of each entry without playing the model.
class EntryChecker {
 public:
  EntryChecker(const Model& model, const Shapes& shapes, const Plan& plan, const PlanIndex& index,
               const verify::TargetFacts& facts)
      : model_(model), shapes_(shapes), plan_(plan), index_(index), facts_(facts) {}

  void CheckAll() const {
    for (const ValueId value : model_.values().ids()) {
      if (const PlannedTensor* tensor = index_[value]) {
        CheckPlace(*tensor);
        CheckSize(value, *tensor);
        CheckClaim(value, *tensor);
      } else if (index_.unplanned[value] == nullptr && !IsInner(value)) {
        Require(IsConstant(value), model_[value].name,
                "is neither planned nor listed as unplanned");
      }
    }
    for (const auto [from, to] : verify::Copies(model_, shapes_)) RequireFit(from, to);
    for (const int32_t node : plan_.skipped_nodes) {
      if (node >= std::ssize(model_[kMainScope].nodes))
        Fail<CheckFailed>("skipped node {} does not exist", node);
    }
    for (const std::string& name : plan_.kept)
      Require(bool{model_.Find(kMainScope, name)}, name, "is kept, but does not exist");
    for (const PlannedState& pair : plan_.state) CheckState(pair);
    if (plan_.lower_bound > plan_.arena_bytes)
      Fail<CheckFailed>("the lower bound exceeds the arena");
  }

 private:
  static void Require(bool holds, std::string_view name, std::string_view fault) {
    if (!holds) Fail<CheckFailed>("{} {}", Quoted(name), fault);
  }

  bool IsInner(ValueId value) const { return facts_.IsAbsorbed(model_[value].producer); }

  // Its inputs are judged in their own turn, so it is enough that the plan leaves them out.
  bool IsConstant(ValueId value) const {
    if (IsWeight(model_, value)) return !model_[value].updated;
    if (!model_[value].producer || plan_.constants_in_arena) return false;
    const Node& node = model_[model_[value].producer];
    return node.bodies.empty() && !verify::IsRandom(node, shapes_) &&
           std::ranges::all_of(node.inputs, [&](ValueId input) {
             return !input || (index_[input] == nullptr && index_.unplanned[input] == nullptr &&
                               !IsInner(input));
           });
  }

  void CheckPlace(const PlannedTensor& tensor) const {
    Require(tensor.bytes >= 0 && tensor.offset >= 0 &&
                tensor.offset <= plan_.arena_bytes - tensor.bytes,
            tensor.name, "lies outside the arena");
    Require(static_cast<size_t>(tensor.storage) < plan_.storages.size() &&
                tensor.storage_offset >= 0 &&
                tensor.storage_offset <= plan_.storages[tensor.storage] - tensor.bytes,
            tensor.name, "lies outside its storage");
    Require(tensor.offset % plan_.alignment == 0 && tensor.storage_offset % plan_.alignment == 0,
            tensor.name, "is not aligned");
  }

  void CheckSize(ValueId value, const PlannedTensor& tensor) const {
    const ValueShape& shape = shapes_[value];
    Require(model_[value].origin != Origin::kInitializer || model_[value].updated, tensor.name,
            "is a weight, and must stay out of the arena");
    if (plan_.ranges && !shape.bytes) return;  // It may have a size at other bindings alone.
    Require(shape.bytes.has_value(), tensor.name, "is planned, but has no size that can be proven");
    if (tensor.bytes < *shape.bytes) {
      Fail<CheckFailed>("{} needs {} bytes, and the plan gives it {}", Quoted(tensor.name),
                        *shape.bytes, tensor.bytes);
    }
    Require(tensor.element_type == 0 || tensor.element_type == static_cast<int32_t>(shape.type),
            tensor.name, "has the wrong element type");
    if (!tensor.shape || tensor.bound) return;
    Require(shape.dims && std::ranges::equal(*tensor.shape, *shape.dims,
                                             [](int64_t n, const Expr& dim) { return dim == n; }),
            tensor.name, "has the wrong shape");
  }

  ValueId FindPartner(ValueId value, std::string_view name) const {
    const NodeId producer = model_[value].producer;
    const ValueId first = producer ? model_[producer].Input(0) : ValueId();
    return first && model_[first].name == name ? first : model_.Find(model_[value].scope, name);
  }

  void CheckClaim(ValueId value, const PlannedTensor& tensor) const {
    if (tensor.reuse == Reuse::kNone) return;
    Require(plan_.required.Has(tensor.reuse), tensor.name,
            "uses a kind of reuse that is not in `requires`");
    const PlannedTensor* other = index_[FindPartner(value, tensor.of)];
    const bool may_shift = tensor.reuse == Reuse::kView || tensor.reuse == Reuse::kConcat;
    Require(other != nullptr && other != &tensor && other->storage == tensor.storage &&
                other->offset - tensor.offset == other->storage_offset - tensor.storage_offset &&
                (may_shift || other->offset == tensor.offset),
            tensor.name, "does not lie with the tensor that it is said to reuse, in both layouts");
  }

  void CheckState(const PlannedState& pair) const {
    const PlannedTensor* input = index_[model_.Find(kMainScope, pair.input)];
    const PlannedTensor* output = index_[model_.Find(kMainScope, pair.output)];
    Require(input != nullptr && output != nullptr && input->offset == output->offset &&
                input->storage == output->storage &&
                input->storage_offset == output->storage_offset,
            pair.output, "is a state's next value, but does not lie on its current one");
    if (pair.grows) CheckGrowth(pair);
  }

  void CheckGrowth(const PlannedState& pair) const {
    const ValueId current = model_.Find(kMainScope, pair.input);
    const ValueId next = model_.Find(kMainScope, pair.output);
    Require(bool{model_[next].producer}, pair.output, "is said to grow, but no node makes it");
    const Node& maker = model_[model_[next].producer];
    const size_t slot = std::ranges::find(maker.inputs, current) - maker.inputs.begin();
    Require(verify::GrownFrom(maker, slot, shapes_) == next &&
                index_[current]->bytes == index_[next]->bytes,
            pair.output, "cannot be made by adding rows to its current value in place");
    if (maker.Is("Concat")) return;
    // Attention leaves gaps between the heads, in its keys and its values alike.
    const ValueId other = maker.Output(5 - slot);
    Require(other && std::ranges::any_of(plan_.state,
                                         [&](const PlannedState& twin) {
                                           return twin.grows && twin.output == model_[other].name;
                                         }),
            pair.output, "grows in place, but its node's other cache does not");
    for (const Node& node : model_.nodes()) {
      for (size_t at = 0; at < node.inputs.size(); ++at) {
        const bool reads =
            (node.inputs[at] == current || node.inputs[at] == next) && verify::ReadsBytes(node, at);
        Require(!reads || &node == &maker, pair.output,
                "grows with gaps that another node would read");
      }
    }
  }

  void RequireFit(ValueId from, ValueId to) const {
    if (index_[to] == nullptr) return;
    const std::optional<int64_t> bytes = shapes_[from].bytes;
    if (bytes > index_[to]->bytes) {
      Fail<CheckFailed>("{} does not fit when it is copied into {}", Quoted(model_[from].name),
                        Quoted(model_[to].name));
    }
  }

  const Model& model_;
  const Shapes& shapes_;
  const Plan& plan_;
  const PlanIndex& index_;
  const verify::TargetFacts& facts_;
};

// Where each storage would start if they lay end to end.
std::vector<int64_t> StorageStarts(const Plan& plan) {
  std::vector<int64_t> starts = {0};
  for (const int64_t size : plan.storages) {
    if (size < 0 || size > kMaxBytes - starts.back())
      Fail<CheckFailed>("the storages are too large");
    starts.push_back(starts.back() + size);
  }
  return starts;
}

void RequireWithinCapacities(const Model& model, const Plan& plan, const Target& target) {
  for (size_t i = 0; i < target.memories.size(); ++i) {
    const Memory& memory = target.memories[i];
    const int64_t bytes = plan.BytesIn(i);
    if (!memory.capacity || bytes <= *memory.capacity) continue;
    Fail<CheckFailed>("{}: it does not fit the target: {} needs {} bytes, and holds {}",
                      model.name(), Quoted(memory.name), bytes, *memory.capacity);
  }
}

void Verify(const Model& model, const Shapes& shapes, const Plan& plan, const Target* target) {
  const PlanIndex index = IndexPlan(model, plan);
  const std::vector<int64_t> storage_starts = StorageStarts(plan);
  if (plan.arena_bytes > kMaxBytes) Fail<CheckFailed>("the arena is too large");
  const verify::TargetFacts facts(model, shapes, plan, index, target);
  std::vector<Expr> scratch_sizes;
  scratch_sizes.reserve(plan.scratch.size());
  for (const PlannedScratch& scratch : plan.scratch) scratch_sizes.emplace_back(scratch.bytes);
  facts.CheckScratch(scratch_sizes, /*also_skipped=*/false);
  EntryChecker(model, shapes, plan, index, facts).CheckAll();
  verify::CheckMemories(plan, target);

  if (plan.ranges) return verify::ProveRanges(model, plan, target);
  verify::Addresses in_arena(model.values().size() + plan.scratch.size());
  verify::Addresses in_storages(in_arena.size());
  const auto place = [&](ValueId value, const auto& entry, int64_t storage_offset) {
    const int64_t start = storage_starts[entry.storage] + storage_offset;
    in_arena[value] = {entry.offset, entry.offset + entry.bytes};
    in_storages[value] = {start, start + entry.bytes};
  };
  for (const ValueId value : model.values().ids()) {
    if (const PlannedTensor* tensor = index[value]) place(value, *tensor, tensor->storage_offset);
  }
  for (size_t i = 0; i < plan.scratch.size(); ++i)
    place(ValueId(model.values().size() + i), plan.scratch[i], 0);
  for (const auto& [name, addresses] :
       {std::pair("arena", &in_arena), {"storages", &in_storages}}) {
    try {
      verify::Replay(model, shapes, plan, index, facts, *addresses);
    } catch (const CheckFailed& fault) {
      Fail<CheckFailed>("in the {} layout, {}", name, fault.what());
    }
  }
}

}  // namespace

void VerifyPlan(const Model& model, const Shapes& shapes, const Plan& plan) {
  Verify(model, shapes, plan, TargetOf(plan).get());
}

ShapedPlan ReadVerifiedPlan(const Model& model) {
  ShapedPlan shaped = ReadFreshPlan(model);
  try {
    Verify(model, shaped.shapes, shaped.plan, shaped.target.get());
  } catch (const CheckFailed& fault) {
    Fail<CheckFailed>("{}: the plan is unsafe or stale: {}", model.name(), fault.what());
  }
  return shaped;
}

void EmbedPlan(Model& model, const ShapedPlan& shaped) {
  if (shaped.target) RequireWithinCapacities(model, shaped.plan, *shaped.target);
  try {
    Verify(model, shaped.shapes, shaped.plan, shaped.target.get());
  } catch (const CheckFailed& fault) {
    Fail<CheckFailed>("{}: the verifier refused the plan, which is a bug in onnx-memopt: {}",
                      model.name(), fault.what());
  }
  model.SetMetadata(kPlanKey, PlanToJson(shaped.plan));
}

}  // namespace onnx_memopt
