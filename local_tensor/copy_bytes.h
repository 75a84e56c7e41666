#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace rankcheck {

/// `memcpy` for loops whose pieces are often an element or two, where the call costs more than the
/// copy.
inline void copy_bytes(std::byte* to, const std::byte* from, int64_t count) {
  const auto both_ends = [&](int64_t width) {
    std::memcpy(to, from, width);
    std::memcpy(to + count - width, from + count - width, width);
  };
  if (count > 16) {
    std::memcpy(to, from, count);
  } else if (count >= 8) {
    both_ends(8);
  } else if (count >= 4) {
    both_ends(4);
  } else if (count >= 2) {
    both_ends(2);
  } else if (count == 1) {
    *to = *from;
  }
}

}  // namespace rankcheck
