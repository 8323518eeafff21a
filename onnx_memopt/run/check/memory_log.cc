#include "onnx_memopt/run/check/memory_log.h"

#include <algorithm>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/platform/system.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/ort/interface/pool.h"

namespace onnx_memopt::runtime {

MemoryLog::MemoryLog(Interpreter& interpreter, std::function<void(std::string_view)> print)
    : interpreter_(interpreter), print_(std::move(print)) {
  interpreter.Watch(*this);
}

// With its padding, as the plan counts it.
void MemoryLog::MarkLive(ValueId value) {
  const Slot& slot = interpreter_.slots()[value];
  if (slot.planned == nullptr) return;
  const Bytes block = interpreter_.memory().BlockOf(*slot.planned);
  const int64_t padded = AlignUp(slot.planned->bytes, interpreter_.program().plan.alignment);
  const int64_t left = block.data() + block.size() - slot.room.data();
  live_.Add(value, Bytes(slot.room.data(), std::min(padded, left)));
}

void MemoryLog::Began() {
  print_(Format("{:>8} {:>14} {:>14} {:>14}  {}\n", "node", "planned live", "kernel scratch",
                "resident", "operator"));
}

void MemoryLog::BeforeStep(const Step& step) {
  for (const ValueId output : step.call.outputs) MarkLive(output);
  Account::Default().TakePeak();
  heap_before_ = Account::Default().held();
}

void MemoryLog::Wrote(ValueId value, NodeId, bool) { MarkLive(value); }

void MemoryLog::AfterStep(const Step& step) {
  const Model& model = interpreter_.program().model;
  const Node& node = model[step.node];
  const int64_t live = live_.total() + AlignUp(std::ssize(interpreter_.ScratchOf(step)),
                                               interpreter_.program().plan.alignment);
  // What stays allocated is an unplanned value or a kernel's weights.
  const int64_t scratch =
      Account::Default().TakePeak() - std::max(heap_before_, Account::Default().held());
  most_live_ = std::max(most_live_, live);
  most_scratch_ = std::max(most_scratch_, scratch);
  std::string operators;
  for (const NodeId member : step.call.nodes)
    operators += (operators.empty() ? "" : "+") + Printable(model[member].op_type);
  const std::string scope = Printable(model.ScopePath(node.scope));
  print_(Format("{:>8} {:>14} {:>14} {:>14}  {} -> {}\n",
                Format("{}{}{}", scope, scope.empty() ? "" : "/", node.index), live,
                std::max<int64_t>(scratch, 0), ResidentBytes(), operators,
                Printable(model[step.call.outputs[0]].name)));
}

void MemoryLog::Released(ValueId value) { live_.Remove(value); }

void MemoryLog::Ended() {
  print_(Format("{:>8} {:>14} {:>14} {:>14}\n", "peak", most_live_, most_scratch_,
                PeakResidentBytes()));
}

}  // namespace onnx_memopt::runtime
