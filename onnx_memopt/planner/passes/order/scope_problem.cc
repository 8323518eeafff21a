#include "onnx_memopt/planner/passes/order/scope_problem.h"

#include <map>

#include "onnx_memopt/base/lists.h"

namespace onnx_memopt::order {
namespace {

constexpr int32_t kNoBlock = -1;

class ProblemBuilder {
 public:
  ProblemBuilder(const Dataflow& dataflow, ScopeId scope, std::span<const NodeId> nodes,
                 const ModelOptions& options, IdVector<ValueId, int32_t>& block_of)
      : dataflow_(dataflow), scope_(scope), nodes_(nodes), options_(options), block_of_(block_of) {}

  Problem Build(const IdVector<ScopeId, int64_t>& peaks) && {
    problem_.tasks.resize(nodes_.size());
    FindBlocks();
    FindReaders();
    for (int32_t task = 0; task < problem_.size(); ++task) {
      if (options_.relaxed) Relax(task);
      for (const ScopeId body : dataflow_[nodes_[task]].bodies) {
        problem_.tasks[task].passing = std::max(problem_.tasks[task].passing, peaks[body]);
      }
    }
    for (size_t block = 0; block < problem_.blocks.size(); ++block)
      Charge(static_cast<int32_t>(block));
    FindUses();
    return std::move(problem_);
  }

 private:
  int32_t BlockOf(ValueId value) const {
    return dataflow_[value].scope == scope_ && dataflow_[value].TakesBytes() ? block_of_[value]
                                                                             : kNoBlock;
  }

  bool IsWholeView(ValueId value) const {
    const Tensor& tensor = dataflow_[value];
    return tensor.window_of && dataflow_[tensor.window_of].TakesBytes() &&
           dataflow_[tensor.window_of].bytes == tensor.bytes;
  }

  void FindBlocks() {
    std::map<ValueId, ValueId> totals;
    for (const auto& [sum, terms] : options_.accumulations) {
      if (dataflow_[sum].scope != scope_) break;
      for (const ValueId term : std::span(terms).subspan(1)) totals[term] = terms[0];
      totals[dataflow_[sum].first_output] = terms[0];
    }
    const auto add = [&](ValueId value, int32_t maker) {
      const Tensor& tensor = dataflow_[value];
      if (!tensor.TakesBytes()) return;
      if (const auto total = totals.find(value); total != totals.end()) {
        block_of_[value] = BlockOf(total->second);
      } else if (IsWholeView(value)) {
        block_of_[value] = BlockOf(tensor.window_of);
      } else {
        block_of_[value] = static_cast<int32_t>(problem_.blocks.size());
        problem_.blocks.push_back({tensor.padded > options_.negligible ? tensor.padded : 0, maker});
      }
      if (tensor.kept && block_of_[value] != kNoBlock)
        problem_.blocks[block_of_[value]].kept = true;
    };
    for (const ValueId input : dataflow_.inputs[scope_]) add(input, -1);
    for (int32_t task = 0; task < problem_.size(); ++task) {
      for (const ValueId output : dataflow_.flow.Writes(nodes_[task])) add(output, task);
    }
  }

  // A view's own readers stand for it.
  bool OnlyMakesAView(NodeId node) const {
    const std::span<const ValueId> outputs = dataflow_.flow.Writes(node);
    return outputs.size() == 1 && IsWholeView(outputs[0]) &&
           !dataflow_.flow.Readers(outputs[0]).empty();
  }

  void FindReaders() {
    std::vector<int32_t> last_reader(problem_.blocks.size(), -1);
    for (int32_t task = 0; task < problem_.size(); ++task) {
      const NodeId node = nodes_[task];
      const ValueId viewed =
          OnlyMakesAView(node) ? dataflow_[dataflow_.flow.Writes(node)[0]].window_of : ValueId();
      for (const ValueId value : dataflow_.flow.Reads(node)) {
        const int32_t block = BlockOf(value);
        if (value == viewed || block == kNoBlock || std::exchange(last_reader[block], task) == task)
          continue;
        reads_.emplace_back(block, task);
      }
    }
    problem_.readers = {problem_.blocks.size(), reads_};
  }

