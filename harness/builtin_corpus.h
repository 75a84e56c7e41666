#pragma once

#include <span>
#include <string_view>

namespace rankcheck {

struct EmbeddedFile {
  std::string_view path;
  std::string_view text;
};

/// The case files of corpus/, which the build puts into the program so that it runs from anywhere.
std::span<const EmbeddedFile> builtin_corpus();

}  // namespace rankcheck
