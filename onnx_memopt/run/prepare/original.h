#pragma once

#include <map>
#include <memory>
#include <optional>

#include "onnx_memopt/base/file.h"
#include "onnx_memopt/model/io/external_data.h"
#include "onnx_memopt/model/io/model.h"

namespace onnx_memopt::session {

// A model whose large weights have not been read. They stay in its file, in its bytes or in its
// external data, and are read a piece at a time.
class Original {
 public:
  // As in ModelSource. The bytes must outlive it. Throws Error if a weight is absent or cut short.
  Original(const std::filesystem::path& path, std::optional<std::string_view> bytes,
           const std::optional<std::filesystem::path>& data_folder = std::nullopt);

  const Model& model() const { return model_; }
  // The new model names the same weights.
  void Replace(Model model) { model_ = std::move(model); }
  bool is_in_memory() const { return bytes_.has_value(); }
  int64_t weight_bytes() const { return weight_bytes_; }

  // Makes an external tensor of float16 or bfloat16 one of floats, which Read() converts.
  static void Widen(onnx::TensorProto& tensor);
  void Read(const ExternalData& data, int64_t offset, std::span<char> into) const;
  // Puts the weights that a part of the model names into that part.
  void CopyInto(onnx::ModelProto& part) const;
  // Of all its files.
  std::string Digest() const;

 private:
  // Only the last one is kept open, since a model may have a file for each weight.
  const InputFile& FileAt(const std::string& location) const;

  std::optional<std::string_view> bytes_;
  std::optional<InputFile> file_;
  Model model_;
  std::filesystem::path folder_;
  int64_t weight_bytes_ = 0;
  mutable std::string open_location_;
  mutable std::optional<InputFile> open_;
};

}  // namespace onnx_memopt::session
