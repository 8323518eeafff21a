#include "onnx_memopt/executor.h"

#include <algorithm>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/load.h"
#include "onnx_memopt/run/interpreter/interpreter.h"
#include "onnx_memopt/verify/verify.h"

namespace onnx_memopt {
namespace {

TensorView ViewOf(const runtime::ValueRef& value, std::string_view name) {
  if (value.kind() != ValueKind::kTensor || BitsOf(value.type()) == 0) {
    Fail("{} is not a tensor of numbers", Quoted(name));
  }
  return {static_cast<int32_t>(value.type()), value.shape(), value.bytes()};
}

}  // namespace

struct Executor::Parts {
  Parts(Model loaded, const ExecutorOptions& options)
      : model(std::move(loaded)), kernels(model, options.threads) {
    auto program =
        std::make_shared<runtime::Program>(model, ReadVerifiedPlan(model), options.layout);
    kernels.ConsumeWeights(model, program->plan);
    interpreter.emplace(std::move(program), kernels);
  }

  Model model;
  runtime::Kernels kernels;
  std::optional<runtime::Interpreter> interpreter;

  std::map<ValueId, runtime::ValueRef> outputs;  // Some are copies, which the caller's views need.
};

Executor::Executor(const std::filesystem::path& planned_model, const ExecutorOptions& options)
    : parts_(std::make_unique<Parts>(LoadModel(planned_model), options)) {}
Executor::Executor(Executor&&) noexcept = default;
Executor& Executor::operator=(Executor&&) noexcept = default;
Executor::~Executor() = default;

std::vector<std::string> Executor::InputNames() const {
  return parts_->model.NamesOf(parts_->model.RequiredInputs());
}

std::vector<std::string> Executor::OutputNames() const {
  return parts_->model.NamesOf(parts_->model[kMainScope].outputs);
}

int64_t Executor::PlannedBytes() const { return parts_->interpreter->memory().total(); }

TensorView Executor::Input(std::string_view name) {
  const ValueId input = InputNamed(parts_->model, name);
  const ValueShape& planned = parts_->interpreter->program().shapes[input];
  const auto shape = ExactShape(planned);
  if (!shape || BitsOf(planned.type) == 0) {
    Fail("{} is not a tensor of numbers with one planned shape; use SetInput", Quoted(name));
  }
  return ViewOf(parts_->interpreter->PrepareInput(input, planned.type, *shape), name);
}

void Executor::SetInput(std::string_view name, int32_t element_type, std::span<const int64_t> shape,
                        std::span<const std::byte> bytes) {
  const ValueId input = InputNamed(parts_->model, name);
  const auto type = static_cast<ElementType>(element_type);
  if (BitsOf(type) == 0 || std::ranges::any_of(shape, [](int64_t dim) { return dim < 0; }) ||
      BytesOf(type, runtime::ElementCount(shape)) != std::ssize(bytes)) {
    Fail("the input {}: {} bytes are no {}", Quoted(name), bytes.size(),
         runtime::Describe(type, shape));
  }
  // Through a copy, since the bytes may be an output's that the input overlaps.
  parts_->interpreter->SetInput(input,
                                {type,
                                 {shape.begin(), shape.end()},
                                 {reinterpret_cast<const char*>(bytes.data()), bytes.size()}});
}

void Executor::Run() { parts_->interpreter->Run(false); }

void Executor::Train() {
  if (!parts_->model.has_training_step()) {
    Fail("the model has no training_info; a training step that is its main graph needs only Run");
  }
  parts_->interpreter->Run(true);
}

TensorView Executor::Output(std::string_view name) {
  const ValueId value = parts_->model.Find(kMainScope, name);
  if (!value) Fail("the model has no output {}{}", Quoted(name), Suggestion(name, OutputNames()));
  return ViewOf(parts_->outputs[value] = parts_->interpreter->Result(value), name);
}

}  // namespace onnx_memopt
