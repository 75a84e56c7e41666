#include "reports/files.h"

#include <unistd.h>

#include <array>
#include <cstring>
#include <memory>
#include <random>
#include <set>

#include "local_tensor/errors.h"
#include "local_tensor/memory_budget.h"

namespace rankcheck {
namespace {

namespace fs = std::filesystem;

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

void write_all(const fs::path& path, const char* mode, std::string_view contents, bool sync) {
  const File file(std::fopen(path.c_str(), mode));
  if (!file || std::fwrite(contents.data(), 1, contents.size(), file.get()) != contents.size() ||
      std::fflush(file.get()) != 0 || (sync && fsync(fileno(file.get())) != 0)) {
    throw std::system_error(errno, std::generic_category());
  }
}

/// The file that writing to `path` replaces: a link stays, and what it points to changes.
fs::path target_of(const fs::path& path) { return fs::weakly_canonical(fs::absolute(path)); }

}  // namespace

bool is_stream(const fs::path& path) {
  std::error_code unknown;
  const fs::path folder = path.parent_path();
  return fs::is_other(path, unknown) ||
         (fs::is_symlink(path, unknown) &&
          (folder == "/dev" || folder == "/dev/fd" || folder == "/proc/self/fd"));
}

std::string read_file(const fs::path& path) {
  // Parsed, usual JSON takes ten to twenty times as much.
  const auto limit = static_cast<size_t>(memory_budget_bytes() / 20);
  const File file(std::fopen(path.c_str(), "rb"));
  std::error_code no_size;  // A pipe has none.
  size_t size = file ? fs::file_size(path, no_size) : 0;
  if (no_size) size = 0;
  std::string contents;
  if (size <= limit) contents.reserve(size);
  std::array<char, 65536> block;
  while (file && size <= limit && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    contents.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    size = contents.size();
  }
  if (!file || std::ferror(file.get()) != 0)
    throw BadInput("{}: cannot be read: {}", path.string(), std::strerror(errno));
  if (size > limit) {
    throw BadInput("{}: exceeds the limit of {}, a twentieth of free memory", path.string(),
                   bytes_text(static_cast<double>(limit)));
  }
  return contents;
}

void write_file(const fs::path& path, std::string_view contents) {
  fs::path draft;
  try {
    if (is_stream(path)) return write_all(path, "ab", contents, /*sync=*/false);
    const fs::path target = target_of(path);
    fs::create_directories(target.parent_path());
    draft = target.parent_path() /
            fmt::format(".rankcheck-{}-{:x}.tmp", getpid(), std::random_device()());
    write_all(draft, "wbx", contents, /*sync=*/true);
    if (fs::exists(target)) fs::permissions(draft, fs::status(target).permissions());
    fs::rename(draft, target);
  } catch (const std::system_error& error) {
    std::error_code ignored;
    fs::remove(draft, ignored);
    throw CannotRun("{}: cannot be written: {}", path.string(), error.code().message());
  }
}

void require_writable(const fs::path& path) {
  if (is_stream(path)) return;
  const auto require_access = [](const fs::path& to) {
    if (access(to.c_str(), W_OK) != 0) throw std::system_error(errno, std::generic_category());
  };
  try {
    if (!path.has_filename() || fs::is_directory(path))
      throw BadInput("{}: cannot be written: it is a folder", path.string());
    const fs::path target = target_of(path);
    if (fs::exists(target)) require_access(target);
    fs::path folder = target.parent_path();
    while (!fs::exists(folder)) folder = folder.parent_path();
    require_access(folder / ".");
  } catch (const std::system_error& error) {
    throw BadInput("{}: cannot be written: {}", path.string(), error.code().message());
  }
}

void require_separate(const NamedFiles& files) {
  std::set<fs::path> taken;
  for (const std::string& output : files.outputs) {
    if (output.empty() || is_stream(output)) continue;
    require_writable(output);
    if (!taken.insert(target_of(output)).second)
      throw BadInput("{} is named for two purposes, and one would replace the other", output);
    if (!fs::exists(output)) continue;
    for (const std::string& input : files.inputs) {
      if (std::error_code absent; fs::equivalent(input, output, absent))
        throw BadInput("{} is an input, which would be replaced", output);
    }
  }
}

}  // namespace rankcheck
