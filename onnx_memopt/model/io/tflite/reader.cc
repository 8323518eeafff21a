// The operators are followed as a run would follow them. All shapes are fixed, so the conditions of
// loops and branches are usually constants, and those are unrolled.
#include "onnx_memopt/model/io/tflite/reader.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "onnx_memopt/base/interrupt.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/stream_state.h"
#include "onnx_memopt/model/io/tflite/step.h"
#include "onnx_memopt/model/io/tflite/tensor_reader.h"

namespace onnx_memopt::tflite {
namespace {

constexpr int kOpset = 21;
constexpr int kMaxCallNesting = 16;
constexpr int64_t kMaxSteps =
    5'000'000;  // An operator counts as ten, and each of its tensors as one.

// Converters join the names of all the operators that they fuse, with semicolons.
std::string StemOf(std::string_view name) {
  std::string stem(name.substr(0, std::min<size_t>(name.find(';'), 80)));
  std::ranges::replace_if(stem, [](char c) { return c < ' ' || c > '~'; }, '_');
  return stem.empty() ? "value" : stem;
}

Ints IndicesOf(const flatbuffers::Vector<int32_t>* list) {
  return list == nullptr ? Ints() : Ints(list->begin(), list->end());
}

class Translation : Variables {
 public:
  Translation(std::string_view bytes, onnx::ModelProto& into)
      : bytes_(bytes),
        model_(*file::GetModel(bytes.data())),
        tensors_(bytes, model_),
        into_(into),
        graph_(*into.mutable_graph(), 16 * std::ssize(bytes) + (int64_t{1} << 27)) {
    for (Rules family : {ElementwiseRules(), LayoutRules(), ProductRules(), StateRules()})
      rules_.merge(family);
  }

  void Translate() && {
    if (model_.version() != 3) Fail("its format has the version {}, and not 3", model_.version());
    RefuseUnknownOperators();
    const file::Subgraph& main = EntryOf(model_.subgraphs(), 0, "subgraph");
    const auto claim = [&](int64_t index, const std::string& otherwise) {
      const std::string name =
          flatbuffers::GetString(EntryOf(main.tensors(), index, "tensor").name());
      return graph_.Claim(name.empty() || name.size() > 1000 ? otherwise : name);
    };
    std::vector<Tensor> inputs;
    for (const int64_t index : IndicesOf(main.inputs())) {
      inputs.push_back(tensors_.Read(EntryOf(main.tensors(), index, "tensor"), false));
      inputs.back().name = claim(index, Format("input{}", inputs.size() - 1));
      graph_.AddInput(inputs.back());
    }
    std::vector<std::string> names;
    for (const int64_t index : IndicesOf(main.outputs()))
      names.push_back(claim(index, Format("output{}", names.size())));
    const std::vector<Tensor> outputs = RunMain(main, inputs);
    for (size_t i = 0; i < outputs.size(); ++i) graph_.AddOutput(outputs[i], names[i]);
    AddStateOutputs();
    into_.set_ir_version(onnx::IR_VERSION_2024_3_25);
    into_.add_opset_import()->set_version(kOpset);
    into_.set_producer_name("onnx-memopt");
    into_.mutable_graph()->set_name("main");
  }

 private:
  struct Variable {
    Tensor initial;
    Tensor value;
  };

  Tensor Read(const std::string& name, const Tensor& initial) override {
    Variable& variable = variables_[name];
    if (!variable.initial) variable.initial = initial;
    if (variable.value) return variable.value;
    if (!variable.initial) Fail("it reads a variable that has no value yet");
    if (is_initializing_) return variable.initial;
    variable.value = variable.initial;
    variable.value.bytes = nullptr;
    variable.value.name = graph_.Claim(Format("state{}", state_.size()));
    graph_.AddInput(variable.value);
    std::vector<double> numbers = variable.initial.Numbers();
    if (numbers.empty() || !std::ranges::all_of(numbers, [](double x) { return std::isfinite(x); }))
      Fail("a variable is empty, or starts with a number that is not finite");
    if (std::ranges::count(numbers, numbers[0]) == std::ssize(numbers)) numbers.resize(1);
    state_.push_back({variable.value.name, graph_.Claim(variable.value.name + ".next"), numbers});
    state_names_.push_back(name);
    return variable.value;
  }

  void Assign(const std::string& name, const Tensor& value) override {
    if (is_initializing_ && !value.bytes) Fail("a variable's first value must be a constant");
    (is_initializing_ ? variables_[name].initial : variables_[name].value) = value;
  }

