#include "onnx_memopt/run/prepare/weight_layout.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cstring>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/base/interrupt.h"
#include "onnx_memopt/base/platform/pages.h"
#include "onnx_memopt/model/io/constants.h"
#include "onnx_memopt/model/io/uses.h"
#include "onnx_memopt/model/shapes/elements.h"
#include "onnx_memopt/ort/stock/kernels.h"
#include "onnx_memopt/run/session/program.h"
#include "onnx_memopt/run/session/weights.h"

namespace onnx_memopt::session {
namespace {

constexpr int64_t kVectorAlignment = 64;
// Linux caches a file in pieces as large as the writes were, and large pieces are quick to map.
constexpr size_t kWriteBytes = 2 << 20;
constexpr int64_t kLeastPieceBytes = 512 << 10;
// A piece of a transposed matrix takes a read for each of its columns, so it must not be too thin.
constexpr int64_t kMostPieces = 128;

// The products that would take the weight transposed, or none. A weight of float16 is widened
// first.
std::span<const NodeId> ProductsOf(const Model& model, const Uses& uses, ValueId weight) {
  const ConstantHeader header = HeaderOf(model, weight);
  if (header.dims.size() != 2 || model[weight].overridable ||
      BytesOf(header.type, header.Elements()) < kLeastStreamedBytes)
    return {};
  const NodeId only = uses.OnlyReader(weight);
  const bool is_widened = header.type == ElementType::kFloat16 && only && model[only].Is("Cast") &&
                          model[only].Int("to", 0) == onnx::TensorProto::FLOAT;
  const ValueId matrix = is_widened ? model[only].outputs[0] : weight;
  const bool are_products = std::ranges::all_of(
      uses.Readers(matrix), [&](NodeId reader) { return MultipliesByIt(model[reader], matrix); });
  return (is_widened || header.type == ElementType::kFloat) && are_products &&
                 !uses.IsOutput(matrix)
             ? uses.Readers(matrix)
             : std::span<const NodeId>();
}

void InOrderOfUse(const Model& model, ScopeId scope, const std::function<void(ValueId)>& visit) {
  for (const NodeId node : LazyOrder(model, scope)) {
    std::ranges::for_each(model[node].inputs, visit);
    for (const ScopeId body : model[node].bodies) InOrderOfUse(model, body, visit);
  }
}

}  // namespace

bool MultipliesByIt(const Node& node, ValueId weight) {
  if (node.Input(1) != weight || std::ranges::count(node.inputs, weight) > 1 ||
      node.Int("transB", 0) != 0 || node.Int("transBatchB", 0) != 0)
    return false;
  const Slicing family = stock::FamilyOf(node);
  return family == Slicing::kMatMul || family == Slicing::kGemm ||
         family == Slicing::kFusedMatMul || family == Slicing::kFusedGemm;
}

void TransposeRight(onnx::NodeProto& product) {
  SetAttribute({"transB", {1}, /*is_list=*/false}, product);
  if (product.op_type() != "MatMul") return;
  product.set_op_type("FusedMatMul");
  product.set_domain(kMicrosoftDomain);
}

// A weight's bytes as they are to be stored.
class WeightWriter::Source {
 public:
  Source(const Model& model, const onnx::TensorProto& tensor, const ReadWeight& read,
         bool transposes)
      : header_(HeaderOf(tensor)),
        data_(ExternalDataOf(tensor)),
        read_(read),
        transposes_(transposes) {
    if (!data_) held_ = ReadConstant(model, tensor).value();
  }

  int64_t size() const { return BytesOf(header_.type, header_.Elements()); }
  // Some bytes that are the same whether or not it is transposed.
  std::string Corners() const {
    const int64_t width = BytesOf(header_.type, 1);
    std::string bytes(2 * width, '\0');
    Read(0, {bytes.data(), static_cast<size_t>(width)});
    Read(size() - width, {bytes.data() + width, static_cast<size_t>(width)});
    return bytes;
  }

  void ForEachPiece(const std::function<void(std::string_view)>& use) const {
    const int64_t piece_bytes = std::max(kLeastPieceBytes, transposes_ ? size() / kMostPieces : 0);
    std::string piece;
    if (transposes_) {
      const int64_t width = BytesOf(header_.type, 1);
      const int64_t band = std::max<int64_t>(piece_bytes / width / header_.dims[0], 1);
      for (int64_t first = 0; first < header_.dims[1]; first += band) {
        const int64_t count = std::min(band, header_.dims[1] - first);
        width == 2 ? ReadColumns<uint16_t>(first, count, piece)
                   : ReadColumns<uint32_t>(first, count, piece);
        use(piece);
      }
      return;
    }
    for (int64_t offset = 0; offset < size(); offset += piece_bytes) {
      piece.resize(std::min(piece_bytes, size() - offset));
      Read(offset, piece);
      use(piece);
    }
  }

 private:
  void Read(int64_t offset, std::span<char> into) const {
    data_ ? read_(*data_, offset, into)
          : static_cast<void>(held_.copy(into.data(), into.size(), offset));
  }

