#include "harness/replay/workers.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

namespace rankcheck {
namespace {

using namespace std::chrono_literals;

/// How long a live worker may take to answer a ping, or to end.
constexpr std::chrono::milliseconds answer_time = 2s;

/// The wait status of a child, if it ends by `deadline`.
std::optional<int> reap_by(pid_t process, std::chrono::steady_clock::time_point deadline) {
  int status = 0;
  while (waitpid(process, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() >= deadline) return std::nullopt;
    std::this_thread::sleep_for(1ms);
  }
  return status;
}

}  // namespace

Workers::Workers(WorkerProgram program, std::vector<Socket> launched, std::function<void()> poll)
    : program_(std::move(program)), launched_(std::move(launched)), poll_(std::move(poll)) {}

Workers::~Workers() { end_all(answer_time); }

void Workers::require(int count) {
  if (ended_) throw CannotRun("the workers have been ended");
  const auto first = static_cast<int>(workers_.size());
  if (count <= first) return;
  if (first == 0) fork_worker(0);
  // A launcher's ranks have all begun to open the backend.
  for (Socket& socket : std::exchange(launched_, {})) workers_.push_back({std::move(socket)});
  while (std::ssize(workers_) < count) fork_worker(static_cast<int>(workers_.size()));
  for (const Worker& worker : workers_) worker.socket.set_timeout(program_.options.timeout);
  await_answers();
  for (size_t rank = first; rank < workers_.size(); ++rank) {
    infos_.push_back(workers_[rank].answer->read<BackendInfo>());
  }
}

void Workers::fork_worker(int rank) {
  auto [ours, theirs] = Socket::connected_pair();
  std::fflush(nullptr);
  const pid_t process = check_system_call(fork(), "start a worker");
  if (process == 0) {
    // A worker that has been stopped could not see the hang-up.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    ours = Socket();
    workers_.clear();
    launched_.clear();
    serve_as_worker(theirs, program_, rank, rank);
  }
  workers_.push_back({std::move(ours), process});
}

void Workers::connect(const Group& group) {
  if (!connected_.insert(group).second) return;
  const std::vector<int> ranks = group.ranks();
  require(*std::max_element(ranks.begin(), ranks.end()) + 1);
  for (const int rank : ranks) {
    ++workers_[rank].groups;
    assign(rank, make_message(MessageKind::connect, group));
  }
  await_answers();
}

void Workers::limit_groups() {
  const auto has_too_many = [](const Worker& worker) { return worker.groups > most_kept_groups; };
  if (std::ranges::none_of(workers_, has_too_many)) return;
  for (int rank = 0; rank < std::ssize(workers_); ++rank) {
    workers_[rank].groups = 0;
    assign(rank, make_message(MessageKind::disconnect));
  }
  await_answers();
  connected_.clear();
  std::erase_if(store_,
                [](const auto& entry) { return entry.first.starts_with(group_key_prefix); });
}

std::vector<RankLog> Workers::run(const Mesh& mesh, const std::string& job,
                                  const std::set<int>& throwing) {
  require(mesh.world_size());
  for (int rank = 0; rank < mesh.world_size(); ++rank) {
    assign(rank, make_message(MessageKind::run, mesh.sizes(), job, throwing.contains(rank)));
  }
  await_answers();
  std::vector<RankLog> logs;
  for (int rank = 0; rank < mesh.world_size(); ++rank) {
    std::optional<MessageReader> answer = std::exchange(workers_[rank].answer, {});
    logs.push_back(answer->read<RankLog>());
    kernel_launches_ += answer->read<int64_t>();
  }
  return logs;
}

Tensor Workers::reduce(const ReductionSite& site, Reduction reduction,
                       const std::vector<Tensor>& terms) {
  const Group& group = site.group;
  const bool scatters = site.collective == Collective::reduce_scatter;
  connect(group);
  for (int member = 0; member < group.size(); ++member) {
    const bool gets_none = site.collective == Collective::reduce && member != site.root;
    const int64_t count = gets_none ? 0 : site.count / (scatters ? group.size() : 1);
    assign(group[member], make_message(MessageKind::reduce, group, site.collective, reduction,
                                       site.root, terms[member], count));
  }
  await_answers();
  if (!scatters) return workers_[group[site.root]].answer->read<Tensor>();
  std::vector<Tensor> parts;
  for (const int rank : group.ranks()) parts.push_back(workers_[rank].answer->read<Tensor>());
  return concatenate(parts);
}

void Workers::assign(int rank, const std::string& task) {
  Worker& worker = workers_.at(rank);
  worker.busy = true;
  send(worker, task);
  if (worker.lost) give_up(/*late=*/false);
}

void Workers::send(Worker& worker, const std::string& message) {
  worker.lost = worker.lost || !worker.socket.send(message);
}

void Workers::await_answers() {
  // The backend's own deadline comes first, so that it can abort in good order.
  const Clock::time_point due = Clock::now() + program_.options.timeout;
  while (std::ranges::any_of(workers_, &Worker::busy)) {
    pump();
    try {
      if (poll_) poll_();
    } catch (...) {
      end_all(0ms);
      throw;
    }
    const bool broken = !failures_.empty() || std::ranges::any_of(workers_, &Worker::lost);
    if (broken || Clock::now() > due + 500ms) give_up(/*late=*/Clock::now() >= due);
  }
}

void Workers::pump() {
  std::vector<pollfd> watched;
  watched.reserve(workers_.size());
  for (const Worker& worker : workers_) {
    watched.push_back({worker.lost ? -1 : worker.socket.descriptor(), POLLIN, 0});
  }
  if (poll(watched.data(), watched.size(), /*milliseconds=*/50) <= 0) return;
  for (int rank = 0; rank < std::ssize(workers_); ++rank) {
    if (watched[rank].revents == 0) continue;
    if (std::optional<std::string> message = workers_[rank].socket.receive()) {
      handle(rank, MessageReader(std::move(*message)));
    } else {
      workers_[rank].lost = true;
    }
  }
  for (Worker& worker : workers_) {
    const auto entry = worker.awaited_key ? store_.find(*worker.awaited_key) : store_.end();
    if (entry == store_.end()) continue;
    worker.awaited_key.reset();
    send(worker, make_message(MessageKind::value, entry->second));
  }
}

void Workers::handle(int rank, MessageReader message) {
  Worker& worker = workers_[rank];
  const auto kind = message.read<MessageKind>();
  if (kind == MessageKind::done) {
    worker.busy = false;
    worker.answer = std::move(message);
    return;
  }
  auto text = message.read<std::string>();
  switch (kind) {
    case MessageKind::set: store_[text] = message.read<std::string>(); break;
    case MessageKind::get: worker.awaited_key = std::move(text); break;
    case MessageKind::activity: worker.waits_in = std::move(text); break;
    default: worker.busy = false; failures_.push_back({rank, std::move(text)});
  }
}

void Workers::give_up(bool late) {
  const std::string cause = diagnose(late);
  end_all(0ms);
  throw CannotRun("{}", cause);
}

/// When one rank goes wrong its peers fail or wait too, so the first to complain is seldom the
/// cause.
std::string Workers::diagnose(bool late) {
  const auto ranks_that = [this](const auto& holds) {
    std::vector<int> ranks;
    for (int rank = 0; rank < std::ssize(workers_); ++rank) {
      if (holds(workers_[rank])) ranks.push_back(rank);
    }
    return ranks;
  };
  const auto is_lost = [](const Worker& worker) { return worker.lost; };
  const auto is_silent = [](const Worker& worker) { return worker.busy && !worker.waits_in; };
  for (const int rank : ranks_that(is_silent))
    send(workers_[rank], make_message(MessageKind::ping));
  const Clock::time_point deadline = Clock::now() + answer_time;
  while (ranks_that(is_lost).empty() && !ranks_that(is_silent).empty() && Clock::now() < deadline) {
    pump();
  }
  if (const std::vector<int> lost = ranks_that(is_lost); !lost.empty()) {
    return fmt::format("rank {} {}", lost[0], describe_end(lost[0]));
  }
  const std::string limit = fmt::format("{} s (--timeout)", program_.options.timeout.count() / 1e3);
  if (const std::vector<int> silent = ranks_that(is_silent); late && !silent.empty()) {
    return fmt::format("{} stopped answering for {}", ranks_text(silent), limit);
  }
  const std::vector<int> computing =
      ranks_that([](const Worker& worker) { return worker.busy && worker.waits_in == ""; });
  if (late && !computing.empty()) {
    return fmt::format("{} had not finished computing after {}", ranks_text(computing), limit);
  }
  if (!failures_.empty()) {
    return fmt::format("rank {} failed: {}", failures_[0].rank, failures_[0].message);
  }
  const std::vector<int> waiting = ranks_that([](const Worker& worker) { return worker.busy; });
  if (waiting.empty()) return fmt::format("the ranks took longer than {}", limit);
  return fmt::format("{} still waited in {} after {}", ranks_text(waiting),
                     workers_[waiting[0]].waits_in.value_or("a call"), limit);
}

std::string Workers::describe_end(int rank) {
  Worker& worker = workers_[rank];
  if (!worker.socket.hung_up()) return "stopped answering";
  const std::optional<int> status =
      worker.process == 0 ? std::nullopt : reap_by(worker.process, Clock::now() + answer_time);
  if (!status) return "ended, or lost its connection";
  worker.process = 0;
  if (!WIFSIGNALED(*status)) return fmt::format("exited with status {}", WEXITSTATUS(*status));
  return fmt::format("was ended by signal {} ({})", WTERMSIG(*status),
                     strsignal(WTERMSIG(*status)));
}

void Workers::end_all(std::chrono::milliseconds grace) {
  ended_ = true;
  for (Worker& worker : workers_) worker.socket = Socket();
  const Clock::time_point deadline = Clock::now() + grace;
  std::erase_if(workers_, [&](const Worker& worker) {
    return worker.process == 0 || reap_by(worker.process, deadline).has_value();
  });
  for (const Worker& worker : workers_) kill(worker.process, SIGKILL);
  // Releasing a GPU can take a while, and a process stuck in its driver may never end.
  const Clock::time_point last_chance = Clock::now() + 20s;
  for (const Worker& worker : workers_) reap_by(worker.process, last_chance);
  workers_.clear();
}

}  // namespace rankcheck
