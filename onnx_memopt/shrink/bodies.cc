#include "onnx_memopt/shrink/bodies.h"

#include <onnx/onnx_pb.h>

#include <map>
#include <set>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/model/io/external_data.h"
#include "onnx_memopt/model/io/graph_builder.h"
#include "onnx_memopt/model/shapes/elements.h"
#include "onnx_memopt/shrink/chunk_loop.h"

namespace onnx_memopt::rewrite {
namespace {

// A subgraph whose peak is below this share of the arena is left alone.
constexpr int64_t kShareWorthShrinking = 8;
// The first in which a subgraph can have initializers that are not inputs.
constexpr int64_t kFirstIrVersionForBodies = 4;

// One subgraph as a model.
class Outline {
 public:
  Outline(const Model& model, const Net& net, ScopeId scope, const RewriteOptions& outer)
      : model_(model), net_(net), scope_(scope), options_(outer) {
    options_.plan.assumptions = {};
    options_.plan.keep = {};
    options_.plan.state = options_.plan.pins = {};
    options_.plan.keep_inputs = options_.plan.external_io = false;
    options_.progress = nullptr;
    options_.enclosing.push_back(&model);
  }

  // Nothing if the subgraph cannot stand alone. `outside` is what else is live while it runs.
  std::optional<ShrinkResult> Shrunk(const onnx::GraphProto& body, int64_t outside) {
    proto_->set_ir_version(model_.proto().ir_version());
    *proto_->mutable_opset_import() = model_.proto().opset_import();
    onnx::GraphProto& graph = *proto_->mutable_graph();
    *graph.mutable_node() = body.node();
    for (const onnx::ValueInfoProto& output : body.output())
      graph.add_output()->set_name(output.name());
    for (const ValueId value : Operands()) {
      if (!net_[TensorOf(value)].exact) return std::nullopt;
      AddOperand(value, graph);
      outside -= net_[TensorOf(value)].bytes;
    }
    if (options_.budget)
      options_.budget = std::max<int64_t>(*options_.budget - std::max<int64_t>(outside, 0), 0);
    try {
      return Shrink(Model(proto_, model_.path()), options_);
    } catch (const Error&) {
      return std::nullopt;  // It relied on values that only the enclosing graph knows.
    }
  }

  // The enclosing graph's dimensions that the rewrites rely on.
  DimSet FixedBy(const ShrinkResult& shrunk) const {
    DimSet fixed = 0;
    for (const auto& [name, size] : shrunk.fixed_dims) fixed |= behind_.at(name);
    return fixed;
  }

  void PutBack(const ShrinkResult& shrunk, onnx::GraphProto& body) const {
    const onnx::GraphProto& graph = shrunk.model.proto().graph();
    *body.mutable_node() = graph.node();
    body.clear_value_info();
    for (const onnx::TensorProto& weight : graph.initializer()) {
      if (!model_.Find(scope_, weight.name())) *body.add_initializer() = weight;
    }
  }

 private:
  // All that the subgraph reads and that none of its nodes makes.
  std::set<ValueId> Operands() const {
    std::set<ValueId> operands;
    const auto add = [&](std::span<const ValueId> values) {
      for (const ValueId value : values) {
        if (value && (model_[value].scope != scope_ || !model_[value].producer))
          operands.insert(value);
      }
    };
    for (const NodeId node : model_[scope_].nodes) {
      add(model_[node].inputs);
      add(model_[node].captures);
    }
    add(model_[scope_].outputs);
    return operands;
  }

  // A large weight becomes an input with a default, which no rewrite divides.
  void AddOperand(ValueId value, onnx::GraphProto& graph) {
    const NetTensor& tensor = net_[TensorOf(value)];
    const std::string_view name = model_[value].name;
    const onnx::TensorProto* stored = tensor.role == Role::kWeight && !model_[value].overridable
                                          ? StoredTensor(model_, value)
                                          : nullptr;
    if (tensor.IsConstant()) {
      if (stored != nullptr && !tensor.absent && tensor.Elements() <= kMaxWeightElements)
        return (*graph.add_initializer() = *stored).set_name(name);
      PointAt(AddInitializer(name, tensor.type, {tensor.dims.data(), tensor.dims.size()}, graph),
              "weights left out", 0, BytesOf(tensor.type, tensor.Elements()));
    }
    onnx::ValueInfoProto& input = *graph.add_input();
    DeclareTensor(name, tensor.type, input);
    onnx::TensorShapeProto& shape = *input.mutable_type()->mutable_tensor_type()->mutable_shape();
    for (int32_t axis = 0; axis < tensor.rank(); ++axis)
      DeclareAxis(TensorOf(value), axis, *shape.add_dim());
  }

