#include "harness/cli/split.h"

#include <thread>

#include "harness/interrupt.h"
#include "harness/replay/rendezvous.h"
#include "reports/option_values.h"

namespace rankcheck {
namespace {

std::string numbered(const std::filesystem::path& path, int number) {
  return std::filesystem::path(path).replace_extension(
      fmt::format("{}{}", number, path.extension().string()));
}

}  // namespace

Shard parse_shard(std::string_view text) {
  const size_t slash = text.find('/');
  if (slash == std::string_view::npos)
    throw BadInput("--shard: \"{}\" is not a part such as 2/8", text);
  const uint64_t count = parse_count("--shard", text.substr(slash + 1), 1, Shard::max_count);
  return {static_cast<int>(parse_count("--shard", text.substr(0, slash), 0, count) % count),
          static_cast<int>(count)};
}

std::optional<LaunchedPart> LaunchedPart::find() {
  const std::optional<Launch> launch = find_launch(/*expected=*/false);
  if (!launch || launch->size == 1) return std::nullopt;
  return LaunchedPart({launch->rank, launch->size});
}

void LaunchedPart::rename(Destinations& destinations) {
  report_ = destinations.json;
  for (std::string* path :
       {&destinations.json, &destinations.junit, &destinations.html, &destinations.markdown}) {
    if (!path->empty() && !path->starts_with("/dev/")) *path = numbered(*path, shard_.index);
  }
}

void LaunchedPart::wait_for_the_others() const {
  using FileClock = std::filesystem::file_time_type::clock;
  using std::chrono::seconds;
  const auto deadline = FileClock::now() + 2 * (FileClock::now() - start_) + seconds(30);
  for (int part = 0; part < shard_.count && !report_.empty() && FileClock::now() < deadline &&
                     interrupt_count() == 0;) {
    std::error_code absent;
    if (std::filesystem::last_write_time(numbered(report_, part), absent) >= start_ - seconds(1)) {
      ++part;
    } else {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
  }
}

}  // namespace rankcheck
