#include "onnx_memopt/model/io/save.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <exception>
#include <limits>
#include <list>
#include <map>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/file.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/external_data.h"
#include "onnx_memopt/model/io/model_forms.h"

namespace onnx_memopt {
namespace {

namespace fs = std::filesystem;

bool HasNoLink(const fs::path& folder, const fs::path& location) {
  return fs::weakly_canonical(folder / location) ==
         (fs::weakly_canonical(folder) / location).lexically_normal();
}

// Copies a model's external data to the folder of `output`. Nothing appears before Commit(). The
// model names the copies only while this lives.
class WeightMover {
 public:
  WeightMover(fs::path from, fs::path output)
      : from_(std::move(from)),
        output_(std::move(output)),
        to_(fs::absolute(output_).parent_path()),
        same_folder_(SameFile(from_, to_)) {}
  ~WeightMover() {
    for (const auto& [tensor, location] : renamed_) SetLocation(*tensor, location);
  }

  void Bring(onnx::TensorProto& tensor) {
    const std::optional<ExternalData> data = ExternalDataOf(tensor);
    if (!data) return;
    // Two spellings of one file must not become two copies that compete for its name.
    const auto [place, is_new] =
        locations_.try_emplace(fs::path(data->location).lexically_normal());
    if (is_new) place->second = BringFile(data->location);
    if (place->second != data->location) renamed_.emplace_back(&tensor, data->location);
    SetLocation(tensor, place->second);
  }

  // Returns false if another process has just taken one of the names.
  bool Commit() { return std::ranges::all_of(copies_, &OutputFile::CommitIfNew); }

  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  std::string BringFile(const std::string& given) {
    const fs::path source = from_ / given;
    if (fs::is_other(output_) || (same_folder_ && IsPlainFile(to_, given))) return given;
    if (!fs::exists(source)) {
      if (!same_folder_)
        warnings_.push_back(
            Format("the weights file {} is absent; the output needs it beside it", Quoted(given)));
      return given;
    }
    std::string location = given;
    std::string digest;
    for (int attempt = 0; !IsFree(location); ++attempt) {
      if (digest.empty()) digest = InputFile(source).Digest();
      const bool is_output = SameFile(to_ / location, output_);
      if (!is_output && IsPlainFile(to_, location) && InputFile(to_ / location).Digest() == digest)
        return location;
      location = Format("{}.{:.12}{}", fs::path(given).filename().string(), digest,
                        attempt > 0 ? Format(".{}", attempt) : "");
    }
    if (location != given) {
      warnings_.push_back(Format("another file, or a link, is named {}, so the weights go to {}",
                                 Quoted(given), Quoted(location)));
    }
    fs::create_directories((to_ / location).parent_path());
    OutputFile& copy = copies_.emplace_back(to_ / location);
    InputFile(source).ForEachChunk([&](std::string_view chunk) { copy.Write(chunk); });
    // One open file at a time: a model may have a file for each of thousands of weights.
    copy.Close();
    return location;
  }

  bool IsFree(const fs::path& location) const {
    return !fs::exists(fs::symlink_status(to_ / location)) && !SameFile(to_ / location, output_) &&
           HasNoLink(to_, location);
  }

  fs::path from_;
  fs::path output_;
  fs::path to_;
  bool same_folder_;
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
         model.name());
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

bool IsPlainFile(const fs::path& folder, const fs::path& location) {
  return fs::is_regular_file(folder / location) && HasNoLink(folder, location);
}

bool MustKeepLinkTarget(const Model& model, const fs::path& path) {
  if (!fs::is_regular_file(path) || !SameFile(model.folder() / model.path().filename(), path))
    return false;
  if (IsTranslatedFile(path)) {
    Fail(
        "{}: the output is a binary ONNX model, and would replace its source; give it another name",
        Printable(path.string()));
  }
  // A link to another folder is how caches and stores share one file among many users.
  return !SameFile(fs::canonical(path).parent_path(), fs::absolute(path).parent_path());
}

std::vector<fs::path> WeightPaths(const Model& model) {
  std::vector<fs::path> paths;
  for (const std::string& location : WeightFiles(model.proto()))
    paths.push_back(model.folder() / location);
  return paths;
}

void RefuseToOverwriteWeights(std::span<const fs::path> weights, const fs::path& output) {
  if (std::ranges::any_of(weights, [&](const fs::path& file) { return SameFile(file, output); })) {
    Fail("{}: this file holds the model's weights; give the output another name",
         Printable(output.string()));
  }
}

void RefuseToOverwriteModel(const Model& model, const fs::path& output) {
  if (SameFile(model.folder() / model.path().filename(), output)) {
    Fail("{}: this would replace the model itself; give the output another name",
         Printable(output.string()));
  }
  RefuseToOverwriteWeights(WeightPaths(model), output);
}

std::vector<std::string> SaveModel(Model& model, const fs::path& path) {
  RefuseToOverwriteWeights(WeightPaths(model), path);
  // If another process takes a name first, the next attempt finds its file there.
  constexpr int kAttempts = 100;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    OutputFile file(path, MustKeepLinkTarget(model, path));
    WeightMover mover(model.folder(), path);
    ForEachTensor(model.mutable_proto(), [&](onnx::TensorProto& tensor) { mover.Bring(tensor); });
    Serialize(model, file);
    if (!mover.Commit()) continue;
    file.Commit();
    return mover.warnings();
  }
  Fail("{}: other processes keep taking the names of its weight files", Printable(path.string()));
}

std::string SerializeModel(const Model& model) {
  RefuseIfTooLarge(model);
  return model.proto().SerializeAsString();
}

}  // namespace onnx_memopt
