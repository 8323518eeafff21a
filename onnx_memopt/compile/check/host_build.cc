#include "onnx_memopt/compile/check/host_build.h"

#include <cstdlib>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/file.h"
#include "onnx_memopt/base/text.h"

namespace onnx_memopt::compile {
namespace {

using Callback = void (*)(const void* context, int32_t layer, int32_t step);

constexpr std::string_view kHarness = R"(#include <stdint.h>
static void (*hook)(const void*, int32_t, int32_t);
static const void* hook_context;
static int32_t index_of(const void* layer);
#define MEMOPT_RUN_ROW(l, arena, row) ((l)->kernel(l, arena, row), hook(hook_context, index_of(l), row))
#include "{0}.c"
static int32_t index_of(const void* l) {{ return (int32_t)((const layer*)l - all_layers); }}
void memopt_reset(void* state) {{ {1}; }}
void memopt_check(void* arena, void* state, void (*callback)(const void*, int32_t, int32_t), const void* context) {{
  hook = callback;
  hook_context = context;
  {2};
}}
)";

}  // namespace

HostBuild::HostBuild(const CFiles& files, bool has_state) {
  TemporaryFolder folder;
  WriteFile(folder.File(files.prefix + ".h"), files.header);
  WriteFile(folder.File(files.prefix + ".c"), files.source);
  const std::string harness = folder.File("check-harness.c");
  const std::string library = folder.File("check.so");
  const std::string log = folder.File("check.log");
  WriteFile(harness, Format(kHarness, files.prefix, has_state ? files.prefix + "_reset(state)" : "",
                            files.prefix + (has_state ? "_step(arena, state)" : "_run(arena)")));
  WriteFile(log, "the shell, /bin/sh, could not be started");
  const std::string command = Format("${{CC:-cc}} -std=c99 -O2 -shared -fPIC {} -o {} -lm >{} 2>&1",
                                     ShellWord(harness), ShellWord(library), ShellWord(log));
  // NOLINTNEXTLINE(bugprone-command-processor): $CC may hold several words, as it may for make.
  if (std::system(command.c_str()) != 0) {
    const std::string said = ReadFile(log, INT32_MAX).substr(0, 1000);
    Fail("{} needs a C compiler, as cc or in $CC, and that failed: {}", Option("--check"),
         Printable(said.substr(0, said.find_last_not_of('\n') + 1)));
  }
  try {
    library_.emplace(library);
    reset_ = library_->Function("memopt_reset");
    run_ = library_->Function("memopt_check");
  } catch (const Error& error) {
    Fail("{} cannot load what the C compiler built: {}", Option("--check"), error);
  }
}

void HostBuild::Reset(void* state) const { reinterpret_cast<void (*)(void*)>(reset_)(state); }

void HostBuild::Run(void* arena, void* state, const RowHook& after_step) const {
  reinterpret_cast<void (*)(void*, void*, Callback, const void*)>(run_)(
      arena, state,
      [](const void* hook, int32_t layer, int32_t step) {
        (*static_cast<const RowHook*>(hook))(layer, step);
      },
      &after_step);
}

}  // namespace onnx_memopt::compile
