#pragma once

#include <sys/types.h>

#include <set>

#include "harness/replay/messages.h"
#include "harness/replay/worker.h"

namespace rankcheck {

/// The coordinator's hold on one process per rank. A world of W uses the first W, and they and
/// their communicators stay for the next job.
///
/// Where a worker ends, stops, fails or misses the deadline, a call ends all of them and throws
/// CannotRun, naming the rank. Workers are forked, so this process must have no other thread and
/// must not have used CUDA.
class Workers {
 public:
  /// `launched` are ranks 1, 2, ..., if a launcher started them. `poll` is called while waiting,
  /// and may throw to give up.
  explicit Workers(WorkerProgram program, std::vector<Socket> launched = {},
                   std::function<void()> poll = {});
  ~Workers();

  /// Starts workers until there are at least `count`.
  void require(int count);

  /// By rank, for those that have started.
  const std::vector<BackendInfo>& infos() const { return infos_; }
  int64_t kernel_launches() const { return kernel_launches_; }

  void connect(const Group& group);

  /// To be called between jobs. A communicator holds sockets and GPU memory, so all are released
  /// once some rank has more than `most_kept_groups`.
  void limit_groups();
  static constexpr int most_kept_groups = 32;

  /// Runs a job on every rank of `mesh`. A rank that throws has failed, unless it is in `throwing`.
  std::vector<RankLog> run(const Mesh& mesh, const std::string& job, const std::set<int>& throwing);

  /// A `LiveReduction`.
  Tensor reduce(const ReductionSite& site, Reduction reduction, const std::vector<Tensor>& terms);

 private:
  struct Worker {
    Socket socket;
    /// 0 for one that a launcher started.
    pid_t process = 0;
    int groups = 0;
    bool busy = true;
    /// Its socket has failed.
    bool lost = false;
    std::optional<MessageReader> answer;
    std::optional<std::string> awaited_key;
    /// Its answer to a ping.
    std::optional<std::string> waits_in;
  };

  struct Failure {
    int rank;
    std::string message;
  };

  using Clock = std::chrono::steady_clock;

  void fork_worker(int rank);
  void assign(int rank, const std::string& task);
  void send(Worker& worker, const std::string& message);
  void await_answers();
  /// Handles what has arrived, waiting a little for something to.
  void pump();
  void handle(int rank, MessageReader message);
  [[noreturn]] void give_up(bool late);
  std::string diagnose(bool late);
  std::string describe_end(int rank);
  void end_all(std::chrono::milliseconds grace);

  WorkerProgram program_;
  std::vector<Socket> launched_;
  std::function<void()> poll_;
  std::vector<Worker> workers_;
  std::vector<BackendInfo> infos_;
  std::map<std::string, std::string> store_;
  std::set<Group> connected_;
  std::vector<Failure> failures_;
  int64_t kernel_launches_ = 0;
  bool ended_ = false;
};

}  // namespace rankcheck
