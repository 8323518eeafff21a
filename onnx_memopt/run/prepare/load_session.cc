#include "onnx_memopt/run/prepare/load_session.h"

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/platform/available_memory.h"
#include "onnx_memopt/base/platform/system.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/model/io/load.h"
#include "onnx_memopt/model/io/save.h"
#include "onnx_memopt/model/tensor/array_file.h"
#include "onnx_memopt/ort/interface/ort_library.h"
#include "onnx_memopt/run/prepare/cache.h"

namespace onnx_memopt::session {
namespace {

namespace fs = std::filesystem;
using From = LoadedSession::From;

// Preparing a model of this size takes a few seconds.
constexpr int64_t kSlowToPrepareBytes = 256 << 20;
constexpr std::string_view kOriginalKey = "onnx_memopt.original";

// Whether the optimizer reads this configuration entry. One that is not known might.
bool ChangesGraph(std::string_view key) {
  constexpr std::array kOthers = {"spin",
                                  "thread",
                                  "allocator",
                                  "prepack",
                                  "denormal",
                                  "dynamic_block_base",
                                  "ort_model_bytes",
                                  "load_model_format",
                                  "folder_path"};
  return std::ranges::none_of(
      kOthers, [&](const char* word) { return key.find(word) != std::string_view::npos; });
}

// All but the engine, so that the original can be freed before that is made.
struct Ready {
  Model model;
  WeightFile weights;
  Prepared prepared;
  From from;
};

Ready ReadFrom(Model model, From from, const fs::path& folder) {
  const std::optional<Prepared> prepared = ReadPrepared(model);
  const std::set<std::string> files = WeightFiles(model.proto());
  if (!prepared || files.size() > 1)
    Fail("{}: it is not as `prepare` wrote it; prepare it again", Printable(model.path().string()));
  WeightFile weights =
      files.empty() ? WeightFile() : OpenWeights(folder / *files.begin(), model, *prepared);
  return {std::move(model), std::move(weights), *prepared, from};
}

Ready FromPreparedFile(Model model, const LoadOptions& options) {
  const PreparerOptions& given = options.preparer;
  const Assumptions& sizes = given.assumptions;
  for (const auto& [name, is_given] :
       {std::pair("graph_optimization_level", given.optimizer.level.has_value()),
        {"dims", !sizes.dims.empty() || !sizes.ranges.empty() || !sizes.relations.empty()},
        {"shapes", !sizes.shapes.empty()},
        {"bounds", !sizes.bounds.empty()},
        {"state", !given.state.empty()},
        {"budget", given.arena_budget.has_value()},
        {"last_token", given.last_token}}) {
    if (is_given)
      Fail("{}: it is prepared already, so the option {} cannot be honoured",
           Printable(model.path().string()), name);
  }
  const fs::path folder = options.data_folder.value_or(model.folder());
  Ready ready = ReadFrom(std::move(model), From::kPreparedFile, folder);
  AddEntries(given.optimizer.entries, ready.model, ready.prepared);
  if (given.memory || given.least_memory || given.auto_memory) {
    ready.prepared.memory = given.memory;
    ready.prepared.least_memory = given.least_memory;
    ready.prepared.auto_memory = given.auto_memory;
  }
  return ready;
}

std::optional<Ready> FromCache(const fs::path& entry, const Model& original) try {
  Ready ready =
      ReadFrom(Model(LoadProto(entry), original.path()), From::kCache, entry.parent_path());
  MarkAsUsed(entry);
  return ready;
} catch (const Error&) {
  return std::nullopt;  // It is absent or damaged, and is made again.
}

Ready Prepare(Original& original, const PreparerOptions& options, const fs::path& entry) {
  Preparation made(original, options, entry);
  if (entry.empty()) return {made.model(), made.weights(), made.prepared(), From::kNothingKept};
  std::vector<std::string> warnings;
  Model model = made.CommitWeights(/*replace=*/true, warnings);
  model.SetMetadata(kOriginalKey, fs::absolute(model.path()).string());
  WriteFile(entry, SerializeModel(model));
  ShrinkCacheTo(MostCacheBytes());
  WeightFile weights = made.weights();
  if (weights.mapping) weights.stamp = weights.mapping->ChangeStamp();
  return {std::move(model), std::move(weights), made.prepared(), From::kNewCacheEntry};
}

Ready FromOriginal(Original& original, const PreparerOptions& options) {
  Prepared asked;
  TakeOptions(original.model(), options, asked);
  std::optional<fs::path> entry = CachePathOf(original, options);
  if (std::optional<Ready> ready = entry ? FromCache(*entry, original.model()) : std::nullopt) {
    TakeOptions(original.model(), options, ready->prepared);
    return std::move(*ready);
  }
  if (options.optimizer.progress && original.weight_bytes() >= kSlowToPrepareBytes) {
    options.optimizer.progress(Format(
        "Preparing {}, which has {} of weights{}", Printable(original.model().path().string()),
        HumanBytes(original.weight_bytes()), entry ? "; later loads will be quick" : ""));
  }
  try {
    if (entry) RequireWritable(*entry);
  } catch (const Error&) {
    entry.reset();
  }
  if (entry && !HasRoomFor(entry->parent_path(), original.weight_bytes())) entry.reset();
  try {
    try {
      if (entry) return Prepare(original, options, *entry);
    } catch (const Error& error) {
      // The cache may have filled up meanwhile, or be under a quota.
      if (error.code() != ErrorCode::kSystem || options.last_token) throw;
    }
    return Prepare(original, options, "");
  } catch (const CheckFailed&) {
    throw;
  } catch (const Error& error) {
    throw NotSupported(error.message());
  }
}

Ready Load(const fs::path& path, std::optional<std::string_view> bytes,
           const LoadOptions& options) {
  std::optional<Original> original;
  try {
    // As in ONNX Runtime, a file has its weights beside it whatever the options say.
    original.emplace(path, bytes, bytes ? options.data_folder : std::nullopt);
  } catch (const Error& error) {
    throw NotSupported(error.message());
  }
  const bool is_prepared = original->model().Metadata(kPreparedKey).has_value();
  if (options.inspect) options.inspect(*original);
  if (!is_prepared) {
    PreparerOptions preparer = options.preparer;
    const bool pool_decides = !preparer.memory && options.pool && options.pool->limit();
    if (pool_decides ? options.pool->is_automatic() : preparer.auto_memory)
      preparer.optimizer.available_bytes = AvailableBytes();
    return FromOriginal(*original, preparer);
  }
  original.reset();
  return FromPreparedFile(bytes ? ParseModel(*bytes, path) : LoadModel(path), options);
}

}  // namespace

WeightFile OpenWeights(const fs::path& file, const Model& model, const Prepared& prepared) {
  const auto mapping = std::make_shared<MappedFile>(file);
  WeightFile weights{mapping, prepared.weights_digest, mapping->ChangeStamp(), /*has_name=*/true,
                     LiesInMemory(file)};
  if (weights.mapping->Digest() != weights.digest) {
    Fail<CheckFailed>(
        "{}: these are not the weights that {} was prepared with; prepare the original again",
        weights.mapping->name(), Quoted(model.path().filename().string()));
  }
  return weights;
}

void AddEntries(const runtime::ConfigEntries& entries, const Model& model, Prepared& prepared) {
  for (const auto& [key, value] : entries) {
    if (ChangesGraph(key) && prepared.entries[key] != value)
      Fail("{}: it is prepared already, so the configuration entry {} cannot be honoured",
           Printable(model.path().string()), Quoted(key));
    prepared.entries[key] = value;
  }
}

std::string OriginalOf(const fs::path& entry) try {
  if (entry.extension() == kPackedExtension) return "(weights that kernels have packed)";
  const Model model = LoadModel(entry);
  return Format("{}, for ONNX Runtime {}", model.Metadata(kOriginalKey).value_or(""),
                ReadPrepared(model).value_or(Prepared()).onnxruntime);
} catch (const Error&) {
  return "";
}

LoadedSession LoadSession(const fs::path& path, std::optional<std::string_view> bytes,
                          const LoadOptions& options) {
  runtime::ExpectThreads(options.threads);
  Ready ready = Load(path, bytes, options);
  LoadedSession loaded{.from = ready.from};
  if (ready.prepared.onnxruntime != runtime::OrtVersion()) {
    loaded.warnings.push_back(Format(
        "{}: it was prepared with ONNX Runtime {}, and this is {}; prepare the original again to "
        "get this version's optimizations",
        Printable(path.string()), Printable(ready.prepared.onnxruntime), runtime::OrtVersion()));
  }
  const bool is_large = ready.weights.mapping != nullptr || ready.model.nodes().size() > 100;
  loaded.engine = OpenEngine(std::move(ready.model), std::move(ready.weights), ready.prepared,
                             options.threads, options.pool);
  // This walks the whole program's heap, so it is done only here.
  if (is_large) TrimHeap();
  return loaded;
}

}  // namespace onnx_memopt::session
