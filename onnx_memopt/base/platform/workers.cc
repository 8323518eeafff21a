#include "onnx_memopt/base/platform/workers.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <fstream>
#include <map>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/file.h"
#include "onnx_memopt/base/platform/system.h"
#include "onnx_memopt/base/platform/unnamed_file.h"

namespace onnx_memopt {
namespace {

struct Worker {
  size_t job = 0;
  UnnamedFile output;  // Unlike a pipe it never fills, so nobody need drain it.
};

template <typename T>
T CheckedCall(T result) {
  if (result < 0) Fail("cannot run a worker process: {}", SystemCause());
  return result;
}

// Nothing may unwind into the parent's code.
[[noreturn]] void Work(const Worker& worker,
                       const std::function<std::string(size_t)>& job) noexcept {
  EndWithParent();
  std::ofstream output(worker.output.path());
  _exit(output << job(worker.job) << std::flush ? 0 : 1);
}

WorkerEnding Collect(const Worker& worker, int status) {
  WorkerEnding ending{.output = ReadFile(worker.output.path(), INT64_MAX)};
  if (WIFSIGNALED(status)) {
    ending.failure = Format("its process was ended by a signal: {}{}", strsignal(WTERMSIG(status)),
                            WTERMSIG(status) == SIGKILL ? "; if memory ran out, lower --jobs" : "");
  } else if (WEXITSTATUS(status) != 0) {
    ending.failure = Format("its process ended with status {}", WEXITSTATUS(status));
  }
  return ending;
}

}  // namespace

void RunApart(size_t count, size_t at_once, const std::function<std::string(size_t)>& job,
              const std::function<void(size_t, const WorkerEnding&)>& on_end) {
  std::signal(SIGCHLD, SIG_DFL);  // If whoever started us ignores it, no status could be had.
  std::map<pid_t, std::unique_ptr<Worker>> running;
  for (size_t next = 0; next < count || !running.empty();) {
    if (next < count && running.size() < at_once) {
      auto worker = std::make_unique<Worker>();
      worker->job = next++;
      const pid_t child = CheckedCall(fork());
      if (child == 0) Work(*worker, job);
      running[child] = std::move(worker);
      continue;
    }
    int status = 0;
    if (const auto ended = running.extract(CheckedCall(wait(&status)))) {
      on_end(ended.mapped()->job, Collect(*ended.mapped(), status));
    }
  }
}

}  // namespace onnx_memopt
