#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace rankcheck::fuzzing {

/// Reads `bytes`, uses what it read as the commands would, and checks that writing and reading it
/// again changes nothing. BadInput is the one way to refuse; any other end is a fault.
using Reader = void (*)(std::string_view bytes);

/// `case`, `placements`, `profile`, `baseline`, `report`, `safetensors` or `shapes`.
Reader find_reader(std::string_view name);

/// Whether the reader took the bytes.
bool accepts(Reader reader, std::string_view bytes);

/// JSON, or a safetensors header, with one value changed, moved or dropped. Changing bytes seldom
/// gets past the parser. Nothing if `bytes` are neither.
std::optional<std::string> mutate_json(std::string_view bytes, uint32_t seed);

}  // namespace rankcheck::fuzzing