  void DeclareAxis(TensorId id, int32_t axis, onnx::TensorShapeProto::Dimension& dim) {
    const int64_t size = net_[id].dims[axis];
    const DimSet behind = net_[id].IsConstant() ? 0 : net_.DimsBehind(id, axis);
    if (behind == 0) return dim.set_dim_value(size);
    const std::string& name =
        names_.try_emplace(net_.Symbolic(id, axis), Format("d{}", names_.size())).first->second;
    dim.set_dim_param(name);
    behind_[name] = behind;
    if ((net_.open_dims.Closure(behind) & net_.open_dims.ranged()) != 0) {
      options_.plan.assumptions.ranges[name] = {
          .low = std::min<int64_t>(net_.open_dims.may_be_zero() ? 0 : 1, size), .high = size};
    } else {
      options_.plan.assumptions.dims[name] = size;
    }
  }

  const Model& model_;
  const Net& net_;
  ScopeId scope_;
  RewriteOptions options_;
  std::shared_ptr<onnx::ModelProto> proto_ = std::make_shared<onnx::ModelProto>();
  std::map<Expr, std::string, ExprOrder> names_;
  std::map<std::string, DimSet> behind_;
};

// Returns the operation that takes the place of `id`, which may be `id` itself.
OpId ShrinkBodiesOf(const Model& model, const PlannerResult& planned, const RewriteOptions& options,
                    Net& net, OpId id, Draft& draft) {
  const Node& node = *net[id].node;
  const auto live = planned.live_bytes.begin();
  const int64_t outside = live[planned.schedule[model.IdOf(node)].steps.begin];
  const auto rewritten = std::make_shared<onnx::NodeProto>(*node.proto);
  const size_t rewrites_before = draft.rewrites.size();
  Cost before;
  Cost added;
  int64_t highest = outside;
  for (const ScopeId scope : node.bodies) {
    const auto [begin, end] = planned.schedule.scopes[scope];
    const int64_t peak = *std::max_element(live + begin, live + end);
    onnx::GraphProto& body = *std::ranges::find(*rewritten->mutable_attribute(),
                                                model[scope].attribute, &onnx::AttributeProto::name)
                                  ->mutable_g();
    Outline outline(model, net, scope, options);
    const bool matters =
        planned.shapes.may_run[scope] && peak >= planned.plan.arena_bytes / kShareWorthShrinking;
    const std::optional<ShrinkResult> shrunk =
        matters ? outline.Shrunk(body, outside) : std::nullopt;
    if (shrunk) before = before + Cost{shrunk->arithmetic_before, shrunk->time_before};
    if (!shrunk || shrunk->rewrites.empty() || !shrunk->fixed_defaults.empty() ||
        !shrunk->detached_weights.empty()) {
      highest = std::max(highest, peak);
      continue;
    }
    outline.PutBack(*shrunk, body);
    highest = std::max(highest, peak - (shrunk->arena_before - shrunk->planned.plan.arena_bytes));
    draft.fixed |= outline.FixedBy(*shrunk);
    added.time += shrunk->time_before * shrunk->extra_time_percent / 100;
    for (Rewrite rewrite : shrunk->rewrites) {
      added.arithmetic += rewrite.added_arithmetic;
      rewrite.ends.clear();  // Only the main graph's tensors can be compared.
      draft.rewrites.push_back(std::move(rewrite));
    }
  }
  net.ops[id].inner = std::make_shared<Inner>(before);
  if (draft.rewrites.size() == rewrites_before) return id;
  draft.added = draft.added + added;
  Op op = net[id];
  op.scratch = highest - outside;
  op.inner = std::make_shared<Inner>(before + added, std::nullopt, rewritten);
  return net.ops.Add(std::move(op));
}

}  // namespace

std::optional<Draft> WithShrunkBodies(const Model& model, const PlannerResult& planned,
                                      const RewriteOptions& options, Net& net, OpOrder order) {
  if (model.proto().ir_version() < kFirstIrVersionForBodies) return std::nullopt;
  Draft draft;
  for (OpId& op : order) {
    const Node& node = *net[op].node;
    if (!node.bodies.empty() && Recognize(node) != nullptr &&
        (node.Is("If") || node.Is("Loop") || node.Is("Scan")))
      op = ShrinkBodiesOf(model, planned, options, net, op, draft);
  }
  if (draft.rewrites.empty()) return std::nullopt;
  draft.peak = Estimator(net).Estimate(order).Peak();
  draft.schedule = std::move(order);
  return draft;
}

}  // namespace onnx_memopt::rewrite
