#include "onnx_memopt/run/prepare/optimize.h"

#include <onnx/onnx_pb.h>

#include <map>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/interrupt.h"
#include "onnx_memopt/base/platform/system.h"
#include "onnx_memopt/base/platform/unnamed_file.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/constants.h"
#include "onnx_memopt/model/io/erase_if.h"
#include "onnx_memopt/model/io/load.h"
#include "onnx_memopt/ort/interface/one_node.h"
#include "onnx_memopt/ort/stock/kernel_table.h"
#include "onnx_memopt/run/prepare/column_slices.h"
#include "onnx_memopt/run/prepare/sections.h"
#include "onnx_memopt/run/prepare/stand_in_filters.h"

namespace onnx_memopt::session {
namespace {

constexpr int64_t kSectionBytes = 2 << 20;
constexpr int64_t kBytesBetweenReports = 256 << 20;
constexpr std::string_view kInOptimized = "<in the optimized file>";
constexpr const char* kDisabledKey = "optimization.disable_specified_optimizers";
// Their kernels would hide which rows of a table are read, and the range of a whole tensor.
constexpr std::string_view kUnwantedFusions = "EmbedLayerNormFusion;DynamicQuantizeMatMulFusion;";

int64_t AskForBlockChannels() {
  // Four channels are padded to one block.
  const runtime::ValueRef image = runtime::ValueRef::Of(
      {ElementType::kFloat, {1, 4, 1, 1}, std::string(4 * sizeof(float), '\0')});
  try {
    return runtime::Open(
               runtime::OneNodeModel("ReorderInput", {ElementType::kFloat}, {}, kBlockedDomain))
        ->Run({&image, 1})[0]
        .shape()[1];
  } catch (const Error&) {
    return 0;
  }
}

void ForEachGraph(onnx::GraphProto& graph, const std::function<void(onnx::GraphProto&)>& visit) {
  visit(graph);
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) ForEachGraph(*attribute.mutable_g(), visit);
    }
  }
}

// ONNX Runtime may save a subgraph's initializers twice: as they were loaded, and then as they are.
void DropRepeatedInitializers(onnx::GraphProto& graph) {
  std::map<std::string, int> left;
  for (const onnx::TensorProto& weight : graph.initializer()) ++left[weight.name()];
  EraseIf(*graph.mutable_initializer(),
          [&](const onnx::TensorProto& weight) { return --left[weight.name()] > 0; });
}

void NoteBlockChannels(onnx::GraphProto& graph) {
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (node.domain() == kBlockedDomain && node.op_type() == "ReorderInput")
      SetAttribute({kBlockAttribute, {BlockChannels()}, /*is_list=*/false}, node);
  }
}

// Two sections may have made up the same name, or both hold the same constant.
void MakeNamesOwn(onnx::GraphProto& section, const std::string& suffix) {
  std::set<std::string> shared = {""};
  for (const auto* infos : {&section.input(), &section.output()}) {
    for (const onnx::ValueInfoProto& info : *infos) shared.emplace(info.name());
  }
  ForEachName(section, [&](std::string& name) { name += shared.contains(name) ? "" : suffix; });
  ForEachGraph(section, [&](onnx::GraphProto& graph) {
    for (onnx::NodeProto& node : *graph.mutable_node()) {
      if (!node.name().empty()) *node.mutable_name() += suffix;
    }
  });
}

class Optimizer {
 public:
  Optimizer(const Original& original, const OptimizerOptions& options, WeightWriter& writer)
      : original_(original), model_(original.model()), options_(options), writer_(writer) {
    const onnx::ModelProto& from = model_.proto();
    *result_ = runtime::KernelModelLike(model_);
    result_->set_producer_name(from.producer_name());
    result_->set_producer_version(from.producer_version());
    result_->set_domain(from.domain());
    result_->set_doc_string(from.doc_string());
    if (from.has_model_version()) result_->set_model_version(from.model_version());
    for (const onnx::StringStringEntryProto& entry : from.metadata_props()) {
      if (!entry.key().starts_with("onnx_memopt.")) *result_->add_metadata_props() = entry;
    }
    graph().set_name(from.graph().name());
    graph().set_doc_string(from.graph().doc_string());
    for (const onnx::ValueInfoProto& input : from.graph().input()) types_[input.name()] = input;
  }

