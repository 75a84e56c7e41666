#include "harness/jobs.h"

#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <vector>

#include "local_tensor/errors.h"

namespace rankcheck {
namespace {

constexpr std::chrono::milliseconds news_interval(100);
constexpr std::chrono::milliseconds stop_grace(1000);
constexpr int64_t no_task = -1;

/// A counter on a cache line of its own, in memory that the jobs share.
struct alignas(64) SharedCounter {
  std::atomic<int64_t> value = 0;
};

void work_through(const JobPlan& plan, const std::function<int64_t()>& claim,
                  const std::function<void(std::string)>& send) {
  Clock::time_point now = Clock::now();
  Clock::time_point sent = now;
  for (int64_t task = 0; now < plan.deadline.value_or(Clock::time_point::max()) &&
                         (task = claim()) < plan.task_count;) {
    const bool urgent = plan.work(task);
    now = Clock::now();
    if (!urgent && now - sent < news_interval) continue;
    send(plan.take_news());
    sent = now;
  }
  send(plan.take_news());
}

class JobPool {
 public:
  explicit JobPool(const JobPlan& plan)
      : plan_(plan), count_(static_cast<int>(std::min<int64_t>(plan.jobs, plan.task_count))) {
    void* memory =
        mmap(nullptr, shared_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw CannotRun("cannot start jobs: {}", std::strerror(errno));
    shared_ = new (memory) SharedCounter[count_ + 1];
  }
  JobPool(const JobPool&) = delete;
  JobPool& operator=(const JobPool&) = delete;

  ~JobPool() {
    for (size_t job = 0; job < pipes_.size(); ++job) {
      if (pipes_[job].fd < 0) continue;
      kill(processes_[job], SIGKILL);
      reap(job);
    }
    munmap(shared_, shared_bytes());
  }

  std::optional<LostTask> run() {
    for (int job = 0; job < count_; ++job) start(job);
    std::optional<Clock::time_point> give_up;
    while (running_ > 0 && !(give_up && Clock::now() > *give_up)) {
      const int ready = poll(pipes_.data(), pipes_.size(), news_interval.count());
      for (size_t job = 0; job < pipes_.size() && ready > 0; ++job) {
        if (pipes_[job].revents != 0) read_from(job);
      }
      if (give_up || (!lost_ && plan_.keep_going())) continue;
      next_task() = plan_.task_count;
      give_up = Clock::now() + stop_grace;
    }
    return lost_;
  }

 private:
  size_t shared_bytes() const { return (count_ + 1) * sizeof(SharedCounter); }
  std::atomic<int64_t>& next_task() { return shared_[count_].value; }
  std::atomic<int64_t>& task_of(size_t job) { return shared_[job].value; }

  void start(int job) {
    std::fflush(nullptr);
    const pid_t parent = getpid();
    std::array<int, 2> ends{};
    const pid_t process = pipe(ends.data()) == 0 ? fork() : -1;
    if (process < 0) throw CannotRun("cannot start job {}: {}", job, std::strerror(errno));
    if (process == 0) serve(job, ends[1], parent);
    close(ends[1]);
    processes_.push_back(process);
    pipes_.push_back({ends[0], POLLIN, 0});
    unread_.emplace_back();
    ++running_;
  }

  /// Nothing may unwind out of here into the parent's code.
  [[noreturn]] void serve(int job, int pipe, pid_t parent) noexcept {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
    std::FILE* out = fdopen(pipe, "w");
    work_through(
        plan_, [&] { return task_of(job) = next_task()++; },
        [&](const std::string& news) {
          fmt::print(out, "{}\n", news);
          std::fflush(nullptr);
        });
    task_of(job) = no_task;
    _exit(0);
  }

  void read_from(size_t job) {
    std::array<char, 65536> block;
    const ssize_t size = read(pipes_[job].fd, block.data(), block.size());
    if (size <= 0) {
      const int status = reap(job);
      // A subject that calls exit(0) has not finished either.
      if (task_of(job) == no_task || lost_) return;
      lost_ = {std::min(task_of(job).load(), plan_.task_count - 1),
               WIFSIGNALED(status)
                   ? fmt::format("signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)))
                   : fmt::format("exit status {}", WEXITSTATUS(status))};
      return;
    }
    std::string_view rest(block.data(), size);
    for (size_t end = 0; (end = rest.find('\n')) != std::string_view::npos;
         rest.remove_prefix(end + 1)) {
      plan_.receive(std::exchange(unread_[job], {}).append(rest.substr(0, end)));
    }
    unread_[job] += rest;
  }

  int reap(size_t job) {
    close(std::exchange(pipes_[job].fd, -1));
    int status = 0;
    waitpid(processes_[job], &status, 0);
    --running_;
    return status;
  }

  const JobPlan& plan_;
  int count_;
  /// The task that each job is on, then the next one to be claimed.
  SharedCounter* shared_;
  std::vector<pid_t> processes_;
  std::vector<pollfd> pipes_;
  std::vector<std::string> unread_;
  int running_ = 0;
  std::optional<LostTask> lost_;
};

}  // namespace

std::optional<LostTask> run_jobs(const JobPlan& plan) {
  if (plan.jobs > 0) return JobPool(plan).run();
  int64_t next = 0;
  work_through(
      plan, [&] { return plan.keep_going() ? next++ : plan.task_count; },
      [&](const std::string& news) { plan.receive(news); });
  return std::nullopt;
}

int available_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

}  // namespace rankcheck
