#pragma once

#include <functional>
#include <memory>

#include "onnx_memopt/session.h"

struct OrtApiBase;
struct OrtSessionOptions;
struct OrtStatus;

// Our session inside a session of the program's own ONNX Runtime, the host. This is how the Python
// package's class is a real onnxruntime.InferenceSession.
namespace onnx_memopt {

// The library's RegisterCustomOps. Registering it is the only way to get at a Python program's copy
// of ONNX Runtime, and at its options.
OrtStatus* RegisterWithHost(OrtSessionOptions* options, const OrtApiBase* host);

// Sets the limit that later sessions without one of their own share.
void SetProcessMemory(std::optional<int64_t> bytes, bool least, bool automatic);

class HostedSession {
 public:
  // `show_options` must register this library with the program's session options. `poll` is as in
  // NumberedEngine. Returns nothing, and sets `why_not`, if the model is better left to the host
  // and nothing was asked for that only we can do.
  static std::unique_ptr<HostedSession> Open(const ModelSource& source, InferenceOptions options,
                                             const std::function<void()>& show_options,
                                             void (*poll)(), std::string& why_not);
  ~HostedSession();

  // Calls `create` with the wrapper, of which it must make a session with this library registered.
  void WithWrapper(const std::function<void(std::string_view wrapper)>& create);
  // Throws what ended this thread's last run, unless the host's own error says it all.
  static void RethrowFailure();

  InferenceSession& session() { return session_; }
  // For each model that `exec --report` shows.
  std::string ReportJson() const;

 private:
  struct Parts;

  HostedSession(InferenceSession session, std::unique_ptr<Parts> parts);

  InferenceSession session_;
  std::unique_ptr<Parts> parts_;
};

}  // namespace onnx_memopt
