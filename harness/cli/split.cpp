#include "harness/cli/split.h"

#include <thread>

#include "harness/interrupt.h"
#include "harness/replay/launch.h"
#include "reports/option_values.h"

namespace rankcheck {
namespace {

namespace fs = std::filesystem;
using std::chrono::seconds;

constexpr seconds start_allowance(30);

bool written_since(const fs::path& path, fs::file_time_type time) {
  std::error_code absent;
  return fs::last_write_time(path, absent) >= time;
}

std::string numbered(const fs::path& path, int number) {
  return fs::path(path).replace_extension(fmt::format("{}{}", number, path.extension().string()));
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

std::optional<LaunchedPart> LaunchedPart::find(Destinations& destinations) {
  const std::optional<Launch> launch = find_launch(/*expected=*/false);
  if (!launch || launch->size == 1) return std::nullopt;
  std::optional<LaunchedPart> part;
  for (std::string* path :
       {&destinations.json, &destinations.junit, &destinations.markdown, &destinations.html}) {
    if (path->empty() || is_stream(*path)) continue;
    if (!part) part = LaunchedPart({launch->rank, launch->size}, *path);
    *path = numbered(*path, launch->rank);
  }
  return part;
}

fs::path LaunchedPart::mark_of(int part) const {
  fs::path path = numbered(file_, part);
  return path.replace_filename(fmt::format(".{}.running", path.filename().string()));
}

void LaunchedPart::begin() {
  write_file(mark_of(shard_.index), "");
  marked_ = fs::last_write_time(mark_of(shard_.index));
}

bool LaunchedPart::has_ended(int part) const {
  return written_since(numbered(file_, part), marked_);
}

std::optional<int> LaunchedPart::wait_for_all(FileTime deadline,
                                              const std::function<bool(int)>& ready) const {
  for (int part = 0; part < shard_.count; ++part) {
    while (!ready(part)) {
      if (FileTime::clock::now() > deadline || interrupt_count() > 0) return part;
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
  }
  return std::nullopt;
}

void LaunchedPart::require_the_others(Report& report) {
  const std::optional<int> absent =
      wait_for_all(FileTime::clock::now() + start_allowance, [&](int part) {
        return written_since(mark_of(part), marked_ - start_allowance) || has_ended(part);
      });
  alone_ = absent.has_value();
  if (interrupt_count() > 0) report.stop(ExitStatus::interrupted, "interrupted");
  if (!absent) return;
  report.stop(
      ExitStatus::cannot_run,
      fmt::format("a launcher's variables made this part {} of {}, but part {} did not start "
                  "beside it; to run all cases here, give --shard 0/1",
                  shard_.index, shard_.count, *absent));
}

void LaunchedPart::end(ExitStatus status) const {
  std::error_code ignored;
  fs::remove(mark_of(shard_.index), ignored);
  if (status == ExitStatus::passed || alone_) return;
  const FileTime now = FileTime::clock::now();
  wait_for_all(now + 2 * (now - start_) + start_allowance,
               [&](int part) { return has_ended(part); });
}

}  // namespace rankcheck
