#pragma once

#include <functional>
#include <map>

#include "onnx_memopt/base/file.h"
#include "onnx_memopt/model/io/external_data.h"
#include "onnx_memopt/model/io/patch.h"

namespace onnx_memopt::session {

using ReadWeight = std::function<void(const ExternalData&, int64_t offset, std::span<char> into)>;

// Whether the node is a product with the weight on its right alone, and could take it transposed.
bool MultipliesByIt(const Node& node, ValueId weight);
// Makes such a product take it transposed.
void TransposeRight(onnx::NodeProto& product);

// Writes the large weights to one file, in the order of their first use and each content once. No
// weight is ever in memory whole.
//
// A matrix that is only multiplied by is stored with one row for each output column, and its nodes
// are told to transpose it. ONNX Runtime multiplies faster by that form when it has not packed it,
// any run of output columns is one stretch of the file, and a tied embedding table becomes equal to
// the matrix that shares its values.
class WeightWriter {
 public:
  // `open` gives the file when the first weight needs it. The model will know it as `location`.
  WeightWriter(std::function<OutputFile&()> open, std::string location)
      : open_(std::move(open)), location_(std::move(location)) {}

  // Returns the model with its weights in the file. `read` finds its external data.
  Model Write(const Model& model, const ReadWeight& read);
  void Finish();

 private:
  class Source;

  int64_t Append(const Source& source);
  void Put(std::string_view bytes);

  std::function<OutputFile&()> open_;
  std::string location_;
  // By their size and their first bytes, which nearly always tell weights apart: offsets and
  // digests.
  std::multimap<std::pair<int64_t, std::string>, std::pair<int64_t, std::string>> written_;
  std::string pending_;
  int64_t size_ = 0;
};

}  // namespace onnx_memopt::session
