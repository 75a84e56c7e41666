#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace rankcheck {

/// A device or a pipe cannot be replaced; nor can whatever /dev/stdout or /dev/fd/3 stands for.
bool is_stream(const std::filesystem::path& path);

/// Throws BadInput if the file cannot be read, or is too large to parse in the memory that is free.
std::string read_file(const std::filesystem::path& path);

/// Replaces the file all at once, so that a full disk or a kill leaves the old one whole. Makes the
/// folders above it. Throws CannotRun.
void write_file(const std::filesystem::path& path, std::string_view contents);

/// Throws BadInput if `write_file` is bound to fail, so that a long run need not end that way.
void require_writable(const std::filesystem::path& path);

/// The files that a command names. An empty name means none.
struct NamedFiles {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

/// Throws BadInput unless each output can be written, and would replace no input or other output.
void require_separate(const NamedFiles& files);

}  // namespace rankcheck
