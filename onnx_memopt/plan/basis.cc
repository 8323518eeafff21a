#include "onnx_memopt/plan/basis.h"

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"

namespace onnx_memopt {

LayoutBasis MakeBasis(const Model& model, const Dataflow& dataflow,
                      std::span<const StatePair> state, bool may_reorder) {
  std::vector<std::pair<ValueId, ValueId>> pairs;
  for (const auto [current, next] : state) pairs.emplace_back(current, next);
  try {
    StateLayout layout = LayOutState(dataflow, pairs, may_reorder);
    return {dataflow, std::move(layout.slots), std::move(layout.precedences),
            std::make_shared<Liveness>(FindLiveness(dataflow, std::move(layout.order)))};
  } catch (const StateRefused& refusal) {
    Fail("{}: the state {} cannot share its bytes with {}: {}{}", Printable(model.path().string()),
         Quoted(model[state[refusal.index].current].name),
         Quoted(model[state[refusal.index].next].name), refusal.what(),
         refusal.node ? "; see " + model.Describe(refusal.node) : "");
  }
}

}  // namespace onnx_memopt
