#include "reports/files.h"

#include <unistd.h>

#include <array>
#include <cstring>
#include <memory>
#include <random>

#include "local_tensor/errors.h"
#include "local_tensor/storage.h"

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

}  // namespace

std::string read_file(const fs::path& path) {
  // Parsed, the shortest element, two bytes of text, takes up to 32.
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
    // A device or a pipe cannot be replaced; nor can whatever /dev/stdout stands for.
    if (fs::is_other(path) || path.parent_path() == "/dev")
      return write_all(path, "ab", contents, /*sync=*/false);
    const fs::path target = fs::weakly_canonical(fs::absolute(path));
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
  std::error_code unknown;
  if (fs::is_other(path, unknown) || path.parent_path() == "/dev") return;
  if (!path.has_filename() || fs::is_directory(path, unknown)) {
    throw BadInput("{}: cannot be written: it is a folder", path.string());
  }
  fs::path folder = fs::absolute(path).parent_path();
  while (!fs::exists(folder, unknown) && folder.has_relative_path()) folder = folder.parent_path();
  if (access((folder / ".").c_str(), W_OK) != 0) {
    throw BadInput("{}: cannot be written: {}", path.string(), std::strerror(errno));
  }
}

}  // namespace rankcheck
