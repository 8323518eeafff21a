#include "onnx_memopt/reader.h"

#include <algorithm>
#include <memory>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/file.h"
#include "onnx_memopt/plan/format/plan_json.h"
#include "onnx_memopt/plan/reader/opened_plan.h"
#include "onnx_memopt/plan/reader/plan_text.h"
#include "onnx_memopt/plan/reader/status.h"

namespace onnx_memopt::reader {
namespace {

bool HasArguments(const void* source, onnx_memopt_plan** plan) {
  if (plan != nullptr) *plan = nullptr;
  return source != nullptr && plan != nullptr;
}

onnx_memopt_status RefuseNull() { return Refuse(ONNX_MEMOPT_BAD_ARGUMENT, "an argument is NULL"); }

onnx_memopt_status OpenText(std::string_view text, uint32_t accepted, onnx_memopt_plan** plan) {
  auto opened = std::make_unique<onnx_memopt_plan>(PlanFromJson(text));
  for (size_t bit = 0; bit < kRequirements.size(); ++bit) {
    if (((opened->info.required & ~accepted) >> bit & 1) == 0) continue;
    Fail<UnsupportedPlan>("the plan requires '{}', which this runtime does not accept",
                          kRequirements[bit]);
  }
  *plan = opened.release();
  return ONNX_MEMOPT_OK;
}

onnx_memopt_status OpenModel(const ReadBytes& read, int64_t size, uint32_t accepted,
                             onnx_memopt_plan** plan) {
  return Guarded(ONNX_MEMOPT_DAMAGED, [&] {
    const std::optional<std::string> text = FindPlanText(read, size);
    return text ? OpenText(*text, accepted, plan)
                : Refuse(ONNX_MEMOPT_NO_PLAN, "the model holds no plan");
  });
}

template <typename T>
const T* At(const onnx_memopt_plan* plan, std::vector<T> onnx_memopt_plan::* list, size_t index) {
  return plan != nullptr && index < (plan->*list).size() ? &(plan->*list)[index] : nullptr;
}

}  // namespace
}  // namespace onnx_memopt::reader

using namespace onnx_memopt::reader;

onnx_memopt_status onnx_memopt_open_file(const char* path, uint32_t accepted,
                                         onnx_memopt_plan** plan) {
  if (!HasArguments(path, plan)) return RefuseNull();
  return Guarded(ONNX_MEMOPT_CANNOT_READ, [&] {
    const onnx_memopt::InputFile file(path);
    return OpenModel(std::bind_front(&onnx_memopt::InputFile::Read, &file), file.size(), accepted,
                     plan);
  });
}

onnx_memopt_status onnx_memopt_open_model(const void* bytes, size_t size, uint32_t accepted,
                                          onnx_memopt_plan** plan) {
  if (!HasArguments(bytes, plan)) return RefuseNull();
  const auto read = [bytes](int64_t offset, int64_t length, char* into) {
    std::copy_n(static_cast<const char*>(bytes) + offset, length, into);
  };
  return OpenModel(read, static_cast<int64_t>(size), accepted, plan);
}

onnx_memopt_status onnx_memopt_open_text(const char* text, size_t size, uint32_t accepted,
                                         onnx_memopt_plan** plan) {
  if (!HasArguments(text, plan)) return RefuseNull();
  return Guarded(ONNX_MEMOPT_DAMAGED, [&] { return OpenText({text, size}, accepted, plan); });
}

void onnx_memopt_close(onnx_memopt_plan* plan) { delete plan; }

const onnx_memopt_info* onnx_memopt_get_info(const onnx_memopt_plan* plan) {
  return plan != nullptr ? &plan->info : nullptr;
}

const onnx_memopt_tensor* onnx_memopt_find_tensor(const onnx_memopt_plan* plan, const char* name,
                                                  const char* scope) {
  if (plan == nullptr || name == nullptr) return nullptr;
  return plan->Find(name, scope != nullptr ? scope : "");
}

const onnx_memopt_scratch* onnx_memopt_find_scratch(const onnx_memopt_plan* plan, int64_t node,
                                                    const char* scope) {
  if (plan == nullptr) return nullptr;
  const auto found = plan->scratch_by_scope_and_node.find({scope != nullptr ? scope : "", node});
  return found != plan->scratch_by_scope_and_node.end() ? &plan->scratch[found->second] : nullptr;
}

int64_t onnx_memopt_storage_bytes(const onnx_memopt_plan* plan, size_t storage) {
  return plan != nullptr && storage < plan->plan.storages.size() ? plan->plan.storages[storage]
                                                                 : -1;
}

int onnx_memopt_is_skipped(const onnx_memopt_plan* plan, int64_t node) {
  return plan != nullptr && std::ranges::binary_search(plan->plan.skipped_nodes, node) ? 1 : 0;
}

const char* onnx_memopt_inplace_op_at(const onnx_memopt_plan* plan, size_t index) {
  if (plan == nullptr || index >= plan->plan.inplace_ops.size()) return nullptr;
  return plan->plan.inplace_ops[index].c_str();
}

const onnx_memopt_tensor* onnx_memopt_tensor_at(const onnx_memopt_plan* plan, size_t index) {
  return At(plan, &onnx_memopt_plan::tensors, index);
}

const onnx_memopt_unplanned* onnx_memopt_unplanned_at(const onnx_memopt_plan* plan, size_t index) {
  return At(plan, &onnx_memopt_plan::unplanned, index);
}

const onnx_memopt_dim* onnx_memopt_dim_at(const onnx_memopt_plan* plan, size_t index) {
  return At(plan, &onnx_memopt_plan::dims, index);
}

const onnx_memopt_state* onnx_memopt_state_at(const onnx_memopt_plan* plan, size_t index) {
  return At(plan, &onnx_memopt_plan::state, index);
}

const onnx_memopt_group* onnx_memopt_group_at(const onnx_memopt_plan* plan, size_t index) {
  return At(plan, &onnx_memopt_plan::groups, index);
}

const onnx_memopt_scratch* onnx_memopt_scratch_at(const onnx_memopt_plan* plan, size_t index) {
  return At(plan, &onnx_memopt_plan::scratch, index);
}

const onnx_memopt_memory* onnx_memopt_memory_at(const onnx_memopt_plan* plan, size_t index) {
  return At(plan, &onnx_memopt_plan::memories, index);
}

const onnx_memopt_read_count* onnx_memopt_read_count_at(const onnx_memopt_plan* plan,
                                                        size_t index) {
  return At(plan, &onnx_memopt_plan::read_counts, index);
}

const onnx_memopt_weight* onnx_memopt_weight_at(const onnx_memopt_plan* plan, size_t index) {
  return At(plan, &onnx_memopt_plan::weights, index);
}
