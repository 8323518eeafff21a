#include "onnx_memopt/api/jobs.h"
#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/text.h"
#include "onnx_memopt/run/prepare/cache.h"
#include "onnx_memopt/run/prepare/load_session.h"

namespace onnx_memopt {

std::string CacheJob(const CacheOptions& options) {
  const std::string folder = Printable(session::CacheFolder().string());
  if (folder.empty()) Fail("there is no cache, because neither XDG_CACHE_HOME nor HOME is set");
  if (options.clear) session::ShrinkCacheTo(0);
  if (!options.add.empty() && !session::UsableCacheFolder())
    Fail("{}: the cache must be on a disk, in a folder that only its owner can write to", folder);
  for (const std::string& model : options.add) {
    session::LoadOptions loading;
    loading.preparer.optimizer.progress = options.progress;
    using From = session::LoadedSession::From;
    const From from = session::LoadSession(model, std::nullopt, loading).from;
    if (from != From::kCache && from != From::kNewCacheEntry && options.progress)
      options.progress(
          Format("{} is not kept: it is tiny, prepared already, or too large for the cache",
                 Printable(model)));
  }
  std::string text;
  int64_t total = 0;
  size_t models = 0;
  const std::vector<session::CacheEntry> entries = session::CacheEntries();
  for (const session::CacheEntry& entry : entries) {
    const std::string original = session::OriginalOf(entry.path);
    text += Format("{:>11}  {}\n", HumanBytes(entry.bytes),
                   original.empty() ? "(damaged)" : Printable(original));
    total += entry.bytes;
    if (entry.path.extension() != session::kPackedExtension) ++models;
  }
  return text + Format("{} holds {} in {}, and may hold {}.\n", folder,
                       Counted(models, "prepared model"), HumanBytes(total),
                       HumanBytes(session::MostCacheBytes()));
}

}  // namespace onnx_memopt
