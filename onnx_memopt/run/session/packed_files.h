#pragma once

#include <filesystem>
#include <span>

// A kernel packs its weights into memory that is private to its process. That memory is then
// replaced by a mapped file with the same contents, so the kernel notices nothing. Processes thus
// hold packed weights once between them, and can release them as they do any weights.
//
// A file is named after its contents, and compared with what the kernel has just packed. So no
// stale or damaged file is ever used, and no version of ONNX Runtime needs to be known.
namespace onnx_memopt::session {

// Returns false, and leaves the pages as they are, if the folder cannot take the file.
bool ShareThroughFile(std::span<std::byte> pages, const std::filesystem::path& folder);

}  // namespace onnx_memopt::session
