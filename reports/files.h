#pragma once

#include <filesystem>
#include <string>

namespace rankcheck {

/// Throws BadInput if the file cannot be read, or is too large to parse in the memory that is free.
std::string read_file(const std::filesystem::path& path);

/// Replaces the file all at once, so that a full disk or a kill leaves the old one whole. Makes the
/// folders above it. Throws CannotRun.
void write_file(const std::filesystem::path& path, std::string_view contents);

/// Throws BadInput if `write_file` is bound to fail, so that a long run need not end that way.
void require_writable(const std::filesystem::path& path);

}  // namespace rankcheck
