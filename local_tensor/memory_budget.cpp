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
  // Versions 2 and 1 of control groups. Their cache of files gives way, so it counts as free.
  for (const auto& [folder, limit_file, used_key] :
       {std::array{"/sys/fs/cgroup/", "memory.max", "anon"},
        std::array{"/sys/fs/cgroup/memory/", "memory.limit_in_bytes", "total_rss"}}) {
    if (int64_t limit = 0; std::ifstream(root + folder + limit_file) >> limit) {
      const int64_t used = number_after(used_key, root + folder + "memory.stat").value_or(0);
      bytes = std::min(bytes, std::max<int64_t>(limit - used, 0));
    }
  }
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0)
    bytes = static_cast<int64_t>(std::min(static_cast<rlim_t>(bytes), limit.rlim_cur));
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
