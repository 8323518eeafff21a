#pragma once

#include "onnx_memopt/cli/command.h"

namespace onnx_memopt::cli {

// Each is in the file of its name.
void AddPlanCommand(CLI::App& program);
void AddVerifyCommand(CLI::App& program);
void AddShowCommand(CLI::App& program);
void AddResolveCommand(CLI::App& program);
void AddRunCommand(CLI::App& program);
void AddExportCommand(CLI::App& program);
void AddPackCommand(CLI::App& program);
void AddShrinkCommand(CLI::App& program);
void AddReportCommand(CLI::App& program);
void AddZooCommand(CLI::App& program);

inline void AddCommands(CLI::App& program) {
  AddPlanCommand(program);
  AddVerifyCommand(program);
  AddShowCommand(program);
  AddResolveCommand(program);
  AddRunCommand(program);
  AddExportCommand(program);
  AddPackCommand(program);
  AddShrinkCommand(program);
  AddReportCommand(program);
  AddZooCommand(program);
}

}  // namespace onnx_memopt::cli
