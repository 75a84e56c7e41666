#include "harness/replay/socket.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "local_tensor/errors.h"

namespace rankcheck {
namespace {

/// Repeats `step(done)`, a send or a receive, until `size` bytes have gone through.
template <class Step>
bool transfer_all(size_t size, Step step) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = step(done);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    done += count;
  }
  return true;
}

bool send_all(int descriptor, const void* data, size_t size, int flags) {
  return transfer_all(size, [&](size_t done) {
    return ::send(descriptor, static_cast<const char*>(data) + done, size - done,
                  flags | MSG_NOSIGNAL);
  });
}

bool receive_all(int descriptor, void* data, size_t size) {
  return transfer_all(size, [&](size_t done) {
    return recv(descriptor, static_cast<char*>(data) + done, size - done, 0);
  });
}

}  // namespace

int check_system_call(int result, std::string_view action) {
  if (result < 0) throw CannotRun("cannot {}: {}", action, std::strerror(errno));
  return result;
}

Socket& Socket::operator=(Socket&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::pair<Socket, Socket> Socket::connected_pair() {
  std::array<int, 2> ends{};
  check_system_call(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()),
                    "make a socket for a worker");
  return {Socket(ends[0]), Socket(ends[1])};
}

void Socket::set_timeout(std::chrono::milliseconds timeout) const {
  const timeval limit{timeout.count() / 1000, timeout.count() % 1000 * 1000};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO}) {
    check_system_call(setsockopt(descriptor_, SOL_SOCKET, option, &limit, sizeof limit),
                      "give a socket a deadline");
  }
}

bool Socket::send(std::string_view message) const {
  const uint64_t size = message.size();
  return send_all(descriptor_, &size, sizeof size, MSG_MORE) &&
         send_all(descriptor_, message.data(), size, 0);
}

std::optional<std::string> Socket::receive(size_t most_bytes) const {
  uint64_t size = 0;
  if (!receive_all(descriptor_, &size, sizeof size) || size > most_bytes) return std::nullopt;
  std::string message(size, '\0');
  if (!receive_all(descriptor_, message.data(), size)) return std::nullopt;
  return message;
}

bool Socket::hung_up() const {
  pollfd watched{descriptor_, POLLRDHUP, 0};
  return poll(&watched, 1, 0) > 0;
}

}  // namespace rankcheck
