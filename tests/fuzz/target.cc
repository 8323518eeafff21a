// Any text is refused with an Error, or is a target that reads back from a plan's copy of it. A
// plan made for it must pass the verifier.
#include "onnx_memopt/target/target.h"

#include <cstring>

#include "onnx_memopt/error.h"
#include "onnx_memopt/io/load.h"
#include "onnx_memopt/plan/planner.h"
#include "tests/fuzz/fuzz.h"

namespace onnx_memopt::fuzz {

void TestOneInput(std::string_view bytes) {
  PlanOptions options{.effort = 0};
  try {
    UseTarget(options, ParseTarget(bytes, "target.json"));
  } catch (const Error&) {
    return;
  }
  Require(ParseTarget(options.target->json, "copy").json == options.target->json,
          "a target reads back");
  Model model = LoadModel(ONNX_MEMOPT_FUZZ_MODEL);
  try {
    EmbedPlan(model, MakePlan(model, options));
  } catch (const Error& error) {
    Require(std::strstr(error.what(), "a bug") == nullptr, error.what());
  }
}

}  // namespace onnx_memopt::fuzz
