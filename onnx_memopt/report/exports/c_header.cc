#include <onnx/onnx_pb.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/constants.h"
#include "onnx_memopt/model/tensor/array_file.h"
#include "onnx_memopt/report/exports/c_ranges.h"
#include "onnx_memopt/report/exports/c_syntax.h"
#include "onnx_memopt/report/exports/c_types.h"
#include "onnx_memopt/report/exports/exports.h"
#include "onnx_memopt/run/interpreter/constant_values.h"

namespace onnx_memopt {
namespace {

constexpr std::array kPlaces = {"MEMOPT_IN_ARENA", "MEMOPT_CONSTANT", "MEMOPT_UNPLANNED",
                                "MEMOPT_INSIDE"};
constexpr std::array kActions = {"MEMOPT_RUN", "MEMOPT_SKIP", "MEMOPT_FOLD"};

class HeaderWriter {
 public:
  HeaderWriter(const Model& model, const PlanResult& result, const HeaderOptions& options)
      : model_(model),
        plan_(result.plan),
        shapes_(result.shapes),
        schedule_(result.schedule),
        index_(schedule_.index),
        with_weights_(options.weights),
        with_names_(options.names),
        with_tables_(options.tables),
        prefix_(c::CheckedPrefix(options.prefix)),
        weights_(prefix_, plan_.alignment) {}

  std::string Write() && {
    return Format(
        "/* A memory plan, written by onnx-memopt. */\n#ifndef {0}_PLAN_H_\n#define {0}_PLAN_H_\n\n"
        "{1}\n#endif /* {0}_PLAN_H_ */\n",
        c::UpperCase(prefix_), with_tables_ ? MacrosAndTables() : Macros() + OffsetMacros());
  }

 private:
  std::string MacrosAndTables() {
    AddTensors();
    for (const ScopeId scope : model_.scopes().ids()) AddGraph(scope);
    AddMemories();
    const std::string summary = Summary();
    std::string text = needs_math_ ? "#include <math.h>\n" : "";
    text.append(c::kTypes).append(Macros()).append(weights_.Definitions());
    for (const c::Table* table : {&ints_, &floats_, &strings_, &indices_, &tensors_, &attributes_,
                                  &nodes_, &graphs_, &storages_, &memories_, &read_counts_}) {
      text += table->Definition();
    }
    text += summary;
    if (plan_.ranges)
      text += c::RangesSection(model_, plan_, index_, prefix_, c::UpperCase(prefix_));
    return text;
  }

  // For a runtime that calls its kernels from its own code.
  std::string OffsetMacros() const {
    std::string text;
    for (const NodeId id : model_[kMainScope].nodes) {
      const std::string stem =
          Format("#define {}_NODE{}_", c::UpperCase(prefix_), model_[id].index);
      for (size_t slot = 0; slot < model_[id].outputs.size(); ++slot) {
        const ValueId output = model_[id].outputs[slot];
        if (output && index_[output] != nullptr)
          text += Format("{}OUTPUT{}_OFFSET {}\n", stem, slot, index_[output]->offset);
      }
      if (index_.scratch[id] != nullptr)
        text += Format("{}SCRATCH_OFFSET {}\n", stem, index_.scratch[id]->offset);
    }
    return text;
  }

  c::Table NewTable(std::string type, std::string_view name) const {
    return {std::move(type), Format("{}_{}", prefix_, name)};
  }

  // "COUNT, ADDRESS".
  std::string List(std::span<const ValueId> values) {
    std::vector<int64_t> numbers;
    for (const ValueId value : values) numbers.push_back(value.index());
    return Format("{}, {}", numbers.size(), indices_.AddAll(numbers));
  }

  static std::string Whole(const c::Table& table) {
    return Format("{}, {}", table.size(), table.From(0));
  }

