// Any text is refused with an Error, or is a plan that can be written and read again.
#include "onnx_memopt/format/plan_json.h"
#include "tests/fuzz/fuzz.h"

namespace onnx_memopt::fuzz {

void TestOneInput(std::string_view bytes) {
  Plan plan;
  try {
    plan = PlanFromJson(bytes);
  } catch (const Error&) {
    return;
  }
  const std::string written = PlanToJson(plan);
  Require(PlanToJson(PlanFromJson(written)) == written, "a written plan reads back");
}

}  // namespace onnx_memopt::fuzz
