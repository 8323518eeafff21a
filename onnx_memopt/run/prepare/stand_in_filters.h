#pragma once

#include <vector>

#include "onnx_memopt/model/io/uses.h"
#include "onnx_memopt/run/prepare/original.h"

// The optimizer does two things to a convolution's filters. It multiplies each output channel by a
// number, when it fuses a BatchNormalization or a Mul, and it reorders them into blocks. For that
// it takes six times their size. So it is shown small filters with only a few input channels. What
// it makes of those tells what it would have made of the real ones, which are converted as a
// stream.
//
// Nothing is taken on trust: each element of a stand-in must come back as that reading predicts.
namespace onnx_memopt::session {

// Whether its input is dequantized. The optimizer may then quantize its filters too.
bool ReadsCodes(const Model& model, const Node& convolution);

// The size of the weight's stand-in. Nothing if it can have none.
std::optional<int64_t> BytesOfStandIn(const Model& model, const Uses& uses, ValueId weight);

class StandInFilters {
 public:
  // The original must outlive it. `block` is as BlockChannels().
  StandInFilters(const Original& original, std::span<const ValueId> weights, int64_t block);

  void PutInto(onnx::GraphProto& section) const;
  // Makes each stand-in of the optimized graph name its real filters, which Read() then gives.
  // Returns false if one is not recognized, and the graph is then of no use.
  bool Recognize(onnx::GraphProto& optimized,
                 const std::function<std::string(const onnx::TensorProto&)>& bytes_of);
  // Returns false if the data is not one of these.
  bool Read(const ExternalData& data, int64_t offset, std::span<char> into);

 private:
  struct Filters {
    ValueId weight;
    ElementType type = ElementType::kUndefined;
    int64_t outputs = 0;
    int64_t inputs = 0;
    int64_t taps = 0;
  };
  struct Conversion {
    Filters from;
    int64_t block = 1;            // 1 for the plain layout.
    std::vector<double> factors;  // For each output channel.
  };

  std::optional<Conversion> Explain(size_t index, const onnx::TensorProto& found,
                                    const std::vector<double>& numbers) const;
  std::string Converted(const Conversion& conversion, int64_t group) const;

  const Original& original_;
  int64_t block_;
  std::vector<Filters> filters_;
  std::map<std::string, Conversion> conversions_;  // By the location that names them.
  // The group of output channels that was read last.
  std::pair<const Conversion*, int64_t> last_group_;
  std::string last_bytes_;
};

}  // namespace onnx_memopt::session
