#pragma once

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <utility>

namespace rankcheck {

/// A case, an option or an argument that cannot be used as given. The message names the cause.
class BadInput : public std::invalid_argument {
 public:
  template <class... Args>
  explicit BadInput(fmt::format_string<Args...> format, Args&&... args)
      : std::invalid_argument(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// Work that needs more memory than the process may take. It is never blamed on a subject.
class OutOfMemory : public BadInput {
 public:
  using BadInput::BadInput;
};

/// A clean refusal. A case in which every rank throws this is skipped, not failed.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The machine, not the input, prevents a run: no GPU, a worker that died, a full disk.
class CannotRun : public std::runtime_error {
 public:
  template <class... Args>
  explicit CannotRun(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// Stops the process on a mistake of rankcheck's own, in release builds too.
inline void invariant(bool holds, const char* claim) {
  if (holds) [[likely]] {
    return;
  }
  fmt::print(stderr, "rankcheck: internal error: expected that {}\n", claim);
  std::abort();
}

}  // namespace rankcheck
