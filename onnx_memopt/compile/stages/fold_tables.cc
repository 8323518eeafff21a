#include <algorithm>
#include <map>
#include <ranges>

#include "onnx_memopt/compile/stages/planning.h"

namespace onnx_memopt::compile {
namespace {

constexpr int kMaxFoldedLayers = 32;

class TableFolder {
 public:
  explicit TableFolder(Network& network) : network_(network), reads_(network.tensors.size()) {}

  void Fold() && {
    for (const Port& output : network_.outputs) ++reads_[output.tensor];
    for (const State& state : network_.states) ++reads_[state.next.tensor];
    // Backwards, so that all the readers of a layer's output are settled before it is.
    for (const Layer& layer : network_.layers) CountReads(layer, 1);
    std::vector<size_t> kept;
    for (size_t index = network_.layers.size(); index-- > 0;) {
      Layer& layer = network_.layers[index];
      const auto is_read = [&](const Operand& operand) { return reads_[operand.tensor] > 0; };
      if (!is_read(layer.output) && std::ranges::none_of(layer.carried, is_read)) {
        CountReads(layer, -1);
        continue;
      }
      kept.push_back(index);
      if (const TensorId source = FindSource(layer)) Replace(layer, source);
    }
    std::ranges::reverse(kept);
    network_.KeepLayers(kept);
  }

 private:
  void CountReads(const Layer& layer, int change) {
    for (const Operand& input : layer.inputs) reads_[input.tensor] += change;
  }

  bool IsNumber(const Operand& operand) const { return network_[operand].constant.size() == 1; }

  bool IsPointwise(const Layer& layer) const {
    const auto fits = [&](const Operand& input) {
      return IsNumber(input) || (network_[input].constant.empty() &&
                                 network_[input].elements == network_[layer.output].elements);
    };
    return (std::holds_alternative<Function>(layer.operation) ||
            std::holds_alternative<Lookup>(layer.operation)) &&
           std::ranges::all_of(layer.inputs, fits);
  }

  // The earliest tensor of bytes from which the layer's output follows, element by element.
  TensorId FindSource(const Layer& last) const {
    TensorId source;
    if (network_[last.output].width() != 1 || !IsPointwise(last)) return source;
    // The tensors that are still needed, by their producers, and how often they have been read.
    std::map<std::pair<int32_t, TensorId>, int> open;
    const Layer* layer = &last;
    for (int folded = 0; folded < kMaxFoldedLayers; ++folded) {
      for (const Operand& input : layer->inputs) {
        if (!IsNumber(input)) ++open[{network_[input].producer, input.tensor}];
      }
      if (open.empty()) break;
      const auto [producer, tensor] = open.rbegin()->first;
      if (open.size() == 1 && network_.tensors[tensor].width() == 1) source = tensor;
      if (producer < 0 || open.rbegin()->second != reads_[tensor] ||
          !IsPointwise(network_.layers[producer]))
        break;
      layer = &network_.layers[producer];
      open.erase({producer, tensor});
    }
    return source;
  }

  // What the layer stores, given what its inputs hold.
  float Evaluate(const Layer& layer, std::map<TensorId, float>& stored) const {
    const auto read = [&](const Operand& input) {
      if (IsNumber(input)) return network_[input].constant[0];
      if (!stored.contains(input.tensor))
        stored.emplace(input.tensor, Evaluate(network_.layers[network_[input].producer], stored));
      return stored.at(input.tensor);
    };
    if (const auto* const lookup = std::get_if<Lookup>(&layer.operation))
      return lookup->table[static_cast<uint8_t>(static_cast<int>(read(layer.inputs[0])))];
    const auto& function = std::get<Function>(layer.operation);
    std::array<float, 3> x = {0, function.a, function.b};
    for (size_t slot = 0; slot < layer.inputs.size(); ++slot) {
      const Operand& input = layer.inputs[slot];
      x[slot] = network_[input].IsFloat() ? read(input) : input.quantization.RealOf(read(input));
    }
    const float real = std::clamp(function.evaluate(x[0], x[1], x[2]), layer.low, layer.high);
    return network_[layer.output].IsFloat() ? real : layer.output.quantization.CodeOf(real);
  }

  void Replace(Layer& layer, TensorId source) {
    Lookup lookup;
    for (int byte = 0; byte <= UINT8_MAX; ++byte) {
      std::map<TensorId, float> stored = {{source, static_cast<int8_t>(byte)}};
      lookup.table.push_back(static_cast<int8_t>(Evaluate(layer, stored)));
    }
    CountReads(layer, -1);
    // With one element to a pixel, the output can follow right behind the input.
    Image& image = layer.output.image;
    image = {image.rows, image.columns * image.channels, 1};
    layer.operation = std::move(lookup);
    layer.inputs = {{.tensor = source, .image = image}};
    CountReads(layer, 1);
  }

  Network& network_;
  IdVector<TensorId, int> reads_;
};

}  // namespace

void FoldTables(Network& network) { TableFolder(network).Fold(); }

}  // namespace onnx_memopt::compile