  // Those that a run reads, and the weights that training starts from.
  std::set<ValueId> ConstantsInUse() const {
    std::set<ValueId> used;
    const auto add = [&](std::span<const ValueId> values) {
      for (const ValueId value : values) {
        if (value && schedule_[value].place == Place::kConstant) used.insert(value);
      }
    };
    for (const NodeId node : model_.nodes().ids()) {
      if (schedule_[node].action != Action::kFold) add(model_[node].inputs);
    }
    for (const Scope& scope : model_.scopes()) add(scope.outputs);
    for (const StatePair& update : model_.training_updates()) used.insert(update.current);
    return used;
  }

  void AddTensors() {
    IdVector<ValueId, std::optional<int64_t>> offsets(model_.values().size());
    std::map<std::string, ScopeId> scopes;
    for (const ScopeId scope : model_.scopes().ids()) scopes[model_.ScopePath(scope)] = scope;
    for (const PlacedWeight& weight : plan_.weight_layout) {
      const ScopeId scope = scopes[weight.scope];
      if (const ValueId value = scope ? model_.Find(scope, weight.name) : ValueId())
        offsets[value] = weight.offset;
    }
    IdVector<ValueId, std::string> data(model_.values().size(), "NULL");
    if (with_weights_) {
      runtime::ConstantValues constants(model_, shapes_);
      for (const ValueId value : ConstantsInUse()) {
        data[value] = AddData(constants.Of(value), model_[value].name, offsets[value]);
      }
    }
    for (const ValueId value : model_.values().ids()) AddTensor(value, offsets[value], data[value]);
  }

  std::string AddData(const runtime::Array& array, std::string_view name,
                      std::optional<int64_t> offset) {
    if (array.type != ElementType::kString) return weights_.Add(array, offset);
    Fail("--weights: the constant {} holds strings, which have no layout", Quoted(name));
  }

  void AddTensor(ValueId value, std::optional<int64_t> weight_offset, std::string_view data) {
    const ValueShape& shape = shapes_[value];
    PlannedTensor tensor{.name = std::string(model_[value].name),
                         .bytes = shape.bytes.value_or(0),
                         .offset = weight_offset.value_or(0),
                         .storage = -1,
                         .element_type = static_cast<int32_t>(shape.type),
                         .shape = StoredShape(shape),
                         .bound = !shape.IsExact()};
    const PlannedTensor& chosen = index_[value] != nullptr ? *index_[value] : tensor;
    const ValueId of =
        chosen.reuse == Reuse::kNone ? ValueId() : model_.Find(model_[value].scope, chosen.of);
    AddTensor(chosen, schedule_[value].place, of, data);
  }

  void AddTensor(const PlannedTensor& tensor, Place place, ValueId of, std::string_view data) {
    std::string shape = "-1, NULL";
    if (tensor.shape) {
      std::string& address = shape_addresses_[*tensor.shape];
      if (address.empty()) address = ints_.AddAll(*tensor.shape);
      shape = Format("{}, {}", tensor.shape->size(), address);
    }
    tensors_.Add(Format("{{{}, {}, {}, {}, {:d}, {}, {}, {}, {}, {}, MEMOPT_{}, {}, {}}}",
                        c::Literal(with_names_ ? tensor.name : ""),
                        kPlaces[static_cast<size_t>(place)], tensor.element_type, shape,
                        tensor.bound, tensor.bytes, tensor.offset, tensor.memory, tensor.storage,
                        tensor.storage_offset, of ? c::UpperCase(NameOf(tensor.reuse)) : "OWN",
                        of.index(), data));
  }

  // It gets a row after the model's values. Returns its index.
  int64_t AddAttributeTensor(const onnx::TensorProto& proto) {
    const ConstantHeader header = HeaderOf(proto);
    const bool is_number = !header.external && header.Elements() == 1 && BitsOf(header.type) > 0;
    const std::string data = with_weights_ || is_number
                                 ? AddData(runtime::ArrayOf(model_, proto), proto.name(), {})
                                 : "NULL";
    AddTensor({.bytes = BytesOf(header.type, header.Elements()),
               .storage = -1,
               .element_type = proto.data_type(),
               .shape = header.Shape()},
              Place::kConstant, ValueId(), data);
    return static_cast<int64_t>(tensors_.size()) - 1;
  }