  void AddStateOutputs() {
    for (size_t i = 0; i < state_.size(); ++i) {
      const auto& [initial, value] = variables_[state_names_[i]];
      if (value.type != initial.type || Elements(value.shape) != Elements(initial.shape))
        Fail("a variable changes its type or its size from one run to the next");
      graph_.AddOutput(graph_.Reshaped(value, initial.shape), state_[i].output);
    }
    DeclareState(state_, into_);
  }

  file::Code CodeOf(const file::Operator& source) const {
    const file::OperatorCode& code = EntryOf(model_.codes(), source.code_index(), "operator code");
    return std::max(code.code(), static_cast<file::Code>(code.small_code()));
  }

  std::string NameOf(const file::Operator& source) const {
    const file::Code code = CodeOf(source);
    if (code == file::Code::CUSTOM) {
      const auto* const name = model_.codes()->Get(source.code_index())->custom_name();
      return "the custom operator " + Quoted(flatbuffers::GetString(name).substr(0, 100));
    }
    const std::string name = file::EnumNameCode(code);
    return name.empty() ? Format("the operator with the code {}", static_cast<int>(code)) : name;
  }

  static bool CallsSubgraphs(file::Code code) {
    return code == file::Code::CALL_ONCE || code == file::Code::IF || code == file::Code::WHILE;
  }

  void RefuseUnknownOperators() const {
    std::set<std::string> unknown;
    EntryOf(model_.subgraphs(), 0, "subgraph");
    for (const file::Subgraph* subgraph : *model_.subgraphs()) {
      if (subgraph->operators() == nullptr) continue;
      for (const file::Operator* source : *subgraph->operators()) {
        if (!rules_.contains(CodeOf(*source)) && !CallsSubgraphs(CodeOf(*source)))
          unknown.insert(NameOf(*source));
      }
    }
    if (std::ranges::any_of(unknown, [](const std::string& name) {
          return name.find("FlexTensorList") != name.npos;
        }))
      Fail(
          "it has a recurrent layer with a dynamic batch size; convert the model with a batch size "
          "of 1");
    if (!unknown.empty())
      Fail("these TFLite operators are not supported: {}", fmt::join(unknown, ", "));
  }

  void Count(size_t steps) {
    CheckForInterrupt();
    steps_ += static_cast<int64_t>(steps);
    if (steps_ > kMaxSteps) Fail("unrolled, the model has too many operators");
  }

  // An input of an operator: what has been computed, or else a constant or a variable.
  Tensor ValueOf(int64_t subgraph, int64_t index, const std::map<int64_t, Tensor>& computed) {
    if (index == -1) return {};
    if (computed.contains(index)) return computed.at(index);
    const file::Tensor& source =
        EntryOf(model_.subgraphs()->Get(subgraph)->tensors(), index, "tensor");
    const auto [entry, is_new] = constants_.try_emplace({subgraph, index});
    Tensor& tensor = entry->second;
    if (is_new) {
      tensor = tensors_.Read(source, !source.is_variable());
      graph_.Spend(8 * std::ssize(tensor.scales) + (tensor.bytes ? std::ssize(*tensor.bytes) : 0));
    }
    if (!source.is_variable()) {
      if (!tensor.bytes) Fail("nothing computes its tensor {}", index);
      return tensor;
    }
    // Such a tensor starts as zero.
    if (is_new) {
      graph_.Spend(8 * Elements(tensor.shape));
      const Ints zeros(Elements(tensor.shape), tensor.HasCodes() ? tensor.zero_points[0] : 0);
      tensor.bytes = IntegersOf(tensor.type, tensor.shape, zeros).bytes;
    }
    const std::string name = Format("tensor {} {}", subgraph, index);
    Tensor value = Read(name, tensor);
    value.variable = name;
    return value;
  }

  std::vector<Tensor> RunMain(const file::Subgraph& main, const std::vector<Tensor>& inputs) try {
    return Run(0, inputs);
  } catch (const Error& error) {
    for (const int64_t index : IndicesOf(main.inputs())) {
      const Ints sizes = IndicesOf(main.tensors()->Get(index)->shape_signature());
      if (sizes.size() > 1 && std::count(sizes.begin() + 1, sizes.end(), -1) > 0)
        Fail(
            "{}. An input has a dynamic axis besides the batch; convert the model with a fixed "
            "shape",
            error);
    }
    throw;
  }

