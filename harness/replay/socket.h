#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <utility>

namespace rankcheck {

/// One end of a stream socket that carries whole messages.
class Socket {
 public:
  explicit Socket(int descriptor = -1) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  static std::pair<Socket, Socket> connected_pair();

  int descriptor() const { return descriptor_; }

  /// How long a send, or a receive, may go without progress. Without this there is no limit.
  void set_timeout(std::chrono::milliseconds timeout) const;

  /// They fail where the other end has gone, or the timeout has passed, or a message is longer than
  /// `most_bytes`. The socket is then of no further use.
  bool send(std::string_view message) const;
  std::optional<std::string> receive(size_t most_bytes = std::string::npos) const;

  /// Whether the other end has closed its socket or ended.
  bool hung_up() const;

 private:
  int descriptor_;
};

/// Throws CannotRun, naming `action` and `errno`, if `result` is negative.
int check_system_call(int result, std::string_view action);

}  // namespace rankcheck
