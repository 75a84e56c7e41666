#include <sys/resource.h>

#include <filesystem>
#include <fstream>

#include "tests/local_tensor/support.h"

namespace rankcheck {
namespace {

TEST(FreeMemory, IsWhatTheControlGroupAndTheAddressSpaceHaveNotYetUsed) {
  std::string root = testing::TempDir() + "rankcheck-test-XXXXXX";
  ASSERT_NE(mkdtemp(root.data()), nullptr);
  const auto write = [&](const char* name, const std::string& text) {
    const std::filesystem::path path = root + name;
    create_directories(path.parent_path());
    std::ofstream(path) << text;
  };
  write("/proc/meminfo", "MemTotal: 9 kB\nMemAvailable: 8 kB\n");
  write("/proc/self/cgroup", "4:memory:/outside/the/container\n3:cpu:/\n0::/job/step\n");
  write("/sys/fs/cgroup/job/step/memory.max", "max\n");
  EXPECT_EQ(free_memory_bytes(root), 8192);
  write("/sys/fs/cgroup/job/memory.max", "5000\n");
  write("/sys/fs/cgroup/job/memory.stat", "file 1500\ninactive_anon 1\nanon 3000\n");
  EXPECT_EQ(free_memory_bytes(root), 2000);
  write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n");
  write("/sys/fs/cgroup/memory/memory.stat", "rss 1\ntotal_rss 400\n");
  EXPECT_EQ(free_memory_bytes(root), 600);
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  limit.rlim_cur = std::min(limit.rlim_cur, rlim_t{1} << 62) / 1024 * 1024 - 512;
  ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
  write("/proc/self/status", fmt::format("VmPeak: 1 kB\nVmSize: {} kB\n", limit.rlim_cur / 1024));
  EXPECT_EQ(free_memory_bytes(root), 512);
  std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace rankcheck
