#include "onnx_memopt/run/session/packed_files.h"

#include "onnx_memopt/base/file.h"
#include "onnx_memopt/base/platform/pages.h"
#include "onnx_memopt/error.h"

namespace onnx_memopt::session {

bool ShareThroughFile(std::span<std::byte> pages, const std::filesystem::path& folder) try {
  const std::string_view contents(reinterpret_cast<const char*>(pages.data()), pages.size());
  const std::filesystem::path path = folder / DigestOf(contents);
  std::error_code unknown;
  const bool was_there = std::filesystem::exists(path, unknown);
  if (was_there && MapIfSame(path, pages)) return true;
  OutputFile file(path);
  file.Write(contents);
  // Of two workers that get here at once, both must map the file of the first.
  was_there ? file.Commit() : static_cast<void>(file.CommitIfNew());
  return MapIfSame(path, pages);
} catch (const Error& error) {
  if (error.code() != ErrorCode::kSystem) throw;
  return false;
}

}  // namespace onnx_memopt::session