  void AddAttribute(const Node& node, const onnx::AttributeProto& attribute) {
    using Proto = onnx::AttributeProto;
    std::vector<int64_t> ints(attribute.ints().begin(), attribute.ints().end());
    std::vector<float> floats(attribute.floats().begin(), attribute.floats().end());
    std::vector<std::string_view> strings(attribute.strings().begin(), attribute.strings().end());
    if (attribute.type() == Proto::INT) ints = {attribute.i()};
    if (attribute.type() == Proto::FLOAT) floats = {attribute.f()};
    if (attribute.type() == Proto::STRING) strings = {attribute.s()};
    if (attribute.has_t()) ints = {AddAttributeTensor(attribute.t())};
    for (const auto& tensor : attribute.tensors()) ints.push_back(AddAttributeTensor(tensor));
    for (const ScopeId body : node.bodies) {
      if (model_[body].attribute == attribute.name()) ints.push_back(body.index());
    }
    needs_math_ =
        needs_math_ || !std::ranges::all_of(floats, [](float x) { return std::isfinite(x); });
    attributes_.Add(Format("{{{}, {}, {}, {}, {}, {}}}", c::Literal(attribute.name()),
                           static_cast<int>(attribute.type()),
                           std::max({ints.size(), floats.size(), strings.size()}),
                           ints_.AddAll(ints), floats_.AddAll(floats), strings_.AddAll(strings)));
  }

  void AddNode(NodeId id) {
    const Node& node = model_[id];
    const size_t first_attribute = attributes_.size();
    if (!node.Is("Constant")) {
      for (const auto& attribute : node.proto->attribute()) AddAttribute(node, attribute);
    }
    std::vector<int64_t> fused;
    for (const NodeId member : schedule_[id].group) fused.push_back(model_[member].index);
    const PlannedScratch scratch =
        index_.scratch[id] != nullptr ? *index_.scratch[id] : PlannedScratch{.storage = -1};
    const std::string inputs = List(node.inputs);
    const std::string outputs = List(node.outputs);
    nodes_.Add(Format("{{{}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {}}}",
                      c::Literal(node.op_type), c::Literal(node.domain), node.opset,
                      kActions[static_cast<size_t>(schedule_[id].action)], inputs, outputs,
                      attributes_.size() - first_attribute, attributes_.From(first_attribute),
                      fused.size(), indices_.AddAll(fused), scratch.bytes, scratch.offset,
                      scratch.memory, scratch.storage));
  }

  void AddGraph(ScopeId id) {
    const Scope& scope = model_[id];
    const std::string inputs = List(model_.RequiredInputs(id));
    graphs_.Add(Format("{{{}, {}, {}, {}, {}}}", c::Literal(model_.ScopePath(id)), nodes_.size(),
                       scope.nodes.size(), inputs, List(scope.outputs)));
    for (const NodeId node : scope.nodes) AddNode(node);
  }

  void AddMemories() {
    storages_.AddAll(plan_.storages);
    if (plan_.memories.empty()) {
      memories_.Add(Format("{{\"arena\", 0, {}, {}}}", plan_.arena_bytes, plan_.alignment));
    }
    for (const PlannedMemory& memory : plan_.memories) {
      memories_.Add(Format("{{{}, {}, {}, {}}}", c::Literal(memory.name), memory.base, memory.bytes,
                           memory.alignment));
    }
    for (const ReadCount& range : plan_.read_counts) {
      read_counts_.Add(Format("{{{}, {}, {}, {}}}", range.weights ? -1 : range.memory, range.offset,
                              range.bytes, range.count));
    }
  }

