#include "onnx_memopt/base/platform/available_memory.h"

#include <gtest/gtest.h>

#include <fstream>

#include "onnx_memopt/base/platform/library.h"

namespace onnx_memopt {
namespace {

class AvailableMemory : public testing::Test {
 protected:
  AvailableMemory() {
    std::filesystem::remove_all(root_);
    Put("proc/meminfo", "MemTotal:  9000 kB\nMemFree:  100 kB\nMemAvailable:  8000 kB\n");
  }
  ~AvailableMemory() override { std::filesystem::remove_all(root_); }

  void Put(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text;
  }
  void InVersion2(const std::string& group) const {
    Put("proc/self/cgroup", "0::" + group + "\n");
    Put("proc/self/mountinfo",
        "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
  }
  std::optional<int64_t> Available() const { return AvailableBytes(root_); }

 private:
  const std::filesystem::path root_ = testing::TempDir() + std::to_string(getpid()) + ".root";
};

TEST_F(AvailableMemory, WithoutALimitItIsTheMachines) {
  EXPECT_EQ(Available(), 8000 * 1024);
  InVersion2("/user.slice");
  Put("sys/fs/cgroup/user.slice/memory.max", "max\n");
  EXPECT_EQ(Available(), 8000 * 1024);
  Put("sys/fs/cgroup/user.slice/memory.max", "999999999999\n");
  EXPECT_EQ(Available(), 8000 * 1024);
  EXPECT_EQ(AvailableBytes("/dev/null"), std::nullopt);
}

TEST_F(AvailableMemory, WhatAContainerUsesCountsButItsPageCacheDoesNot) {
  InVersion2("/");
  Put("sys/fs/cgroup/memory.max", "5000\n");
  Put("sys/fs/cgroup/memory.current", "4000\n");
  Put("sys/fs/cgroup/memory.stat",
      "anon 900\nfile 3100\nshmem 100\ninactive_file 1700\nactive_file 1000\n"
      "slab_unreclaimable 50\nslab_reclaimable 300\n");
  EXPECT_EQ(Available(), 4000);
  Put("sys/fs/cgroup/memory.high", "3000\n");
  EXPECT_EQ(Available(), 2000);
  Put("sys/fs/cgroup/memory.high", "500\n");
  EXPECT_EQ(Available(), 0);
}

TEST_F(AvailableMemory, TheGroupWithTheLeastLeftDecides) {
  InVersion2("/pods/one: two/app");
  Put("sys/fs/cgroup/pods/one: two/app/memory.max", "5000\n");
  Put("sys/fs/cgroup/pods/one: two/app/memory.current", "1000\n");
  Put("sys/fs/cgroup/pods/other/memory.max", "1\n");
  EXPECT_EQ(Available(), 4000);
  Put("sys/fs/cgroup/pods/memory.max", "9000\n");
  Put("sys/fs/cgroup/pods/memory.current", "7000\n");
  EXPECT_EQ(Available(), 2000);
}

TEST_F(AvailableMemory, Version1IsReadWhereAContainerHasItsOwnGroupMounted) {
  Put("proc/self/cgroup", "5:cpu,cpuacct:/elsewhere\n4:memory:/docker/f00d/job\n0::/\n");
  Put("proc/self/mountinfo",
      "35 25 0:30 /docker/f00d /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
      "36 25 0:31 /docker/f00d /sys/fs/cgroup/memory ro master:9 - cgroup cgroup rw,memory\n");
  Put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  Put("sys/fs/cgroup/memory/memory.usage_in_bytes", "3000\n");
  EXPECT_EQ(Available(), 8000 * 1024);
  Put("sys/fs/cgroup/memory/memory.stat",
      "inactive_file 1\nhierarchical_memory_limit 7000\ntotal_inactive_file 500\n");
  EXPECT_EQ(Available(), 4500);
  Put("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "2000\n");
  EXPECT_EQ(Available(), 2000);
}

TEST_F(AvailableMemory, ALambdaFunctionHasItsSizeLessWhatTheProcessHolds) {
  const ScopedVariable size("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "4");
  Put("proc/self/status", "Name:\tpython\nVmHWM:\t 2048 kB\nVmRSS:\t 1024 kB\n");
  EXPECT_EQ(Available(), 3 << 20);
}

}  // namespace
}  // namespace onnx_memopt
