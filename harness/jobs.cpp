#include "harness/jobs.h"

#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <memory>
#include <vector>

#include "local_tensor/errors.h"

namespace rankcheck {
namespace {

constexpr std::chrono::milliseconds news_interval(100);
constexpr std::chrono::milliseconds stop_grace(1000);
/// The tasks that a job has begun since it last sent news, in memory that its parent shares.
struct Journal {
  static constexpr size_t capacity = 16384;

  /// Whether the last of them is still running.
  bool in_task;
  bool finished;
  size_t size;
  std::array<int64_t, capacity> tasks;
};

void work_through(const JobPlan& plan, Journal& journal,
                  const std::function<int64_t(bool late)>& claim,
                  const std::function<void(std::string)>& send) {
  Clock::time_point now = Clock::now();
  Clock::time_point sent = now;
  journal.size = 0;
  for (int64_t task = 0;
       (task = claim(plan.deadline && now >= *plan.deadline)) < plan.task_count;) {
    journal.tasks[journal.size++] = task;
    journal.in_task = true;
    const bool urgent = plan.work(task);
    journal.in_task = false;
    now = Clock::now();
    if (!urgent && now - sent < news_interval && journal.size < Journal::capacity) continue;
    send(plan.take_news());
    journal.size = 0;
    sent = now;
  }
  send(plan.take_news());
  journal.finished = true;
}

class JobPool {
 public:
  explicit JobPool(const JobPlan& plan)
      : plan_(plan),
        jobs_(std::min<int64_t>(plan.jobs, plan.task_count)),
        pipes_(jobs_.size(), {-1, POLLIN, 0}) {
    void* memory =
        mmap(nullptr, shared_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw CannotRun("cannot start jobs: {}", std::strerror(errno));
    next_task_ = new (memory) Counter;
  }
  JobPool(const JobPool&) = delete;
  JobPool& operator=(const JobPool&) = delete;

  ~JobPool() {
    for (size_t job = 0; job < jobs_.size(); ++job) {
      if (pipes_[job].fd < 0) continue;
      kill(jobs_[job].process, SIGKILL);
      reap(job);
    }
    munmap(next_task_, shared_bytes());
  }

  void run() {
    for (size_t job = 0; job < jobs_.size(); ++job) start(job, {});
    while (running_ > 0 && !(give_up_ && Clock::now() > *give_up_)) {
      const int ready = poll(pipes_.data(), pipes_.size(), news_interval.count());
      for (size_t job = 0; job < pipes_.size() && ready > 0; ++job) {
        if (pipes_[job].revents != 0) read_from(job);
      }
      check_whether_to_stop();
    }
  }

 private:
  struct alignas(64) Counter {
    std::atomic<int64_t> value = 0;
  };

  struct Job {
    pid_t process;
    std::string unread;
    /// What it is to repeat for the job before it.
    std::vector<int64_t> repeats;
  };

  /// A journal, and how many of its repeats the job has begun.
  struct alignas(64) Shared {
    size_t repeats_begun;
    Journal journal;
  };

  size_t shared_bytes() const { return sizeof(Counter) + jobs_.size() * sizeof(Shared); }
  Shared& shared(size_t job) { return reinterpret_cast<Shared*>(next_task_ + 1)[job]; }

  void check_whether_to_stop() {
    if (give_up_ || plan_.keep_going()) return;
    next_task_->value = plan_.task_count;
    give_up_ = Clock::now() + stop_grace;
  }

  void start(size_t job, std::vector<int64_t> repeats) {
    std::fflush(nullptr);
    jobs_[job] = {0, {}, std::move(repeats)};
    shared(job).repeats_begun = 0;
    shared(job).journal.in_task = false;
    const pid_t parent = getpid();
    std::array<int, 2> ends{};
    jobs_[job].process = pipe(ends.data()) == 0 ? fork() : -1;
    if (jobs_[job].process < 0)
      throw CannotRun("cannot start job {}: {}", job, std::strerror(errno));
    if (jobs_[job].process == 0) serve(job, ends[1], parent);
    close(ends[1]);
    pipes_[job] = {ends[0], POLLIN, 0};
    ++running_;
  }

  /// Nothing may unwind out of here into the parent's code.
  [[noreturn]] void serve(size_t job, int pipe, pid_t parent) noexcept {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
    // A search may crash a subject thousands of times.
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    // A CaseTimer ends the job by these, whatever the program inherited or a profiler has set.
    sigset_t timers;
    sigemptyset(&timers);
    for (const int timer : {SIGPROF, SIGALRM}) {
      std::signal(timer, SIG_DFL);
      sigaddset(&timers, timer);
    }
    sigprocmask(SIG_UNBLOCK, &timers, nullptr);
    std::FILE* out = fdopen(pipe, "w");
    const std::vector<int64_t>& repeats = jobs_[job].repeats;
    size_t& begun = shared(job).repeats_begun;
    work_through(
        plan_, shared(job).journal,
        [&](bool late) {
          return begun < repeats.size() ? repeats[begun++]
                 : late                 ? plan_.task_count
                                        : next_task_->value++;
        },
        [&](const std::string& news) {
          fmt::print(out, "{}\n", news);
          std::fflush(nullptr);
        });
    _exit(0);
  }

  void read_from(size_t job) {
    std::array<char, 65536> block;
    const ssize_t size = read(pipes_[job].fd, block.data(), block.size());
    if (size <= 0) return replace_if_lost(job, reap(job));
    std::string_view rest(block.data(), size);
    for (size_t end = 0; (end = rest.find('\n')) != std::string_view::npos;
         rest.remove_prefix(end + 1)) {
      plan_.receive(std::exchange(jobs_[job].unread, {}).append(rest.substr(0, end)));
    }
    jobs_[job].unread += rest;
  }

  /// The exit status does not tell, since a subject may call exit(0).
  void replace_if_lost(size_t job, int wait_status) {
    const auto& [begun, journal] = shared(job);
    if (journal.finished) return;
    if (!journal.in_task)
      throw CannotRun("a job ended between cases with {}", wait_status_text(wait_status));
    plan_.lose(journal.tasks[journal.size - 1], wait_status);
    check_whether_to_stop();
    if (give_up_) return;
    std::vector<int64_t> repeats(journal.tasks.data(), &journal.tasks[journal.size - 1]);
    repeats.insert(repeats.end(), jobs_[job].repeats.begin() + static_cast<ptrdiff_t>(begun),
                   jobs_[job].repeats.end());
    if (!repeats.empty() || next_task_->value < plan_.task_count) start(job, std::move(repeats));
  }

  int reap(size_t job) {
    close(std::exchange(pipes_[job].fd, -1));
    int status = 0;
    waitpid(jobs_[job].process, &status, 0);
    --running_;
    return status;
  }

  const JobPlan& plan_;
  std::vector<Job> jobs_;
  std::vector<pollfd> pipes_;
  /// The start of the shared memory.
  Counter* next_task_;
  int running_ = 0;
  std::optional<Clock::time_point> give_up_;
};

}  // namespace

void run_jobs(const JobPlan& plan) {
  if (plan.jobs > 0) return JobPool(plan).run();
  int64_t next = 0;
  work_through(
      plan, *std::make_unique<Journal>(),
      [&](bool late) { return !late && plan.keep_going() ? next++ : plan.task_count; },
      [&](const std::string& news) { plan.receive(news); });
}

std::string wait_status_text(int wait_status) {
  if (!WIFSIGNALED(wait_status)) return fmt::format("exit status {}", WEXITSTATUS(wait_status));
  return fmt::format("signal {} ({})", WTERMSIG(wait_status), strsignal(WTERMSIG(wait_status)));
}

int available_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

}  // namespace rankcheck
