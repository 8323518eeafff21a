#pragma once

#include <initializer_list>

#include "onnx_memopt/ort/interface/ort_session.h"
#include "onnx_memopt/run/prepare/original.h"

struct OrtApi;
struct OrtApiBase;
struct OrtSessionOptions;

// Reads the session options that a program has made. ONNX Runtime has a way to set most of them and
// none to get them, so they are found by what they do.
namespace onnx_memopt::session {

// The host's interface, of the latest version that we know and it has. Throws Error if it is too
// old.
const OrtApi& InterfaceOf(const OrtApiBase& host);

// `others` are keys to look for besides ONNX Runtime's own, on versions that cannot list them.
runtime::ConfigEntries EntriesOf(const OrtApi& host, const OrtSessionOptions* options,
                                 std::initializer_list<std::string_view> others = {});

// The entry as it is when the session loads. Nothing if it is absent, or before version 1.24.
std::optional<std::string> EntryAtLoad(const OrtApi& host, const OrtKernelInfo* info,
                                       std::string_view key);

class HostOptions {
 public:
  // Keeps a copy.
  HostOptions(const OrtApi& host, const OrtSessionOptions* options);

  runtime::ConfigEntries Entries() const { return EntriesOf(host_, options_.get()); }
  // Gives the model's inputs the sizes that the options fix. Throws NotSupported, naming the
  // weight, if the options replace one.
  void ApplyTo(Original& original) const;

 private:
  using Options = std::shared_ptr<OrtSessionOptions>;

  Options Copy(const OrtSessionOptions* options) const;
  void RefuseReplacedWeights(const Model& model) const;

  const OrtApi& host_;
  Options options_;
};

}  // namespace onnx_memopt::session