  // The bytes of `value` that its one reader is sure to take over, and that nothing else counts.
  int64_t HandedOver(ValueId value) const {
    const int32_t block = BlockOf(value);
    const bool exclusive =
        block != kNoBlock && !problem_.blocks[block].kept && problem_.readers[block].size() == 1;
    return exclusive ? problem_.blocks[block].bytes : 0;
  }

  void Discount(ValueId value, int64_t bytes) {
    const int32_t block = BlockOf(value);
    if (block == kNoBlock) return;
    problem_.blocks[block].bytes = std::max<int64_t>(problem_.blocks[block].bytes - bytes, 0);
  }

  bool IsPlaceable(const ConcatPart& part) const {
    return dataflow_[part.operand].TakesBytes() && part.offset % dataflow_.alignment == 0;
  }

  void Relax(int32_t task) {
    const NodeId node = nodes_[task];
    for (const ValueId output : dataflow_.flow.Writes(node)) {
      const Tensor& tensor = dataflow_[output];
      const ValueId source = tensor.window_of;
      if (IsWholeView(output) || output == dataflow_[node].scratch) continue;
      if (source && HandedOver(source) < dataflow_[source].padded) Discount(output, tensor.padded);
      for (const ConcatPart& part : dataflow_[node].parts) {
        if (IsPlaceable(part))
          Discount(output, dataflow_[part.operand].padded - HandedOver(part.operand));
      }
    }
    if (!dataflow_[node].is_plain_sum) return;
    for (const ValueId term : dataflow_.flow.Reads(node).subspan(1))
      Discount(term, dataflow_[term].padded);
  }

  void Charge(int32_t index) {
    const Block& block = problem_.blocks[index];
    const bool lasts = block.kept || !problem_.readers[index].empty();
    if (block.maker >= 0) {
      (lasts ? problem_.tasks[block.maker].lasting : problem_.tasks[block.maker].passing) +=
          block.bytes;
    } else {
      problem_.input_bytes += block.bytes;
      if (lasts) problem_.live_input_bytes += block.bytes;
    }
  }

  // What the node's outputs need less if `block` dies there.
  void FindSavings(int32_t task, std::vector<int64_t>& saves) {
    const NodeId node = nodes_[task];
    const auto save = [&](ValueId operand, int64_t bytes) {
      if (operand && BlockOf(operand) != kNoBlock) saves[BlockOf(operand)] += bytes;
    };
    int in_place = 0;
    for (const ValueId output : dataflow_.flow.Writes(node)) {
      if (BlockOf(output) == kNoBlock || problem_.blocks[BlockOf(output)].maker != task) continue;
      if (output == dataflow_[node].scratch) continue;
      const Tensor& tensor = dataflow_[output];
      in_place += tensor.overwritable[0] ? 1 : 0;
      save(tensor.window_of, problem_.blocks[BlockOf(output)].bytes);
      for (const ValueId operand : tensor.overwritable) save(operand, tensor.padded);
      for (const ConcatPart& part : dataflow_[node].parts) {
        if (IsPlaceable(part)) save(part.operand, dataflow_[part.operand].padded);
      }
      if (options_.relaxed && dataflow_[node].is_plain_sum)
        save(dataflow_.flow.Reads(node)[0], tensor.padded);
    }
    problem_.tasks[task].saves_add_up = !dataflow_[node].parts.empty() || in_place > 1;
  }

  void FindUses() {
    std::vector<std::pair<int32_t, Use>> uses;
    std::vector<int64_t> saves(problem_.blocks.size());
    int32_t current = -1;
    for (const auto& [block, task] : reads_) {
      if (std::exchange(current, task) != task) FindSavings(task, saves);
      const Block& facts = problem_.blocks[block];
      const int64_t saved = std::min(std::exchange(saves[block], 0), facts.bytes);
      if (!facts.kept && facts.bytes > 0) uses.emplace_back(task, Use{block, saved});
    }
    problem_.uses = {problem_.tasks.size(), uses};
  }

