#include "onnx_memopt/base/platform/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <system_error>

#include "onnx_memopt/base/fail.h"
#include "onnx_memopt/base/platform/pages.h"
#include "onnx_memopt/base/platform/system.h"

namespace onnx_memopt {

MappedFile::MappedFile(const std::filesystem::path& path) : InputFile(path) {
  if (size() == 0) return;
  void* const address = mmap(nullptr, size(), PROT_READ, MAP_SHARED, descriptor(), 0);
  if (address == MAP_FAILED)
    Fail("{}: cannot map it: {}", name(), std::generic_category().message(errno));
  bytes_ = {static_cast<const std::byte*>(address), static_cast<size_t>(size())};
  PreferHugeReads(address, size());
  MarkInUse(bytes_, false);
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

void MappedFile::Prefetch(std::span<const std::byte> part) const {
  posix_fadvise(descriptor(), part.data() - bytes_.data(), std::ssize(part), POSIX_FADV_WILLNEED);
}

int64_t MappedFile::ChangeStamp() const {
  struct stat status{};
  fstat(descriptor(), &status);
  return status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec;
}

}  // namespace onnx_memopt
