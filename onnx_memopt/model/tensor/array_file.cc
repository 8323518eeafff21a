#include "onnx_memopt/model/tensor/array_file.h"

#include <fmt/ranges.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/file.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/constants.h"
#include "onnx_memopt/model/io/external_data.h"

namespace onnx_memopt::runtime {
namespace {

using enum ElementType;

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr size_t kMaxRank = 64;

struct NpyType {
  std::string_view code;
  ElementType type;
};

constexpr auto kNpyTypes = std::to_array<NpyType>({{"f2", kFloat16},
                                                   {"f4", kFloat},
                                                   {"f8", kDouble},
                                                   {"i1", kInt8},
                                                   {"i2", kInt16},
                                                   {"i4", kInt32},
                                                   {"i8", kInt64},
                                                   {"u1", kUint8},
                                                   {"u2", kUint16},
                                                   {"u4", kUint32},
                                                   {"u8", kUint64},
                                                   {"b1", kBool},
                                                   {"c8", kComplex64},
                                                   {"c16", kComplex128}});

[[noreturn]] void FailAsDamaged() { Fail("it is truncated or corrupt"); }

// In a header such as {'descr': '<f4', 'shape': (2, 3)}: what follows the key, up to one of `ends`.
std::string_view Field(std::string_view header, std::string_view key, std::string_view ends) {
  const size_t colon = header.find(':', header.find(key));
  const size_t begin = header.find_first_not_of(":'\" (", colon);
  if (begin == std::string_view::npos) FailAsDamaged();
  return header.substr(begin, header.find_first_of(ends, begin) - begin);
}

std::vector<int64_t> ParseShape(std::string_view text) {
  std::vector<int64_t> shape;
  for (size_t at = 0; (at = text.find_first_not_of(", L", at)) != std::string_view::npos;) {
    const auto [end, error] =
        std::from_chars(text.data() + at, text.data() + text.size(), shape.emplace_back());
    if (error != std::errc() || shape.back() < 0 || shape.size() > kMaxRank) FailAsDamaged();
    at = end - text.data();
  }
  return shape;
}

void FromColumnMajor(Array& array) {
  const size_t width = BitsOf(array.type) / 8;
  const std::string columns = array.bytes;
  for (size_t from = 0; from < columns.size() / width; ++from) {
    size_t to = 0;
    size_t rest = from;
    for (const int64_t dim : array.shape) {
      to = to * dim + rest % dim;
      rest /= dim;
    }
    std::memcpy(&array.bytes[to * width], &columns[from * width], width);
  }
}

void FromBigEndian(Array& array) {
  const bool complex = array.type == kComplex64 || array.type == kComplex128;
  const int width = BitsOf(array.type) / (complex ? 16 : 8);
  for (auto at = array.bytes.begin(); at != array.bytes.end(); at += width)
    std::reverse(at, at + width);
}

Array ParseNpy(std::string file) {
  if (file.size() < 12) FailAsDamaged();
  const size_t start = file[6] == 1 ? 10 : 12;
  uint32_t length = 0;
  std::memcpy(&length, &file[8], start - 8);
  if (length > file.size() - start) FailAsDamaged();
  const std::string header = file.substr(start, length);
  const std::string_view code = Field(header, "descr", "'\"");
  const auto known = std::ranges::find(kNpyTypes, code.substr(1), &NpyType::code);
  if (known == kNpyTypes.end()) {
    Fail("its type {} is not a plain number type; save it as a TensorProto (.pb)", Quoted(code));
  }
  file.erase(0, start + length);
  Array array{known->type, ParseShape(Field(header, "shape", ")")), std::move(file)};
  if (std::ssize(array.bytes) != BytesOf(array.type, ElementCount(array.shape))) FailAsDamaged();
  if (code[0] == '>') FromBigEndian(array);
  if (Field(header, "fortran_order", ", }") == "True") FromColumnMajor(array);
  return array;
}

Array WithBytes(const ConstantHeader& header, std::optional<std::string> bytes,
                std::string_view name) {
  if (!bytes) Fail("the data of {} is absent, or of a type unknown here", Quoted(name));
  return {header.type, header.Shape(), std::move(*bytes)};
}

}  // namespace

Array ReadArray(const std::filesystem::path& path, const Model& model) {
  std::string file = ReadFile(path, INT64_MAX);
  try {
    if (file.starts_with(kNpyMagic)) return ParseNpy(std::move(file));
    if (file.starts_with("PK")) Fail("it is an archive; save each array with numpy.save");
    onnx::TensorProto tensor;
    if (!tensor.ParseFromString(file) || tensor.data_type() == 0) {
      Fail("it is neither a .npy file nor a serialized TensorProto");
    }
    return ArrayOf(model, tensor);
  } catch (const Error& error) {
    Fail("{}: {}", Printable(path.string()), error);
  }
}

bool FitsNpy(ElementType type) { return std::ranges::count(kNpyTypes, type, &NpyType::type) > 0; }

std::string ToNpy(const Array& array) {
  std::string header =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  std::ranges::find(kNpyTypes, array.type, &NpyType::type)->code,
                  fmt::join(array.shape, ", "), array.shape.size() == 1 ? "," : "");
  header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n');
  std::string file(kNpyMagic);
  file.append({1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)});
  return file + header + array.bytes;
}

std::string ToSerializedProto(const Array& array, std::string_view name) {
  onnx::TensorProto tensor;
  tensor.set_name(name);
  ToProto(array, tensor);
  std::string bytes;
  if (!tensor.SerializeToString(&bytes)) Fail("{} is too large for a .pb file", Quoted(name));
  return bytes;
}

Array ArrayOf(const Model& model, const onnx::TensorProto& tensor) {
  const ConstantHeader header = HeaderOf(tensor);
  if (header.type != ElementType::kString) {
    return WithBytes(header, ReadConstant(model, tensor), tensor.name());
  }
  if (header.Elements() != tensor.string_data_size()) {
    Fail("{} is corrupt: its strings do not fit its dims", Quoted(tensor.name()));
  }
  return {
      header.type, header.Shape(), "", {tensor.string_data().begin(), tensor.string_data().end()}};
}

Array ArrayOfWeight(const Model& model, ValueId weight) {
  const Value& value = model[weight];
  const ConstantHeader header = HeaderOf(model, weight);
  if (header.type != ElementType::kString || value.sparse != nullptr) {
    return WithBytes(header, ReadConstant(model, weight), value.name);
  }
  if (value.dense != nullptr) return ArrayOf(model, *value.dense);
  const onnx::AttributeProto& attribute = model[value.producer].proto->attribute(0);
  if (attribute.has_t()) return ArrayOf(model, attribute.t());
  if (header.dims.empty()) return {header.type, {}, "", {std::string(attribute.s())}};
  return {
      header.type, header.Shape(), "", {attribute.strings().begin(), attribute.strings().end()}};
}

void RequireWeights(const Model& model) {
  for (const std::string& location : WeightFiles(model.proto())) {
    if (std::filesystem::exists(model.folder() / location)) continue;
    Fail("{}: its weights are in {}, which is absent; put that file beside the model", model.name(),
         Quoted(location));
  }
}

void ToProto(const Array& array, onnx::TensorProto& into) {
  into.set_data_type(static_cast<int32_t>(array.type));
  into.mutable_dims()->Assign(array.shape.begin(), array.shape.end());
  if (array.type == ElementType::kString) {
    into.mutable_string_data()->Assign(array.strings.begin(), array.strings.end());
  } else {
    into.set_raw_data(array.bytes);
  }
}

}  // namespace onnx_memopt::runtime
