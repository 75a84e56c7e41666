#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>

namespace rankcheck {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// Numbered tasks, shared out among forked processes. Processes, not threads, because each has its
/// own allowance of memory mappings, and because a subject's segfault then ends only one.
struct JobPlan {
  int64_t task_count = 0;
  /// With 0, the tasks run in this process.
  int jobs = 1;
  /// No task starts after this.
  std::optional<Clock::time_point> deadline;

  /// In a job: does a task, and returns whether there is news that should not wait.
  std::function<bool(int64_t task)> work;
  /// In a job: what it has done since it was last asked, as one line.
  std::function<std::string()> take_news;

  /// Here: takes in such a line.
  std::function<void(std::string_view news)> receive;
  /// Here, about ten times a second: false stops the run, and gives running tasks a moment to end.
  std::function<bool()> keep_going;
  /// Here: a job ended in the middle of this task. If the run goes on, a new job takes its place
  /// and repeats the tasks that it had done and not yet told of.
  std::function<void(int64_t task, int wait_status)> lose;
};

/// Returns once no job is left. Throws CannotRun if processes cannot be started.
void run_jobs(const JobPlan& plan);

/// `signal 11 (Segmentation fault)` or `exit status 1`
std::string wait_status_text(int wait_status);

/// The cores that this process may use.
int available_cores();

}  // namespace rankcheck
