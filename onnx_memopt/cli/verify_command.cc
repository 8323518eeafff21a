#include <memory>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/cli/commands.h"
#include "onnx_memopt/io/load.h"
#include "onnx_memopt/verify/verify.h"

namespace onnx_memopt::cli {

void AddVerifyCommand(CLI::App& program) {
  const auto path = std::make_shared<std::string>();
  Command command(program, "verify", "Prove an embedded plan safe for the model as it is now");
  command.Positional("PLANNED.onnx", *path, "A planned model");
  command.Run([path] {
    const Plan plan = ReadVerifiedPlan(LoadModel(*path)).plan;
    Print(
        Format("ok: {} tensors are safe in an arena of {} bytes and in {} storages; {} unplanned\n",
               plan.tensors.size(), plan.arena_bytes, plan.storages.size(), plan.unplanned.size()));
  });
}

}  // namespace onnx_memopt::cli