  std::vector<Tensor> Run(int64_t index, const std::vector<Tensor>& inputs) {
    const file::Subgraph& subgraph = EntryOf(model_.subgraphs(), index, "subgraph");
    const Ints parameters = IndicesOf(subgraph.inputs());
    const Ints results = IndicesOf(subgraph.outputs());
    if (parameters.size() != inputs.size()) Fail("subgraph {} has other inputs", index);
    if (++nesting_ > kMaxCallNesting) Fail("subgraphs nest more than {} deep", kMaxCallNesting);
    Count(1 + inputs.size() + results.size());
    std::map<int64_t, Tensor> computed;
    for (size_t i = 0; i < inputs.size(); ++i) computed[parameters[i]] = inputs[i];
    for (uint32_t i = 0; subgraph.operators() != nullptr && i < subgraph.operators()->size(); ++i) {
      const file::Operator& source = *subgraph.operators()->Get(i);
      try {
        RunOperator(index, source, computed);
      } catch (const Error& error) {
        Fail("operator {} ({}): {}", i, NameOf(source), error);
      }
    }
    std::vector<Tensor> outputs =
        Collect(results, [&](int64_t result) { return ValueOf(index, result, computed); });
    --nesting_;
    return outputs;
  }

  void RunOperator(int64_t subgraph, const file::Operator& source,
                   std::map<int64_t, Tensor>& computed) {
    Step step{graph_, *this, CodeOf(source), source};
    const Ints inputs = IndicesOf(source.inputs());
    const Ints outputs = IndicesOf(source.outputs());
    Count(10 + inputs.size() + outputs.size());
    for (const int64_t input : inputs) step.inputs.push_back(ValueOf(subgraph, input, computed));
    for (const int64_t output : outputs) {
      const file::Tensor& declared =
          EntryOf(model_.subgraphs()->Get(subgraph)->tensors(), output, "tensor");
      if (step.outputs.empty()) graph_.SetStem(StemOf(flatbuffers::GetStringView(declared.name())));
      step.outputs.push_back(tensors_.Read(declared, false));
    }
    CallsSubgraphs(step.code) ? Call(step) : rules_.at(step.code)(step);
    if (!step.has_read_options) RefuseOptions(source);
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Tensor& output = step.outputs[i];
      if (output.name.empty() && !output.bytes && output.variable.empty())
        Fail("it has too many outputs");
      computed[outputs[i]] = output;
    }
  }

  // The verifier has passed over options whose kind the schema does not list.
  void RefuseOptions(const file::Operator& source) const {
    const auto* const table = static_cast<const flatbuffers::Table*>(source.options());
    if (table == nullptr || source.options_type() == file::Options::NONE) return;
    flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes_.data()), bytes_.size());
    if (!table->VerifyTableStart(verifier)) Fail("its options are damaged");
    RefuseUnknownFields(table, 0);
  }

  static bool IsTrue(std::span<const Tensor> condition) {
    if (condition.empty() || !condition[0].IsIndexConstant() || Elements(condition[0].shape) != 1)
      Fail("its condition depends on the data");
    return condition[0].Integers()[0] != 0;
  }

  void Call(Step& step) {
    std::vector<Tensor> values = step.inputs;
    if (step.code == file::Code::CALL_ONCE) {
      const bool was_initializing = std::exchange(is_initializing_, true);
      values = Run(step.Options<file::Subgraphs>(file::Options::CallOnce).first(), values);
      is_initializing_ = was_initializing;
    } else if (step.code == file::Code::IF) {
      const auto& branches = step.Options<file::Subgraphs>(file::Options::If);
      const int64_t taken = IsTrue(values) ? branches.first() : branches.second();
      values = Run(taken, {values.begin() + 1, values.end()});
    } else {
      const auto& loop = step.Options<file::Subgraphs>(file::Options::While);
      while (IsTrue(Run(loop.first(), values))) values = Run(loop.second(), values);
    }
    if (values.size() != step.outputs.size()) Fail("its subgraph has other outputs");
    step.outputs = std::move(values);
  }

  std::string_view bytes_;
  const file::Model& model_;
  TensorReader tensors_;
  onnx::ModelProto& into_;
  GraphWriter graph_;
  Rules rules_;
  std::map<std::pair<int64_t, int64_t>, Tensor> constants_;  // By subgraph and index.
  std::map<std::string, Variable> variables_;
  std::vector<StateVariable> state_;  // Those that a run reads before it assigns them.
  std::vector<std::string> state_names_;
  bool is_initializing_ = false;
  int nesting_ = 0;
  int64_t steps_ = 0;
};

}  // namespace

bool HasIdentifier(std::string_view start) {
  // It follows an offset, whose high byte is 0. Text has no such byte.
  return start.size() >= 8 && start[3] == 0 && file::ModelBufferHasIdentifier(start.data());
}

void Translate(std::string_view bytes, onnx::ModelProto& into) {
  if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE) Fail("the file is too large");
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  if (!file::VerifyModelBuffer(verifier))
    Fail("cannot parse it: the file is truncated, corrupt or not a valid TFLite model");
  Translation(bytes, into).Translate();
}

}  // namespace onnx_memopt::tflite
