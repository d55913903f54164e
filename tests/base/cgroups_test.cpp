#include "base/cgroups.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <fstream>
#include <thread>

#include "base/parallel.h"
#include "data/scratch_folder.h"

namespace octavo {
namespace {

using Files = std::initializer_list<std::pair<const char*, const char*>>;

std::optional<double> quota_of(const char* mounts, const char* groups, Files files) {
  const ScratchFolder root;
  const auto write = [&](const std::string& name, const char* text) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << "\n";
  };
  write("proc/self/mountinfo", mounts);
  write("proc/self/cgroup", groups);
  for (const auto& [name, text] : files) write(std::string("cg/") + name, text);
  return processor_quota(root / "");
}

constexpr const char* kUnified =
    "1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:2 / /cg rw shared:4 - cgroup2 none rw";

TEST(ProcessorQuota, IsTheTightestOfNestedGroups) {
  EXPECT_EQ(quota_of(kUnified, "0::/", {{"cpu.max", "150000 100000"}}), 1.5);
  EXPECT_EQ(quota_of(kUnified, "0::/a/b:1/c",
                     {{"a/cpu.max", "800 100"},
                      {"a/b:1/cpu.max", "300 100"},
                      {"a/b:1/c/cpu.max", "max 100"},
                      {"a/other/cpu.max", "100 100"}}),
            3);
  EXPECT_EQ(quota_of(kUnified, "0::/a/b", {{"a/cpu.max", "800 100"}, {"a/b/cpu.max", "50 100"}}), 0.5);
}

TEST(ProcessorQuota, FindsTheControllerOfVersion1AmongOthers) {
  EXPECT_EQ(quota_of("1 0 0:1 / /cg/set rw - cgroup cgroup rw,cpuset\n"
                     "2 0 0:2 / /cg/time rw - cgroup cgroup rw,cpu,cpuacct\n"
                     "3 0 0:3 / /cg/unified rw - cgroup2 cgroup2 rw",
                     "3:cpuset:/other\n2:cpu,cpuacct:/a\n0::/other",
                     {{"time/cpu.cfs_quota_us", "-1"},
                      {"time/cpu.cfs_period_us", "100"},
                      {"time/a/cpu.cfs_quota_us", "400"},
                      {"time/a/cpu.cfs_period_us", "100"},
                      {"time/other/cpu.cfs_quota_us", "100"},
                      {"time/other/cpu.cfs_period_us", "100"}}),
            4);
}

TEST(ProcessorQuota, AllowsForAContainerThatMountsOnlyItsOwnGroup) {
  const char* mounts = R"(1 0 0:1 /pods/a\040b /cg ro - cgroup2 cgroup2 rw)";
  const Files files = {{"cpu.max", "600 100"}, {"inner/cpu.max", "200 100"}, {"../c/cpu.max", "100 100"}};
  EXPECT_EQ(quota_of(mounts, "0::/pods/a b", files), 6);
  EXPECT_EQ(quota_of(mounts, "0::/pods/a b/inner", files), 2);
  EXPECT_EQ(quota_of(mounts, "0::/pods/c", files), 6);
}

TEST(ProcessorQuota, WhatIsMissingOrGarbledIsNoLimit) {
  EXPECT_EQ(processor_quota(ScratchFolder() / ""), std::nullopt);
  for (const char* text : {"max 100000", "", "100", "100 0", "-5 100", "many"})
    EXPECT_EQ(quota_of(kUnified, "0::/gone", {{"cpu.max", text}}), std::nullopt) << text;
  EXPECT_EQ(quota_of("cgroup2\n1 0 0:1 \\ \\1 - cgroup2", "0", {{"cpu.max", "100 100"}}), std::nullopt);
}

TEST(AvailableThreads, FollowTheAffinityMask) {
  std::jthread([] {
    cpu_set_t one = {};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(available_threads(), 1);
  }).join();
}

}  // namespace
}  // namespace octavo
