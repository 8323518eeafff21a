#include "onnx_memopt/run/prepare/original.h"

#include <onnx/onnx_pb.h>

#include <cstring>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/constants.h"
#include "onnx_memopt/model/io/load.h"
#include "onnx_memopt/model/tensor/array.h"

namespace onnx_memopt::session {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kInItself = "<in the model's own file>";

// A location that starts with one of these names a file as if all its numbers were floats.
constexpr std::pair<std::string_view, ElementType> kWidened[] = {
    {"<from float16>", ElementType::kFloat16}, {"<from bfloat16>", ElementType::kBfloat16}};

bool IsBelow(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace

Original::Original(const fs::path& path, std::optional<std::string_view> bytes,
                   const std::optional<fs::path>& data_folder)
    : bytes_(bytes),
      file_(bytes ? std::nullopt : std::optional<InputFile>(std::in_place, path)),
      model_(LoadOutline(path, bytes, kInItself)),
      folder_(data_folder.value_or(model_.folder())) {
  ForEachTensor(model_.proto(), [&](const onnx::TensorProto& tensor) {
    const ConstantHeader header = HeaderOf(tensor);
    const int64_t length = BytesOf(header.type, header.Elements());
    weight_bytes_ += length;
    const std::optional<ExternalData> data = ExternalDataOf(tensor);
    if (!data) return;
    const int64_t size =
        bytes_ && data->location == kInItself ? std::ssize(*bytes_) : FileAt(data->location).size();
    if (data->length.value_or(length) != length || data->offset > size - length)
      Fail("{}: the weight {} is truncated or corrupt: its data does not fit its dims",
           Printable(path.string()), Quoted(tensor.name()));
  });
}

const InputFile& Original::FileAt(const std::string& location) const {
  if (location == kInItself && file_) return *file_;
  if (open_ && open_location_ == location) return *open_;
  const std::string name = Printable(model_.path().string());
  std::error_code absent;
  const fs::path real = fs::canonical(folder_ / location, absent);
  if (absent)
    Fail("{}: its weights are in {}, which is absent; put that file beside the model", name,
         Quoted(location));
  // In a Hugging Face cache, a model and its data are links into one folder of blobs.
  if (!IsBelow(real, fs::canonical(folder_)) &&
      !IsBelow(real, fs::canonical(folder_ / model_.path().filename(), absent).parent_path()))
    Fail("{}: its weights are in {}, which is a link out of the model's folder", name,
         Quoted(location));
  open_location_ = location;
  return open_.emplace(real);
}

void Original::Widen(onnx::TensorProto& tensor) {
  const ConstantHeader header = HeaderOf(tensor);
  const ExternalData data = ExternalDataOf(tensor).value();
  const std::string_view mark = kWidened[header.type == ElementType::kFloat16 ? 0 : 1].first;
  tensor.set_data_type(onnx::TensorProto::FLOAT);
  PointAt(tensor, std::string(mark) + data.location, 2 * data.offset,
          BytesOf(ElementType::kFloat, header.Elements()));
}

void Original::Read(const ExternalData& data, int64_t offset, std::span<char> into) const {
  for (const auto& [mark, type] : kWidened) {
    if (!data.location.starts_with(mark)) continue;
    const int64_t count = std::ssize(into) / 4;
    runtime::Array narrow{type, {count}, std::string(2 * count, '\0')};
    Read({data.location.substr(mark.size()), data.offset / 2}, offset / 2, narrow.bytes);
    for (size_t at = 0; const double number : runtime::Numbers(narrow)) {
      const auto wide = static_cast<float>(number);
      std::memcpy(&into[at], &wide, sizeof wide);
      at += sizeof wide;
    }
    return;
  }
  if (bytes_ && data.location == kInItself) {
    bytes_->copy(into.data(), into.size(), data.offset + offset);
  } else {
    FileAt(data.location).Read(data.offset + offset, std::ssize(into), into.data());
  }
}

void Original::CopyInto(onnx::ModelProto& part) const {
  InlineExternalData(part, [&](const ExternalData& data, std::span<char> into) {
    Read(data, 0, into);
    return true;
  });
}

std::string Original::Digest() const {
  std::string digests = bytes_ ? DigestOf(*bytes_) : file_->Digest();
  for (const std::string& location : WeightFiles(model_.proto())) {
    if (location != kInItself) digests += FileAt(location).Digest();
  }
  return DigestOf(digests);
}

}  // namespace onnx_memopt::session
