#include <cstdlib>
#include <memory>

#include "onnx_memopt/api/jobs.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/platform/shell.h"
#include "onnx_memopt/cli/commands.h"

namespace onnx_memopt::cli {
namespace {

struct ExecArguments {
  std::vector<std::string> command;
  std::optional<int64_t> memory;
  bool least_memory = false;
  bool auto_memory = false;
  bool report = false;
};

// The folder with the module that Python imports as it starts.
std::filesystem::path StartupFolder() {
  // The package's own command says where it is. A checkout's lies beside the package that it built.
  const char* const package = std::getenv("ONNX_MEMOPT_PACKAGE");
  std::filesystem::path folder =
      (package != nullptr ? package
                          : ProgramPath().parent_path().parent_path() / "python/onnx_memopt") /
      "_startup";
  if (!std::filesystem::exists(folder))
    Fail(
        "`exec` needs the Python package; install it with pip, and use the command that it brings");
  return folder;
}

// With these flags Python would not find that module, and run without the limit.
void RequireStartupFiles(const std::vector<std::string>& command) {
  if (!std::filesystem::path(command.at(0)).filename().string().starts_with("python")) return;
  for (size_t i = 1; i < command.size() && command[i].starts_with('-'); ++i) {
    // What follows one of the last four is its value.
    const size_t at = command[i].find_first_of("IEScmWX-", 1);
    const char flag = at == std::string::npos ? ' ' : command[i][at];
    if (flag == 'I' || flag == 'E' || flag == 'S')
      Fail(
          "`exec` cannot reach a Python that is started with -{}; call onnx_memopt.install() in "
          "the program",
          flag);
    if (flag == 'c' || flag == 'm') return;
    if ((flag == 'W' || flag == 'X') && at + 1 == command[i].size()) ++i;
  }
}

}  // namespace

void AddExecCommand(CLI::App& program) {
  const auto arguments = std::make_shared<ExecArguments>();
  Command command(program, "exec",
                  "Run a Python program with our session in place of ONNX Runtime's");
  command.Positional("COMMAND", arguments->command, "The program and its arguments, after --");
  command.Add("--memory", "SIZE|auto|least",
              IntoMemory(arguments->memory, arguments->least_memory, arguments->auto_memory),
              "All that the sessions of each process may use together");
  command.Add("--report", "", Into(arguments->report),
              "Print what became of each model when a process ends");
  command.Run([arguments] {
    RequireStartupFiles(arguments->command);
    const char* const search = std::getenv("PYTHONPATH");
    const bool has_search = search != nullptr && *search != '\0';
    BecomeCommand(
        arguments->command,
        {{"PYTHONPATH", StartupFolder().string() + (has_search ? Format(":{}", search) : "")},
         {"ONNX_MEMOPT_EXEC_MEMORY", arguments->least_memory  ? "least"
                                     : arguments->auto_memory ? "auto"
                                     : arguments->memory      ? std::to_string(*arguments->memory)
                                                              : ""},
         {"ONNX_MEMOPT_EXEC_REPORT", arguments->report ? "1" : ""}});
  });
}

void AddCacheCommand(CLI::App& program) {
  const auto options = std::make_shared<CacheOptions>(CacheOptions{.progress = Log});
  Command command(program, "cache", "List, clear or fill the cache of prepared models");
  command.Add("--clear", "", Into(options->clear), "Remove every entry");
  command.Add("--add", "MODEL.onnx", Into(options->add),
              "Prepare a model as its first session would");
  command.Run([options] { Print(CacheJob(*options)); });
}

}  // namespace onnx_memopt::cli
