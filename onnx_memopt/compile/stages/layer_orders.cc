// Converters often list a layer long before anything needs it: all the steps' input products of an
// unrolled LSTM, say. Running each layer only when it is needed mends that. A detector's heads and
// a stream's updates are the opposite case, since running them early frees a large tensor.

#include <algorithm>
#include <numeric>
#include <set>

#include "onnx_memopt/compile/stages/planning.h"

namespace onnx_memopt::compile {
namespace {

using Order = std::vector<size_t>;

struct Dependencies {
  std::vector<std::set<size_t>> before;  // For each layer.
  std::vector<std::set<size_t>> after;
  IdVector<TensorId, std::set<size_t>> readers;
};

Dependencies DependenciesOf(const Network& network) {
  const size_t count = network.layers.size();
  Dependencies graph;
  graph.before.resize(count);
  graph.after.resize(count);
  graph.readers.resize(network.tensors.size());
  const auto link = [&](int64_t first, size_t second) {
    if (first < 0 || first == second) return;
    graph.before[second].insert(first);
    graph.after[first].insert(second);
  };
  for (size_t index = 0; index < count; ++index) {
    for (const Operand& input : network.layers[index].inputs) {
      link(network[input].producer, index);
      graph.readers[input.tensor].insert(index);
    }
  }
  for (const State& state : network.states) {
    for (const size_t reader : graph.readers[state.current.tensor])
      link(static_cast<int64_t>(reader), network.tensors[state.next.tensor].producer);
  }
  return graph;
}

// Depth first from the last layers. Of a layer's inputs, the one with the longest chain behind it
// comes first, so that the others' results wait as briefly as they can.
Order WhenNeeded(const Dependencies& graph) {
  const size_t count = graph.before.size();
  std::vector<size_t> depth(count);
  for (size_t index = 0; index < count; ++index) {
    for (const size_t earlier : graph.before[index])
      depth[index] = std::max(depth[index], depth[earlier] + 1);
  }
  Order order;
  std::vector<bool> is_done(count);
  for (size_t last = 0; last < count; ++last) {
    if (!graph.after[last].empty()) continue;
    for (Order open = {last}; !open.empty();) {
      size_t next = count;
      for (const size_t earlier : graph.before[open.back()]) {
        if (!is_done[earlier] && (next == count || depth[earlier] > depth[next])) next = earlier;
      }
      if (next != count) {
        open.push_back(next);
        continue;
      }
      is_done[order.emplace_back(open.back())] = true;
      open.pop_back();
    }
  }
  return order;
}

// Follows `base`, but runs a layer as soon as it can if that frees more of the arena than it takes.
Order WithEarlyReleases(const Network& network, Dependencies graph, const Order& base) {
  for (const Port& output : network.outputs) graph.readers[output.tensor].insert(base.size());
  const auto frees_bytes = [&](size_t index) {
    const Layer& layer = network.layers[index];
    int64_t freed = network[layer.output].IsInArena() ? -network[layer.output].bytes() : 1;
    for (const Operand& input : layer.inputs) {
      if (network[input].IsInArena() && graph.readers[input.tensor].size() == 1)
        freed += network[input].bytes();
    }
    return freed > 0;
  };
  Order order;
  std::set<size_t> ready;
  for (size_t index = 0; index < base.size(); ++index) {
    if (graph.before[index].empty()) ready.insert(index);
  }
  for (auto next = base.begin(); order.size() < base.size();) {
    while (!ready.contains(*next)) ++next;
    const auto early = std::ranges::find_if(ready, frees_bytes);
    const size_t index = order.emplace_back(early != ready.end() ? *early : *next);
    ready.erase(index);
    for (const Operand& input : network.layers[index].inputs)
      graph.readers[input.tensor].erase(index);
    for (const size_t later : graph.after[index]) {
      graph.before[later].erase(index);
      if (graph.before[later].empty()) ready.insert(later);
    }
  }
  return order;
}

}  // namespace

std::vector<Order> LayerOrders(const Network& network) {
  const Dependencies graph = DependenciesOf(network);
  Order given(network.layers.size());
  std::iota(given.begin(), given.end(), 0);
  const Order needed = WhenNeeded(graph);
  std::vector<Order> orders;
  for (const Order& order : {given, needed, WithEarlyReleases(network, graph, given),
                             WithEarlyReleases(network, graph, needed)}) {
    if (std::ranges::count(orders, order) == 0) orders.push_back(order);
  }
  return orders;
}

}  // namespace onnx_memopt::compile
