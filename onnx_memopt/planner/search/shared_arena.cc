#include "onnx_memopt/planner/search/shared_arena.h"

#include <algorithm>
#include <map>

#include "onnx_memopt/base/checked.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/planner/pack/solve.h"

namespace onnx_memopt {
namespace {

// A model's position in the list, and one of its tensors.
using Named = std::pair<size_t, std::string>;

bool Lists(const Model& model, std::span<const ValueId> values, std::string_view name) {
  return std::ranges::count(values, model.Find(kMainScope, name)) > 0;
}

// For each passed output, the inputs that it becomes.
std::map<Named, std::vector<Named>> FindPassages(std::span<const Model> models,
                                                 std::vector<PassedTensor> passed) {
  const size_t given = passed.size();
  for (const Model& model : models) {
    for (const ValueId output : model[kMainScope].outputs)
      passed.emplace_back(model[output].name, model[output].name);
  }
  std::map<Named, Named> source_of;
  for (size_t index = 0; index < passed.size(); ++index) {
    const auto& [output, input] = passed[index];
    std::optional<size_t> maker;
    bool is_used = false;
    for (size_t at = 0; at < models.size(); ++at) {
      const Scope& graph = models[at][kMainScope];
      if (maker && Lists(models[at], graph.inputs, input)) {
        source_of.try_emplace({at, input}, *maker, output);
        is_used = true;
      }
      if (Lists(models[at], graph.outputs, output)) maker = at;
    }
    if (index < given && !is_used)
      Fail("--pass: no model has an output {} while a later one has an input {}", Quoted(output),
           Quoted(input));
  }
  std::map<Named, std::vector<Named>> passages;
  for (const auto& [input, output] : source_of) passages[output].push_back(input);
  return passages;
}

class ArenaSharer {
 public:
  ArenaSharer(std::span<Model> models, std::vector<PlannerOptions> options,
              std::vector<PassedTensor> passed)
      : models_(models), passages_(FindPassages(models, std::move(passed))) {
    for (const auto& [output, inputs] : passages_) {
      options[output.first].external.push_back(output.second);
      for (const auto& [at, input] : inputs) options[at].external.push_back(input);
    }
    for (size_t at = 0; at < models.size(); ++at) {
      starts_.push_back(end_);
      const PlanResult& result = results_.emplace_back(MakePlan(models[at], options[at]));
      if (result.plan.ranges || !result.plan.memories.empty() || !result.plan.read_counts.empty()) {
        Fail(
            "{}: models share an arena at one shape each, in one memory, and without read counts; "
            "plan it with a number for each --dim",
            models[at].name());
      }
      end_ += result.schedule.steps();
      alignment_ = std::max(alignment_, result.plan.alignment);
    }
  }

  std::vector<PlanResult> Share() && {
    std::vector<size_t> firsts;
    firsts.reserve(models_.size());
    for (size_t at = 0; at < models_.size(); ++at) firsts.push_back(AddShapeOf(at));
    size_t buffer = problem_.buffers.size();
    for (const auto& [output, inputs] : passages_) AddPassage(output, inputs);
    const pack::Solution solution = pack::Solve(problem_, {.threads = 1});
    for (size_t at = 0; at < models_.size(); ++at) {
      Plan& plan = results_[at].plan;
      for (PlannedTensor& tensor : plan.tensors) tensor.offset += solution.offsets[firsts[at]];
      for (PlannedScratch& scratch : plan.scratch) scratch.offset += solution.offsets[firsts[at]];
      plan.arena_bytes = solution.height;
      plan.any_order_bound.reset();
    }
    for (const auto& [output, inputs] : passages_) {
      const int64_t offset = solution.offsets[buffer++];
      Place(output, offset);
      for (const Named& input : inputs) Place(input, offset);
    }
    for (size_t at = 0; at < models_.size(); ++at)
      results_[at] = ExplainPlan(models_[at], std::move(results_[at]));
    return std::move(results_);
  }