  const Dataflow& dataflow_;
  ScopeId scope_;
  std::span<const NodeId> nodes_;
  const ModelOptions& options_;
  IdVector<ValueId, int32_t>& block_of_;
  std::vector<std::pair<int32_t, int32_t>> reads_;  // Block and task, in order of task.
  Problem problem_;
};

}  // namespace

ScopeProblems::ScopeProblems(const Dataflow& dataflow, const Order& order, const NodeEdges& extra)
    : dataflow_(dataflow),
      scopes_(order.size()),
      number_(dataflow.operations.size()),
      block_of_(dataflow.tensors.size(), kNoBlock) {
  std::vector<std::pair<int32_t, NodeId>> edges;
  for (const NodeEdges* list : {&dataflow.precedences, &extra}) {
    for (const auto& [first, second] : *list) edges.emplace_back(second.index(), first);
  }
  const Lists<NodeId> also_needs(dataflow.operations.size(), edges);
  for (const ScopeId scope : order.ids()) SortOut(scope, order[scope], also_needs);
}

void ScopeProblems::SortOut(ScopeId scope, const std::vector<NodeId>& nodes,
                            const Lists<NodeId>& also_needs) {
  Nodes& sorted = scopes_[scope];
  std::vector<int32_t> needs;
  for (const NodeId node : nodes) {
    bool has_bytes = !dataflow_[node].bodies.empty();
    needs.clear();
    for (const ValueId value : dataflow_.flow.Reads(node)) {
      const Tensor& tensor = dataflow_[value];
      has_bytes = has_bytes || tensor.TakesBytes();
      if (tensor.producer && tensor.scope == scope) needs.push_back(number_[tensor.producer]);
    }
    for (const NodeId needed : also_needs[node.index()]) needs.push_back(number_[needed]);
    for (const ValueId value : dataflow_.flow.Writes(node))
      has_bytes = has_bytes || dataflow_[value].TakesBytes();
    SortAndDropRepeats(needs);
    if (!has_bytes && (needs.empty() || needs.back() < 0)) {
      sorted.constants.push_back(node);
      number_[node] = -static_cast<int32_t>(sorted.constants.size());
      continue;
    }
    number_[node] = static_cast<int32_t>(sorted.tasks.size());
    sorted.tasks.push_back(node);
    sorted.constants_needed.push_back(needs.empty() ? 0 : -needs.front());
    for (const int32_t needed : needs) {
      if (needed >= 0) sorted.predecessors.emplace_back(number_[node], needed);
    }
  }
}

Problem ScopeProblems::Build(ScopeId scope, const ModelOptions& options,
                             const IdVector<ScopeId, int64_t>& peaks) {
  const Nodes& nodes = scopes_[scope];
  Problem problem = ProblemBuilder(dataflow_, scope, nodes.tasks, options, block_of_).Build(peaks);
  std::vector<std::pair<int32_t, int32_t>> edges = nodes.predecessors;
  problem.predecessors = {nodes.tasks.size(), edges};
  for (auto& edge : edges) std::swap(edge.first, edge.second);
  problem.successors = {nodes.tasks.size(), edges};
  return problem;
}

std::vector<NodeId> ScopeProblems::NodesInOrder(ScopeId scope, const Sequence& sequence) const {
  const Nodes& nodes = scopes_[scope];
  std::vector<NodeId> order;
  int32_t constants = 0;
  for (const int32_t task : sequence) {
    while (constants < nodes.constants_needed[task]) order.push_back(nodes.constants[constants++]);
    order.push_back(nodes.tasks[task]);
  }
  order.insert(order.end(), nodes.constants.begin() + constants, nodes.constants.end());
  return order;
}

}  // namespace onnx_memopt::order
