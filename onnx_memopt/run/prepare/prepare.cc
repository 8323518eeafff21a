#include "onnx_memopt/run/prepare/prepare.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <set>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/platform/system.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/shapes/binding.h"
#include "onnx_memopt/model/shapes/formula.h"
#include "onnx_memopt/ort/interface/ort_library.h"
#include "onnx_memopt/ort/stock/kernel_table.h"
#include "onnx_memopt/planner/search/named_values.h"
#include "onnx_memopt/run/prepare/cache.h"
#include "onnx_memopt/run/prepare/large_constants.h"
#include "onnx_memopt/run/prepare/machine_pool.h"
#include "onnx_memopt/shrink/last_token.h"

namespace onnx_memopt::session {
namespace {

namespace fs = std::filesystem;

// Where a file without a name may lie, if the folder is on a disk with room for it.
std::vector<fs::path> ScratchFolders(int64_t bytes) {
  std::error_code ignored;
  std::vector<fs::path> folders = {fs::temp_directory_path(ignored), "/var/tmp"};
  if (const std::optional<fs::path> cache = UsableCacheFolder()) folders.push_back(*cache);
  std::erase_if(folders, [&](const fs::path& folder) { return !HasRoomFor(folder, bytes); });
  return folders;
}

}  // namespace

Assumptions WithOpenRanges(const Model& model, const PreparerOptions& options) {
  std::set<ValueId> state;
  for (const StatePair& pair : ResolveState(model, options.state)) state.insert(pair.current);
  Assumptions plain = options.assumptions;
  plain.relations.clear();
  Assumptions all = Binding(model, plain).assumptions();
  all.relations = options.assumptions.relations;
  // Plain names come first, since they decide those that are formulas, such as "past + sequence".
  for (const bool formulas : {false, true}) {
    const Binding binding(model, formulas ? all : plain);
    ForEachDynamicAxis(model, [&](ValueId input, size_t axis, const DeclaredDim& dim,
                                  const std::string& name) {
      if (binding.OfInput(model[input].name, axis, dim) || all.relations.contains(name) ||
          (!formulas && NamesInFormula(dim.name).size() > 1))
        return;
      const int64_t low = state.contains(input) && axis > 0 ? 0 : 1;
      all.ranges.try_emplace(name, DimRange{.low = low, .high = DimRange::kOpenEnd, .open = true});
    });
  }
  return all;
}

void TakeOptions(const Model& model, const PreparerOptions& options, Prepared& prepared) {
  prepared.memory = options.memory;
  prepared.least_memory = options.least_memory;
  prepared.auto_memory = options.auto_memory;
  prepared.arena_budget = options.arena_budget;
  const Assumptions assumptions = WithOpenRanges(model, options);
  prepared.sizes = assumptions.ranges;
  for (const auto& [name, size] : assumptions.dims) prepared.sizes[name] = {size, size};
  prepared.state.clear();
  for (const auto& [input, output] : ResolveState(model, options.state)) {
    if (!model[input].updated) prepared.state.emplace_back(model[input].name, model[output].name);
  }
}

Preparation::Preparation(Original& original, const PreparerOptions& options, fs::path path)
    : path_(std::move(path)) {
  if (original.model().Metadata(kPreparedKey))
    Fail("{}: it is prepared already; prepare the original model",
         Printable(original.model().path().string()));
  TakeOptions(original.model(), options, prepared_);
  if (options.last_token) {
    Model whole = ModelPatch(original.model()).Apply();
    rewrite::LastTokenCut cut = rewrite::CutToLastToken(whole, WithOpenRanges(whole, options));
    cut_output_ = cut.output;
    original.Replace(std::move(cut.model));
  }
  if (std::optional<Model> folded = FoldLargeConstants(original.model()))
    original.Replace(std::move(*folded));
  const fs::path data = path_.empty() ? "weights" : path_.string() + ".data";
  if (!path_.empty() && !HasRoomFor(fs::absolute(data).parent_path(), original.weight_bytes()))
    Fail("{}: there is no room on the disk for {} of weights", Printable(data.string()),
         HumanBytes(original.weight_bytes()));
  WeightWriter writer(
      [&]() -> OutputFile& {
        if (file_) return *file_;
        // It is given its name later, so whatever has that name now must not matter.
        return path_.empty()
                   ? file_.emplace(unnamed_.emplace(ScratchFolders(original.weight_bytes())))
                   : file_.emplace(data.string() + ".new");
      },
      "<prepared>");
  model_ = Optimize(original, options.optimizer, writer);
  if (file_) {
    const fs::path written = unnamed_ ? unnamed_->path() : fs::path(file_->temporary());
    weights_.mapping = std::make_shared<MappedFile>(written);
    weights_.stamp = weights_.mapping->ChangeStamp();
    weights_.digest = weights_.mapping->Digest();
    weights_.has_name = !unnamed_;
    weights_.lies_in_memory = LiesInMemory(written);
  }
  prepared_.weights_digest = weights_.digest;
  prepared_.onnxruntime = runtime::OrtVersion();
  prepared_.processor = ThisProcessor().Name();
  prepared_.entries = options.optimizer.entries;
  if (std::ranges::count(model_->nodes(), kBlockedDomain, &Node::domain) > 0)
    prepared_.block_channels = BlockChannels();
}

Model Preparation::model() const { return ModelPatch(*model_).Apply(); }

Model Preparation::CommitWeights(bool replace, std::vector<std::string>& warnings) {
  const fs::path first = path_.string() + ".data";
  fs::path data = first;
  for (int attempt = 0; file_; ++attempt) {
    file_->Redirect(data);
    if (replace) file_->Commit();
    if (replace || file_->CommitIfNew() ||
        (fs::is_regular_file(fs::symlink_status(data)) &&
         InputFile(data).Digest() == weights_.digest))
      break;
    data = Format("{}.{:.12}{}", first.string(), weights_.digest,
                  attempt > 0 ? Format(".{}", attempt) : "");
  }
  if (data != first)
    warnings.push_back(Format("another file, or a link, is named {}, so the weights go to {}",
                              Quoted(first.filename().string()), Quoted(data.filename().string())));
  const auto proto = std::make_shared<onnx::ModelProto>(model_->proto());
  ForEachTensor(*proto, [&](onnx::TensorProto& tensor) { SetLocation(tensor, data.filename()); });
  Model named(proto, model_->path(), fs::absolute(path_).parent_path());
  EmbedPrepared(named, prepared_);
  return named;
}

std::shared_ptr<Engine> OpenEngine(Model model, WeightFile weights, const Prepared& prepared,
                                   int threads, std::shared_ptr<runtime::Pool> pool) {
  if (!prepared.processor.empty() && prepared.processor != ThisProcessor().Name()) {
    Fail<CheckFailed>(
        "{}: it was prepared for another processor, {}, and this one is {}; prepare the original "
        "again here",
        Printable(model.path().string()), Printable(prepared.processor), ThisProcessor().Name());
  }
  if (prepared.block_channels != 0 && prepared.block_channels != BlockChannels()) {
    Fail<CheckFailed>(
        "{}: it was prepared for another processor, which keeps channels in blocks of {}, and this "
        "one has {}; prepare the original again here",
        Printable(model.path().string()), prepared.block_channels, BlockChannels());
  }
  if (prepared.auto_memory && !(pool && pool->limit())) pool = MachinePool();
  if (prepared.memory || !pool) pool = std::make_shared<runtime::Pool>(prepared.memory);
  std::vector<fs::path> folders;
  if (pool->limit() && weights.mapping) folders = ScratchFolders(weights.mapping->size());
  decltype(Settings::shared_folder) shared_folder;
  if (weights.has_name) shared_folder = [weights] { return PackedFolderOf(weights); };
  runtime::ConfigEntries entries = prepared.entries;
  if (const auto entry = stock::EntryForLimits(); entry && pool->limit()) entries.insert(*entry);
  return Engine::Open(std::move(model), std::move(weights),
                      {std::move(pool), prepared.least_memory, prepared.arena_budget, threads,
                       std::move(entries), prepared.block_channels, prepared.state, prepared.sizes,
                       std::move(shared_folder), std::move(folders)});
}

}  // namespace onnx_memopt::session
