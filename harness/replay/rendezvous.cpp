#include "harness/replay/rendezvous.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <thread>

#include "local_tensor/errors.h"

namespace rankcheck {
namespace {

namespace fs = std::filesystem;

std::string random_name() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

std::string host_name() {
  std::array<char, 256> name{};
  check_system_call(gethostname(name.data(), name.size() - 1), "name this host");
  return name.data();
}

fs::path greeting_path(const fs::path& folder, int rank) {
  return folder / fmt::format("rankcheck-rank-{}", rank);
}

/// A file that appears whole, is for this user alone, and is removed with this object.
class Notice {
 public:
  Notice(fs::path path, const std::string& text) : path_(std::move(path)) {
    std::error_code ignored;
    fs::create_directories(path_.parent_path(), ignored);
    std::string draft = path_.string() + ".XXXXXX";
    const std::string action = "write to the rendezvous folder " + path_.parent_path().string();
    const Socket file(check_system_call(mkstemp(draft.data()), action));
    check_system_call(static_cast<int>(write(file.descriptor(), text.data(), text.size())), action);
    check_system_call(fsync(file.descriptor()), action);
    check_system_call(std::rename(draft.c_str(), path_.c_str()), action);
  }
  Notice(const Notice&) = delete;
  ~Notice() { unlink(path_.c_str()); }

 private:
  fs::path path_;
};

sockaddr_in address_of(const std::string& interface) {
  ifaddrs* first = nullptr;
  check_system_call(getifaddrs(&first), "list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const sockaddr* address = entry->ifa_addr;
    if (address != nullptr && address->sa_family == AF_INET && entry->ifa_name == interface) {
      return *reinterpret_cast<const sockaddr_in*>(address);
    }
  }
  throw BadInput("--interface: this host has no interface \"{}\" with an IPv4 address", interface);
}

Socket tcp_socket() {
  Socket made(check_system_call(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket"));
  // Accepted sockets inherit these. The second ends a worker whose coordinator's host has gone.
  const int on = 1;
  setsockopt(made.descriptor(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(made.descriptor(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  const int idle_seconds = 30;
  setsockopt(made.descriptor(), IPPROTO_TCP, TCP_KEEPIDLE, &idle_seconds, sizeof idle_seconds);
  return made;
}

constexpr std::chrono::milliseconds look_interval(10);

}  // namespace

std::vector<Socket> gather_ranks(const fs::path& folder, int size, const BackendOptions& options,
                                 const std::function<void()>& poll) {
  sockaddr_in address = address_of(options.interface);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof address;
  const Socket listener = tcp_socket();
  check_system_call(bind(listener.descriptor(), generic, length), "bind to " + options.interface);
  check_system_call(listen(listener.descriptor(), SOMAXCONN), "listen on " + options.interface);
  check_system_call(getsockname(listener.descriptor(), generic, &length), "find the port");

  std::map<std::string, Notice> answers;
  std::map<std::string, int> rank_by_secret;
  std::vector<Socket> joined(size - 1);
  std::vector<int> absent = Group(size).ranks();
  std::erase(absent, 0);
  const auto deadline = std::chrono::steady_clock::now() + options.timeout;
  while (!absent.empty()) {
    poll();
    if (std::chrono::steady_clock::now() > deadline) {
      throw CannotRun("{} did not come to the rendezvous in {} within {} s", ranks_text(absent),
                      folder.string(), options.timeout.count() / 1e3);
    }
    for (const int rank : absent) {
      std::string name;
      std::ifstream(greeting_path(folder, rank)) >> name;
      const bool is_name = !name.empty() && std::ranges::all_of(name, [](char c) {
        return std::isxdigit(static_cast<unsigned char>(c)) != 0;
      });
      if (!is_name || answers.contains(name)) continue;
      const std::string secret = random_name();
      rank_by_secret[secret] = rank;
      answers.try_emplace(name, folder / ("rankcheck-" + name),
                          fmt::format("{} {} {} {}\n", host_name(), inet_ntoa(address.sin_addr),
                                      ntohs(address.sin_port), secret));
    }
    pollfd watched{listener.descriptor(), POLLIN, 0};
    if (::poll(&watched, 1, look_interval.count()) <= 0) continue;
    Socket caller(accept4(listener.descriptor(), nullptr, nullptr, SOCK_CLOEXEC));
    if (caller.descriptor() < 0) continue;
    caller.set_timeout(std::chrono::seconds(2));
    const auto known = rank_by_secret.find(caller.receive(/*most_bytes=*/64).value_or(""));
    if (known == rank_by_secret.end() || std::erase(absent, known->second) == 0) continue;
    joined[known->second - 1] = std::move(caller);
  }
  return joined;
}

Socket join_rank_zero(const fs::path& folder, int rank, const BackendOptions& options,
                      const std::function<void()>& poll) {
  const std::string name = random_name();
  const Notice greeting(greeting_path(folder, rank), name + "\n");
  const auto deadline = std::chrono::steady_clock::now() + options.timeout;
  std::string host;
  std::string ip;
  std::string secret;
  uint16_t port = 0;
  while (!(std::ifstream(folder / ("rankcheck-" + name)) >> host >> ip >> port >> secret)) {
    poll();
    if (std::chrono::steady_clock::now() > deadline) {
      throw CannotRun("rank 0 did not answer rank {} in {} within {} s; do they share that folder?",
                      rank, folder.string(), options.timeout.count() / 1e3);
    }
    std::this_thread::sleep_for(look_interval);
    // Listing the folder makes NFS forget that the file was missing.
    std::error_code ignored;
    const fs::directory_iterator refresh(folder, ignored);
  }
  if (options.interface == loopback_interface && host != host_name()) {
    throw BadInput(
        "rank {} is on {} and rank 0 on {}: name the network between them with "
        "--interface",
        rank, host_name(), host);
  }
  const sockaddr_in address{AF_INET, htons(port), {inet_addr(ip.c_str())}};
  Socket connection = tcp_socket();
  connection.set_timeout(options.timeout);
  const std::string action = fmt::format("reach rank 0 at {}:{}", ip, port);
  check_system_call(
      connect(connection.descriptor(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
      action);
  check_system_call(connection.send(secret) ? 0 : -1, action);
  // From here on the coordinator keeps the deadlines; a worker may be idle for any time.
  connection.set_timeout({});
  return connection;
}

}  // namespace rankcheck
