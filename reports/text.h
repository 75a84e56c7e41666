#pragma once

#include <string>

#include "properties/finding.h"

namespace rankcheck {

/// `text` with its control characters spelt out, so that it stays on its line and cannot steer a
/// terminal or a CI runner, which takes `##[` anywhere for a command.
std::string printable(std::string_view text);
/// The same, with U+FFFD for bytes that are not UTF-8.
std::string printable_utf8(std::string_view text);

/// Printable `text` as the content of an XML or HTML element or attribute.
std::string markup_text(std::string_view text);

/// `text` as one word for a POSIX shell.
std::string shell_word(std::string_view text);

/// Aligned columns under a header, with `indent` before each line.
std::string table_text(const Table& table, std::string_view indent);

/// Unlike std::hash, the same in every build. `hash` is that of the text before.
uint64_t stable_hash(std::string_view text, uint64_t hash = 0);

/// `1 case`, `12,345 cases`
std::string count_text(int64_t count, std::string_view noun);

}  // namespace rankcheck