  std::string Macros() const {
    std::string text;
    const auto define = [&](std::string_view name, const auto& value) {
      text += Format("#define {}_{} {}\n", c::UpperCase(prefix_), name, value);
    };
    define("FINGERPRINT", c::Literal(plan_.fingerprint));
    define("ARENA_BYTES", plan_.arena_bytes);
    define("ALIGNMENT", plan_.alignment);
    for (const Reuse kind : kReuseKinds)
      define("REQUIRES_" + c::UpperCase(NameOf(kind)), plan_.required.Has(kind) ? 1 : 0);
    define("REQUIRES_FUSED", plan_.fused.empty() ? 0 : 1);
    define("REQUIRES_MEMORIES", plan_.memories.empty() ? 0 : 1);
    define("REQUIRES_GROWING_STATE", plan_.HasGrowingState() ? 1 : 0);
    define("REQUIRES_OVERLAP", plan_.overlap ? 1 : 0);
    if (plan_.HasRangedScratch()) define("FIRST_SCRATCH_ROW", model_.values().size());
    for (size_t i = 0; i < plan_.memories.size(); ++i)
      define(Format("MEMORY{}_BYTES", i), plan_.memories[i].bytes);
    const auto define_places = [&](std::string_view kind, std::span<const ValueId> values) {
      for (size_t i = 0; i < values.size(); ++i) {
        if (index_[values[i]] == nullptr) continue;
        define(Format("{}{}_OFFSET", kind, i), index_[values[i]]->offset);
        define(Format("{}{}_BYTES", kind, i), index_[values[i]]->bytes);
      }
    };
    define_places("INPUT", model_.RequiredInputs());
    define_places("OUTPUT", model_[kMainScope].outputs);
    return text + Format(
                      "\n#if defined(SIZE_MAX) && {}_ARENA_BYTES > SIZE_MAX\n"
                      "#error The arena is larger than this target can address.\n#endif\n\n",
                      c::UpperCase(prefix_));
  }

  // Behind a function, so that a file which needs only the macros gets no tables and no warnings.
  std::string Summary() {
    std::vector<int64_t> state;
    for (const PlannedState& pair : plan_.state) {
      state.push_back(model_.Find(kMainScope, pair.input).index());
      state.push_back(model_.Find(kMainScope, pair.output).index());
    }
    return Format(
        "static inline const memopt_model* {}_plan(void) {{\n"
        "  static const memopt_model plan = {{\n"
        "    {}, {}, {}, {}, {},\n    {}, {}, {},\n    {}, {}, {}}};\n  return &plan;\n}}\n",
        prefix_, plan_.arena_bytes, plan_.alignment, Whole(tensors_), Whole(nodes_),
        model_.inference_nodes(), Whole(graphs_), Whole(storages_), Whole(memories_),
        plan_.state.size(), indices_.AddAll(state), Whole(read_counts_));
  }

  const Model& model_;
  const Plan& plan_;
  const Shapes& shapes_;
  const Schedule& schedule_;
  const PlanIndex& index_;
  bool with_weights_;
  bool with_names_;
  bool with_tables_;
  std::string prefix_;
  c::Weights weights_;
  bool needs_math_ = false;
  std::map<std::vector<int64_t>, std::string> shape_addresses_;

  c::Table ints_ = NewTable("int64_t", "ints");
  c::Table floats_ = NewTable("float", "floats");
  c::Table strings_ = NewTable("const char*", "strings");
  c::Table indices_ = NewTable("int32_t", "indices");
  c::Table tensors_ = NewTable("memopt_tensor", "tensors");
  c::Table attributes_ = NewTable("memopt_attribute", "attributes");
  c::Table nodes_ = NewTable("memopt_node", "nodes");
  c::Table graphs_ = NewTable("memopt_graph", "graphs");
  c::Table storages_ = NewTable("size_t", "storages");
  c::Table memories_ = NewTable("memopt_memory", "memories");
  c::Table read_counts_ = NewTable("memopt_read_count", "read_counts");
};

}  // namespace

std::string ExportCHeader(const Model& model, const PlanResult& result,
                          const HeaderOptions& options) {
  if (!options.tables && options.weights)
    Fail("--weights needs the tables that --no-tables leaves out");
  if (!options.tables && (result.plan.ranges || model.scopes().size() > 1))
    Fail("--no-tables needs a plan for fixed shapes, of a model without subgraphs");
  if (options.weights) runtime::RequireWeights(model);
  return HeaderWriter(model, result, options).Write();
}

}  // namespace onnx_memopt
