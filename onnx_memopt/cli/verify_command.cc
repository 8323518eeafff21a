#include <memory>

#include "onnx_memopt/base/count.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/cli/commands.h"
#include "onnx_memopt/io/load.h"
#include "onnx_memopt/report/range_summary.h"
#include "onnx_memopt/target/target.h"
#include "onnx_memopt/verify/verify.h"

namespace onnx_memopt::cli {

void AddVerifyCommand(CLI::App& program) {
  const auto path = std::make_shared<std::string>();
  Command command(program, "verify", "Prove an embedded plan safe for the model as it is now");
  command.Positional("PLANNED.onnx", *path, "A planned model");
  const auto target = std::make_shared<std::optional<std::string>>();
  command.Option("--target", "FILE|PRESET", *target,
                 "Hold the plan to this target, as well as to its own");
  command.Run([path, target] {
    const Model model = LoadModel(*path);
    auto [plan, shapes] = ReadVerifiedPlan(model);
    if (*target) {
      plan.target = LoadTarget(**target).json;
      try {
        VerifyPlan(model, shapes, plan);
      } catch (const CheckFailed& fault) {
        Fail<CheckFailed>("{}: the plan is unsafe on {}: {}", Printable(*path), Quoted(**target),
                          fault.what());
      }
    }
    Print(Format("ok: the plan of {} is safe in an arena of {} bytes and in {}; {} unplanned\n",
                 Counted(plan.tensors.size(), "tensor"), plan.arena_bytes,
                 Counted(plan.storages.size(), "storage"), plan.unplanned.size()));
    if (plan.ranges) Print(CoverageText(*plan.ranges) + "\n");
  });
}

}  // namespace onnx_memopt::cli
