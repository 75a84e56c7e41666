#pragma once

// The values of options, as people type them. Each throws BadInput that names `option`.

#include <chrono>
#include <map>

#include "local_tensor/shape.h"

namespace rankcheck {

/// `10000`, `10,000` or `10_000`.
uint64_t parse_count(std::string_view option, std::string_view text, uint64_t least, uint64_t most);

/// `1..64` or `8`; both ends are included.
std::pair<int64_t, int64_t> parse_interval(std::string_view option, std::string_view text,
                                           int64_t least, int64_t most);

/// `5,3`, `5x3` or `[5, 3]`; nothing for no dims. A size may also be one of `letters`.
Shape parse_sizes(std::string_view option, std::string_view text,
                  const std::map<char, int64_t>& letters = {});

/// `500ms`, `60s`, `5m`, `2h`; a bare number is seconds.
std::chrono::duration<double> parse_duration(std::string_view option, std::string_view text);

}  // namespace rankcheck
