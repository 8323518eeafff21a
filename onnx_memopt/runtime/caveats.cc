#include "onnx_memopt/runtime/caveats.h"

#include <algorithm>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"

namespace onnx_memopt::runtime {
namespace {

class Tally {
 public:
  void Add(std::string name, int64_t bytes = 0) {
    if (count_++ == 0) first_ = std::move(name);
    most_bytes_ = std::max(most_bytes_, bytes);
  }

  void Report(std::string_view what, std::vector<std::string>& into) const {
    if (count_ == 0) return;
    into.push_back(Format("{}: {}{}{}", what, first_,
                          count_ > 1 ? Format(" and {} more", count_ - 1) : "",
                          most_bytes_ > 0 ? ", at most " + HumanBytes(most_bytes_) : ""));
  }

 private:
  int64_t count_ = 0;
  int64_t most_bytes_ = 0;
  std::string first_;
};

}  // namespace

std::vector<std::string> Caveats(const Interpreter& interpreter) {
  const Model& model = interpreter.model();
  Tally unplanned;
  Tally terms;
  Tally bounded;
  Tally misaligned;
  Tally opaque;
  for (const UnplannedValue& value : interpreter.plan().unplanned)
    unplanned.Add(Quoted(value.name));
  for (const ScopeId scope : model.scopes().ids()) {
    for (const Step& step : interpreter.programs()[scope].steps) {
      if (step.kind != Step::Kind::kKernel || !interpreter.shapes().may_run[scope]) continue;
      if (!model[step.node].bodies.empty()) opaque.Add(model.Describe(step.node));
      for (const ValueId output : step.call.outputs) {
        const Slot& slot = interpreter.slots()[output];
        if (slot.planned == nullptr) continue;
        const bool is_term = slot.planned->reuse == Reuse::kAddto;
        if (!is_term && slot.exact && !slot.misaligned) continue;
        Tally& tally = is_term ? terms : slot.exact ? misaligned : bounded;
        tally.Add(Quoted(model[output].name), slot.planned->bytes);
      }
    }
  }
  std::vector<std::string> caveats;
  unplanned.Report("unplanned values live on the heap", caveats);
  terms.Report(
      "no ONNX Runtime kernel can add into its output, so add-to terms pass through a temporary",
      caveats);
  bounded.Report("tensors whose shapes depend on the data pass through a temporary", caveats);
  misaligned.Report("tensors aligned less than the kernels need pass through a temporary", caveats);
  opaque.Report("some subgraphs run inside ONNX Runtime, outside the plan", caveats);
  return caveats;
}

}  // namespace onnx_memopt::runtime