 private:
  ValueId Find(const Named& tensor) const {
    return models_[tensor.first].Find(kMainScope, tensor.second);
  }
  const ValueShape& ShapeOf(const Named& tensor) const {
    return results_[tensor.first].shapes[Find(tensor)];
  }

  // Returns the buffer that lies at the shape's base.
  size_t AddShapeOf(size_t at) {
    const Schedule& schedule = results_[at].schedule;
    const auto add = [&](int64_t offset, int64_t bytes, int64_t lower, int64_t upper,
                         int64_t alignment = 1) {
      problem_.buffers.push_back({lower, upper, AlignUp(bytes, results_[at].plan.alignment),
                                  alignment, std::nullopt, static_cast<int32_t>(at), offset});
    };
    const size_t first = problem_.buffers.size();
    add(0, 1, starts_[at], starts_[at] + 1, alignment_);
    const auto add_block = [&](const auto* block, StepRange life) {
      if (block != nullptr && block->bytes > 0)
        add(block->offset, block->bytes, starts_[at] + life.begin, starts_[at] + life.end);
    };
    for (const ValueId value : schedule.values.ids())
      add_block(schedule.index[value], schedule[value].life);
    for (const NodeId node : schedule.nodes.ids())
      add_block(schedule.index.scratch[node], schedule[node].steps);
    for (const PlannedState& pair : results_[at].plan.state)
      add_block(schedule.index[Find({at, pair.output})], {-starts_[at], end_ - starts_[at]});
    return first;
  }

  void AddPassage(const Named& output, std::span<const Named> inputs) {
    const ValueShape& shape = ShapeOf(output);
    for (const Named& input : inputs) {
      if (shape.IsExact() && shape.bytes && shape.type == ShapeOf(input).type &&
          shape.dims == ShapeOf(input).dims)
        continue;
      Fail("the output {} is {}{}, and cannot be passed as the input {}, which is {}{}",
           Quoted(output.second), NameOf(shape.type), ToString(shape.dims.value_or(Dims())),
           Quoted(input.second), NameOf(ShapeOf(input).type),
           ToString(ShapeOf(input).dims.value_or(Dims())));
    }
    const int32_t birth =
        starts_[output.first] + results_[output.first].schedule[Find(output)].life.begin;
    problem_.buffers.push_back(
        {birth, end_, AlignUp(std::max<int64_t>(shape.bytes.value(), 1), alignment_), alignment_});
  }

  // It is kept, so that a later model can run again and again on it.
  void Place(const Named& tensor, int64_t offset) {
    Plan& plan = results_[tensor.first].plan;
    const ValueShape& shape = ShapeOf(tensor);
    std::erase_if(plan.unplanned, [&](const UnplannedValue& value) {
      return value.scope.empty() && value.name == tensor.second;
    });
    plan.tensors.push_back({.name = tensor.second,
                            .bytes = shape.bytes.value(),
                            .offset = offset,
                            .storage = static_cast<int32_t>(plan.storages.size()),
                            .element_type = static_cast<int32_t>(shape.type),
                            .shape = StoredShape(shape)});
    plan.storages.push_back(AlignUp(plan.tensors.back().bytes, plan.alignment));
    if (std::ranges::count(plan.kept, tensor.second) == 0) plan.kept.push_back(tensor.second);
  }

  std::span<Model> models_;
  std::map<Named, std::vector<Named>> passages_;
  std::vector<PlanResult> results_;
  std::vector<int32_t> starts_;  // Of each model, in the time that they share.
  int32_t end_ = 0;
  int64_t alignment_ = 1;
  pack::Problem problem_;
};

}  // namespace

std::vector<PlanResult> PlanInOneArena(std::span<Model> models, std::vector<PlannerOptions> options,
                                       std::vector<PassedTensor> passed) {
  return ArenaSharer(models, std::move(options), std::move(passed)).Share();
}

}  // namespace onnx_memopt
