#include "onnx_memopt/base/platform/system.h"

#include <malloc.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include <csignal>
#include <ctime>
#include <fstream>
#include <set>
#include <sstream>
#include <string>

#include "onnx_memopt/base/platform/pages.h"
#include "onnx_memopt/base/text.h"

namespace onnx_memopt {
namespace {

// For the pages that lie within the bytes, or else for all that they touch.
void Advise(std::span<const std::byte> bytes, int advice, bool within) {
  const auto page = static_cast<uintptr_t>(PageBytes());
  const auto address = reinterpret_cast<uintptr_t>(bytes.data());
  const uintptr_t begin = (address + (within ? page - 1 : 0)) / page * page;
  const uintptr_t end = (address + bytes.size() + (within ? 0 : page - 1)) / page * page;
  if (begin < end)
    madvise(const_cast<std::byte*>(bytes.data()) + static_cast<ptrdiff_t>(begin - address),
            end - begin, advice);
}

}  // namespace

std::optional<int64_t> NumberIn(const std::filesystem::path& file, std::string_view key) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    std::istringstream words(line);
    std::string word;
    if (!key.empty() && !(words >> word && word == key)) continue;
    words >> word;
    const std::optional<int64_t> number = ParseCount(word);
    return number && words >> word && word == "kB" ? *number * 1024 : number;
  }
  return std::nullopt;
}

int64_t ResidentBytes() { return NumberIn("/proc/self/status", "VmRSS:").value_or(0); }
int64_t PeakResidentBytes() { return NumberIn("/proc/self/status", "VmHWM:").value_or(0); }

double ProcessorSeconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) * 1e-9;
}

int PhysicalCores() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    std::string siblings = std::to_string(cpu);
    std::ifstream("/sys/devices/system/cpu/cpu" + siblings + "/topology/thread_siblings_list") >>
        siblings;
    cores.insert(siblings);
  }
  return static_cast<int>(cores.size());
}

#ifdef __aarch64__

Processor ThisProcessor() {
  constexpr uint64_t kMatrixExtension = 1 << 23;  // HWCAP2_SME, which older headers lack.
  return {"aarch64", (getauxval(AT_HWCAP) & HWCAP_ASIMDHP) != 0,
          (getauxval(AT_HWCAP2) & kMatrixExtension) != 0};
}

// An emulator answers these for the processor that it emulates, but may show the host's cpuinfo.
std::string ProcessorFeatures() {
  return std::to_string(getauxval(AT_HWCAP)) + " " + std::to_string(getauxval(AT_HWCAP2));
}

#else

Processor ThisProcessor() { return {"x86-64"}; }

std::string ProcessorFeatures() {
  std::ifstream info("/proc/cpuinfo");
  std::string line;
  while (std::getline(info, line) && !line.starts_with("flags")) {
  }
  return line;
}

#endif

void TrimHeap() { malloc_trim(0); }

void ReleasePages(std::span<const std::byte> bytes) { Advise(bytes, MADV_DONTNEED, true); }

// The kernel splits a mapping where its advice changes, and a fault maps nothing across a split.
void MarkInUse(std::span<const std::byte> mapped, bool in_use) {
  Advise(mapped, in_use ? MADV_NORMAL : MADV_RANDOM, !in_use);
}

void EndWithParent() { prctl(PR_SET_PDEATHSIG, SIGKILL); }

}  // namespace onnx_memopt
