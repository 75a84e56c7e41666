#include "local_tensor/memory_budget.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <optional>

namespace rankcheck {
namespace {

std::optional<int64_t> number_after(std::string_view key, const std::string& path) {
  std::ifstream file(path);
  for (std::string word; file >> word;) {
    if (int64_t number = 0; word == key && file >> number) return number;
  }
  return std::nullopt;
}

/// The least that a control group or one above it leaves. Its cache of files gives way, and so
/// counts as free.
int64_t left_in_group(const std::string& mount, const std::string& path, const char* limit_file,
                      const char* used_key) {
  const std::string folder = mount + path;
  int64_t left = INT64_MAX;
  if (int64_t limit = 0; std::ifstream(folder + limit_file) >> limit)
    left =
        std::max<int64_t>(limit - number_after(used_key, folder + "/memory.stat").value_or(0), 0);
  const size_t slash = path.rfind('/');
  if (slash == std::string::npos) return left;
  return std::min(left, left_in_group(mount, path.substr(0, slash), limit_file, used_key));
}

int64_t& budget_bytes() {
  static int64_t bytes = free_memory_bytes() / 16 * 15;  // The rest is for code and stacks.
  return bytes;
}

}  // namespace

int64_t free_memory_bytes(const std::string& root) {
  const std::optional<int64_t> available_kib =
      number_after("MemAvailable:", root + "/proc/meminfo");
  int64_t bytes =
      available_kib ? *available_kib * 1024 : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  // Lines are `ID:CONTROLLERS:PATH`; version 2 of control groups names no controller.
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (controllers.empty())
      bytes = std::min(bytes, left_in_group(root + "/sys/fs/cgroup", path, "/memory.max", "anon"));
    if (controllers == "memory")
      bytes = std::min(bytes, left_in_group(root + "/sys/fs/cgroup/memory", path,
                                            "/memory.limit_in_bytes", "total_rss"));
  }
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur <= INT64_MAX) {
    // Libraries alone may take tens of megabytes of it.
    const int64_t mapped = number_after("VmSize:", root + "/proc/self/status").value_or(0) * 1024;
    bytes = std::clamp<int64_t>(static_cast<int64_t>(limit.rlim_cur) - mapped, 0, bytes);
  }
  return bytes;
}

int64_t memory_budget_bytes() { return budget_bytes(); }

void set_memory_budget_bytes(int64_t bytes) { budget_bytes() = bytes; }

std::string bytes_text(double bytes) {
  constexpr std::array units = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < units.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : 1, units[unit]);
}

}  // namespace rankcheck