  Model Run() && {
    const std::vector<Section> sections = CutIntoSections(model_, kSectionBytes);
    RequireRoomFor(sections);
    for (size_t index = 0; index < sections.size(); ++index) {
      CheckForInterrupt();
      const std::string suffix = sections.size() > 1 ? Format("/{}", index) : "";
      if (!Append(sections[index], suffix, sections[index].stood_in))
        Append(sections[index], suffix);
      // The optimizer leaves holes as large as the weights, which would add up.
      if (original_.weight_bytes() > kSectionBytes / 8) TrimHeap();
      if (options_.progress && sections.size() > 1 &&
          original_.weight_bytes() > kBytesBetweenReports &&
          (index + 1) * 10 / sections.size() > index * 10 / sections.size())
        options_.progress(
            Format("{}% of the graph is optimized", (index + 1) * 100 / sections.size()));
    }
    for (const ValueId input :
         std::span(model_[kMainScope].inputs).first(model_.inference_inputs())) {
      const bool is_known = model_[input].origin == Origin::kInput ||
                            defaults_.contains(std::string(model_[input].name));
      if (!is_known && model_[input].overridable) Append({.hidden = {input}}, "");
      // Up to IR version 3, constants are listed among the inputs too.
      const bool is_constant =
          model_[input].origin == Origin::kInitializer && !model_[input].overridable;
      if (!is_constant) *graph().add_input() = types_.at(std::string(model_[input].name));
    }
    for (const onnx::ValueInfoProto& output : model_.proto().graph().output())
      *graph().add_output() = types_.at(output.name());
    writer_.Finish();
    if (std::ranges::count(result_->opset_import(), kMicrosoftDomain,
                           &onnx::OperatorSetIdProto::domain) == 0) {
      onnx::OperatorSetIdProto& opset = *result_->add_opset_import();
      opset.set_domain(kMicrosoftDomain);
      opset.set_version(1);
    }
    return {result_, model_.path(), model_.folder()};
  }

 private:
  onnx::GraphProto& graph() { return *result_->mutable_graph(); }

  void RequireRoomFor(const std::vector<Section>& sections) const {
    // These were measured on the whole process.
    constexpr int64_t kBytesPerNode = 4 << 10;
    constexpr int64_t kCopiesOfWeights = 3;
    const int64_t needed =
        kBytesPerNode * std::ssize(model_.nodes()) +
        kCopiesOfWeights * std::ranges::max_element(sections, {}, &Section::bytes)->bytes;
    if (needed <= options_.available_bytes.value_or(needed)) return;
    Fail<CheckFailed>(
        "{}: its first load takes about {}, and only {} is available; run "
        "`onnx-memopt cache --add` or `onnx-memopt prepare` with more memory, on this kind of "
        "processor",
        Printable(model_.path().string()), HumanBytes(needed),
        HumanBytes(options_.available_bytes.value_or(0)));
  }