  template <typename Element>
  void ReadColumns(int64_t first, int64_t count, std::string& piece) const {
    constexpr int64_t kRows = 16;  // At a time, so that each line of the cache is used whole.
    const int64_t rows = header_.dims[0];
    piece.resize(rows * count * sizeof(Element));
    std::vector<Element> some(kRows * count);
    for (int64_t top = 0; top < rows; top += kRows) {
      const int64_t height = std::min(kRows, rows - top);
      for (int64_t row = 0; row < height; ++row)
        Read(((top + row) * header_.dims[1] + first) * static_cast<int64_t>(sizeof(Element)),
             {reinterpret_cast<char*>(&some[row * count]), count * sizeof(Element)});
      for (int64_t column = 0; column < count; ++column) {
        for (int64_t row = 0; row < height; ++row)
          std::memcpy(&piece[(column * rows + top + row) * sizeof(Element)],
                      &some[row * count + column], sizeof(Element));
      }
    }
  }

  ConstantHeader header_;
  std::optional<ExternalData> data_;
  std::string held_;
  const ReadWeight& read_;
  bool transposes_;
};

Model WeightWriter::Write(const Model& model, const ReadWeight& read) {
  const Uses uses(model);
  ModelPatch patch(model);
  std::map<std::pair<ScopeId, std::string>, onnx::TensorProto*> copies;
  for (const ScopeId scope : model.scopes().ids()) {
    for (onnx::TensorProto& tensor : *patch.Graph(scope).mutable_initializer())
      copies[{scope, tensor.name()}] = &tensor;
  }
  std::set<const onnx::TensorProto*> moved;
  const auto write = [&](ValueId value) {
    if (!value || model[value].dense == nullptr) return;
    onnx::TensorProto& copy = *copies.at({model[value].scope, std::string(model[value].name)});
    const ConstantHeader header = HeaderOf(*model[value].dense);
    // Shape inference reads the small ones, and should not need the file for that.
    if (BitsOf(header.type) == 0 || header.Elements() <= kMaxWeightElements ||
        !moved.insert(&copy).second)
      return;
    const std::span<const NodeId> products = ProductsOf(model, uses, value);
    const Source source(model, *model[value].dense, read, !products.empty());
    copy.Clear();
    copy.set_name(model[value].name);
    copy.set_data_type(static_cast<int32_t>(header.type));
    copy.mutable_dims()->Add(header.dims.begin(), header.dims.end());
    if (!products.empty()) copy.mutable_dims()->SwapElements(0, 1);
    PointAt(copy, location_, Append(source), source.size());
    for (const NodeId product : products) TransposeRight(patch.Edit(product));
  };
  InOrderOfUse(model, kMainScope, write);
  for (const ValueId value : model.values().ids()) write(value);
  InlineExternalData(patch.proto(), [&](const ExternalData& data, std::span<char> into) {
    if (data.location != location_) read(data, 0, into);
    return data.location != location_;
  });
  // The declared shapes would be stale for a transposed weight, and loading them takes memory.
  for (const ScopeId scope : model.scopes().ids()) patch.Graph(scope).clear_value_info();
  for (const NodeId node : model.nodes().ids()) {
    patch.Edit(node).clear_doc_string();
    patch.Edit(node).clear_metadata_props();
  }
  return std::move(patch).Apply();
}

int64_t WeightWriter::Append(const Source& source) {
  const auto digest_of = [&](const std::function<void(std::string_view)>& also) {
    Digester digester;
    source.ForEachPiece([&](std::string_view piece) {
      CheckForInterrupt();
      digester.Add(piece);
      also(piece);
    });
    return digester.Text();
  };
  const std::pair key(source.size(), source.Corners());
  if (const auto [first, end] = written_.equal_range(key); first != end) {
    const std::string digest = digest_of([](std::string_view) {});
    const auto same =
        std::find_if(first, end, [&](auto& one) { return one.second.second == digest; });
    if (same != end) return same->second.first;
  }
  const int64_t alignment = source.size() >= kLeastStreamedBytes ? PageBytes() : kVectorAlignment;
  Put(std::string(AlignUp(size_, alignment) - size_, '\0'));
  const int64_t offset = size_;
  written_.emplace(key, std::pair(offset, digest_of([&](std::string_view piece) { Put(piece); })));
  // Some kernels read a little past the end of a weight.
  Put(std::string(AlignUp(size_ + kVectorAlignment, alignment) - size_, '\0'));
  return offset;
}

void WeightWriter::Put(std::string_view bytes) {
  size_ += std::ssize(bytes);
  pending_.reserve(kWriteBytes);
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, kWriteBytes - pending_.size());
    pending_ += part;
    bytes.remove_prefix(part.size());
    if (pending_.size() < kWriteBytes) continue;
    open_().Write(pending_);
    pending_.clear();
  }
}

void WeightWriter::Finish() {
  if (size_ == 0) return;
  open_().Write(pending_);
  open_().Close();
}

}  // namespace onnx_memopt::session
