#include "onnx_memopt/io/save.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <onnx/onnx_pb.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <exception>
#include <limits>
#include <list>
#include <map>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/file.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/io/external_data.h"

namespace onnx_memopt {
namespace {

namespace fs = std::filesystem;

template <typename Use>
void ForEachChunk(const fs::path& path, Use use) {
  const InputFile file(path);
  std::string chunk;
  for (int64_t at = 0; at < file.size(); at += static_cast<int64_t>(chunk.size())) {
    chunk.resize(std::min<int64_t>(file.size() - at, 1 << 20));
    file.Read(at, static_cast<int64_t>(chunk.size()), chunk.data());
    use(chunk);
  }
}

std::string Digest(const fs::path& path) {
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  ForEachChunk(path, [&](std::string_view chunk) {
    XXH3_128bits_update(&state, chunk.data(), chunk.size());
  });
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return Format("{:016x}{:016x}", hash.high64, hash.low64);
}

bool SameFile(const fs::path& a, const fs::path& b) {
  std::error_code either_is_missing;
  return fs::equivalent(a, b, either_is_missing);
}

// Copies a model's external data to the folder of `output`. Nothing appears before Commit(). The
// model names the copies only while this lives.
class WeightMover {
 public:
  WeightMover(fs::path from, fs::path output)
      : from_(std::move(from)),
        output_(std::move(output)),
        to_(fs::absolute(output_).parent_path()),
        stays_(SameFile(from_, to_) || fs::is_other(output_)) {}
  ~WeightMover() {
    for (const auto& [tensor, location] : renamed_) SetLocation(*tensor, location);
  }

  void Bring(onnx::TensorProto& tensor) {
    const std::optional<ExternalData> data = ExternalDataOf(tensor);
    if (!data) return;
    const auto [place, is_new] = locations_.try_emplace(data->location);
    if (is_new) place->second = BringFile(data->location);
    if (place->second == data->location) return;
    renamed_.emplace_back(&tensor, data->location);
    SetLocation(tensor, place->second);
  }

  std::vector<std::string> Commit() {
    for (OutputFile& copy : copies_) copy.Commit();
    return std::move(warnings_);
  }

 private:
  std::string BringFile(std::string location) {
    const fs::path source = from_ / location;
    if (SameFile(source, output_)) {
      Fail("{}: this file holds the model's weights; choose another", Printable(output_.string()));
    }
    if (stays_) return location;
    if (!fs::exists(source)) {
      warnings_.push_back(
          Format("the weights file {} is absent; the output needs it beside it", Quoted(location)));
      return location;
    }
    const bool is_output = (to_ / location).lexically_normal() == to_ / output_.filename();
    if (is_output || fs::exists(to_ / location)) {
      const std::string digest = Digest(source);
      if (!is_output && Digest(to_ / location) == digest) return location;
      warnings_.push_back(Format("another file is named {}, so the weights go to '{}.{:.12}'",
                                 Quoted(location), Printable(location), digest));
      location += "." + digest.substr(0, 12);
    }
    fs::create_directories((to_ / location).parent_path());
    OutputFile& copy = copies_.emplace_back(to_ / location);
    ForEachChunk(source, [&](std::string_view chunk) { copy.Write(chunk); });
    // One open file at a time: a model may have a file for each of thousands of weights.
    copy.Close();
    return location;
  }

  fs::path from_;
  fs::path output_;
  fs::path to_;
  bool stays_;
  std::map<std::string, std::string> locations_;
  std::vector<std::pair<onnx::TensorProto*, std::string>> renamed_;
  std::list<OutputFile> copies_;
  std::vector<std::string> warnings_;
};

// Protobuf is not exception-safe, so a failure waits here until it has returned.
struct FileSink : google::protobuf::io::CopyingOutputStream {
  explicit FileSink(OutputFile& into) : file(into) {}

  bool Write(const void* bytes, int size) override {
    try {
      file.Write({static_cast<const char*>(bytes), static_cast<size_t>(size)});
    } catch (const Error&) {
      failure = std::current_exception();
    }
    return !failure;
  }

  OutputFile& file;
  std::exception_ptr failure;
};

void RefuseIfTooLarge(const Model& model) {
  if (model.proto().ByteSizeLong() > std::numeric_limits<int32_t>::max()) {
    Fail("{}: with its plan the model exceeds protobuf's 2 GiB; keep its weights as external data",
         Printable(model.path().string()));
  }
}

void Serialize(const Model& model, OutputFile& file) {
  RefuseIfTooLarge(model);
  FileSink sink(file);
  {
    google::protobuf::io::CopyingOutputStreamAdaptor adaptor(&sink, 64 << 10);
    google::protobuf::io::CodedOutputStream stream(&adaptor);
    model.proto().SerializeWithCachedSizes(&stream);
  }
  if (sink.failure) std::rethrow_exception(sink.failure);
  file.Close();
}

}  // namespace

std::vector<std::string> SaveModel(Model& model, const fs::path& path) {
  OutputFile file(path);
  WeightMover mover(model.folder(), path);
  ForEachTensor(model.mutable_proto(), [&](onnx::TensorProto& tensor) { mover.Bring(tensor); });
  Serialize(model, file);
  std::vector<std::string> warnings = mover.Commit();
  file.Commit();
  return warnings;
}

std::string SerializeModel(const Model& model) {
  RefuseIfTooLarge(model);
  return model.proto().SerializeAsString();
}

}  // namespace onnx_memopt