  void Save(const Section& section, const StandInFilters& stand_ins,
            const std::filesystem::path& path) {
    runtime::SessionOptions options{.optimize = true,
                                    .optimization_level = options_.level,
                                    .optimized_path = path,
                                    .entries = options_.entries};
    options.entries[kDisabledKey].insert(0, kUnwantedFusions);
    if (stock::MayPutChannelsLast(model_))
      options.entries[kDisabledKey].insert(0, "NhwcTransformer;");
    const UnnamedFile given;
    {
      onnx::ModelProto proto = ModelOfSection(model_, section, types_);
      stand_ins.PutInto(*proto.mutable_graph());
      original_.CopyInto(proto);
      OutputFile file(given);
      file.Write(proto.SerializeAsString());
    }
    options.model_path = given.path();
    try {
      const runtime::Session session("", {}, {}, options);
      for (size_t position = 0; const ValueId output : section.outputs) {
        onnx::ValueInfoProto& info = types_[std::string(model_[output].name)];
        info.set_name(model_[output].name);
        if (model_[output].declared != nullptr) *info.mutable_type() = *model_[output].declared;
        session.DescribeOutput(position++, info);
      }
    } catch (const Error& error) {
      Fail("{}: {}", Printable(model_.path().string()), error);
    }
  }

  // Returns false, and appends nothing, if the optimizer does something unforeseen to a stand-in.
  bool Append(const Section& section, const std::string& suffix,
              std::span<const ValueId> stood_in = {}) {
    StandInFilters stand_ins(original_, stood_in, stood_in.empty() ? 0 : BlockChannels());
    const UnnamedFile saved;
    auto proto = std::make_shared<onnx::ModelProto>(runtime::KernelModelLike(model_));
    if (!section.outputs.empty()) {
      try {
        Save(section, stand_ins, saved.path());
      } catch (const Error&) {
        if (stood_in.empty()) throw;
        return false;
      }
      proto = LoadOutlineProto(saved.path(), kInOptimized);
      *result_->mutable_opset_import() = proto->opset_import();
    }
    onnx::GraphProto& part = *proto->mutable_graph();
    ForEachGraph(part, DropRepeatedInitializers);
    ForEachGraph(part, NoteBlockChannels);
    const InputFile file(saved.path());
    const auto read = [&](const ExternalData& data, int64_t offset, std::span<char> into) {
      if (data.location == kInOptimized)
        return file.Read(data.offset + offset, std::ssize(into), into.data());
      if (!stand_ins.Read(data, offset, into)) original_.Read(data, offset, into);
    };
    const auto bytes_of = [&](const onnx::TensorProto& tensor) {
      const std::optional<ExternalData> data = ExternalDataOf(tensor);
      if (!data) return ReadConstant(model_, tensor).value();
      std::string bytes(data->length.value(), '\0');
      read(*data, 0, bytes);
      return bytes;
    };
    if (!stand_ins.Recognize(part, bytes_of)) return false;
    for (const ValueId weight : section.hidden) {
      *part.add_initializer() = *model_[weight].dense;
      EraseIf(*part.mutable_input(), [&](const onnx::ValueInfoProto& input) {
        return input.name() == model_[weight].name && !model_[weight].overridable;
      });
    }

    part.clear_value_info();
    if (!suffix.empty()) MakeNamesOwn(part, suffix);
    const Model written =
        writer_.Write(WidenLargeProducts(SliceLargeProducts(Model(proto, model_.path()))), read);
    const onnx::GraphProto& done = written.proto().graph();
    graph().mutable_node()->MergeFrom(done.node());
    graph().mutable_sparse_initializer()->MergeFrom(done.sparse_initializer());
    // Each section that reads a default has it.
    for (const onnx::TensorProto& weight : done.initializer()) {
      if (!types_.contains(weight.name()) || defaults_.emplace(weight.name()).second)
        *graph().add_initializer() = weight;
    }
    return true;
  }

  const Original& original_;
  const Model& model_;
  const OptimizerOptions& options_;
  WeightWriter& writer_;
  std::shared_ptr<onnx::ModelProto> result_ = std::make_shared<onnx::ModelProto>();
  std::map<std::string, onnx::ValueInfoProto> types_;
  std::set<std::string> defaults_;
};

}  // namespace

int64_t BlockChannels() {
  static const int64_t channels = AskForBlockChannels();
  return channels;
}

Model Optimize(const Original& original, const OptimizerOptions& options, WeightWriter& writer) {
  return Optimizer(original, options, writer).Run();
}

}  // namespace onnx_memopt::session
