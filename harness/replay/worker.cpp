#include "harness/replay/worker.h"

#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <thread>

#include "harness/replay/messages.h"
#include "local_tensor/simulator.h"

namespace rankcheck {
namespace {

/// One thread works. The other reads the socket, so that a worker that is stuck still answers a
/// ping, and still ends with its coordinator.
class WorkerLoop final : public Store, public Transport {
 public:
  WorkerLoop(const Socket& coordinator, const WorkerProgram& program, int rank)
      : coordinator_(coordinator), program_(program), rank_(rank) {}

  [[noreturn]] void serve(int local_rank) {
    std::thread([this] { listen(); }).detach();
    try {
      backend_ = program_.open_backend({program_.options, rank_, local_rank, this});
      send(make_message(MessageKind::done, backend_->info()));
      while (true) {
        set_idle(true);
        std::optional<MessageReader> task = next_message();
        if (!task) break;
        set_idle(false);
        send(perform(*task));
      }
    } catch (...) {
      fail();
    }
    backend_.reset();
    _exit(0);
  }

  void set(const std::string& key, const std::string& value) override {
    send(make_message(MessageKind::set, key, value));
  }

  std::string get(const std::string& key) override {
    const Waiting waiting(*this, "a meeting with its peers");
    send(make_message(MessageKind::get, key));
    std::optional<MessageReader> answer = next_message();
    if (!answer) _exit(0);
    answer->read<MessageKind>();
    return answer->read<std::string>();
  }

  /// A backend's failure goes straight to the coordinator, where no subject can catch it.
  Results execute(const Group& group, int index, Call call) override {
    const Waiting waiting(*this, name(call.collective));
    try {
      return backend_->execute(group, index, std::move(call));
    } catch (const CannotRun&) {
      fail();
    }
  }

 private:
  /// While one lives, a ping is answered with `what`.
  class Waiting {
   public:
    Waiting(WorkerLoop& loop, std::string_view what) : loop_(loop), other_(what) { exchange(); }
    ~Waiting() { exchange(); }

   private:
    void exchange() {
      const std::scoped_lock lock(loop_.state_mutex_);
      loop_.waits_in_.swap(other_);
    }

    WorkerLoop& loop_;
    std::string other_;
  };

  std::string perform(MessageReader& task) {
    const auto kind = task.read<MessageKind>();
    if (kind == MessageKind::run) return run_job(task);
    if (kind == MessageKind::disconnect) {
      backend_->disconnect();
      return make_message(MessageKind::done);
    }
    Group group;
    task(group);
    const int index = group.index_of(rank_);
    if (kind == MessageKind::connect) {
      const Waiting waiting(*this, "a meeting with its peers");
      backend_->connect(group, index);
      return make_message(MessageKind::done);
    }
    Call call;
    task(call.collective, call.reduction, call.root, call.input, call.receive_count);
    return make_message(MessageKind::done, execute(group, index, std::move(call))[0]);
  }

  std::string run_job(MessageReader& task) {
    const Mesh mesh(task.read<Shape>());
    const RankBody body = program_.load(task.read<std::string>());
    const bool may_throw = task.read<bool>();
    const int64_t launches_before = backend_->kernel_launches();
    RankLog log;
    int64_t clock = 0;
    try {
      run_logged(Rank(mesh, rank_, *this, backend_->kernels()), body, log, clock);
    } catch (...) {
      // Its peers would otherwise wait for it until the deadline.
      if (!may_throw) throw;
    }
    return make_message(MessageKind::done, log, backend_->kernel_launches() - launches_before);
  }

  /// Reports the exception in hand. The worker stays, so that its peers raise no echo of it.
  [[noreturn]] void fail() {
    send(make_message(MessageKind::failed, describe_current_exception(rank_).message));
    while (next_message()) {
    }
    _exit(0);
  }

  void listen() {
    while (std::optional<std::string> message = coordinator_.receive()) {
      std::unique_lock lock(state_mutex_);
      if (*message == make_message(MessageKind::ping)) {
        const std::string answer = make_message(MessageKind::activity, waits_in_);
        lock.unlock();
        send(answer);
      } else {
        inbox_.push_back(std::move(*message));
        changed_.notify_all();
      }
    }
    std::unique_lock lock(state_mutex_);
    hung_up_ = true;
    const bool idle = idle_;
    lock.unlock();
    changed_.notify_all();
    // An idle worker gets a moment to close its backend.
    if (idle) std::this_thread::sleep_for(std::chrono::seconds(2));
    _exit(0);
  }

  std::optional<MessageReader> next_message() {
    std::unique_lock lock(state_mutex_);
    changed_.wait(lock, [this] { return hung_up_ || !inbox_.empty(); });
    if (hung_up_) return std::nullopt;
    MessageReader message(std::move(inbox_.front()));
    inbox_.pop_front();
    return message;
  }

  void set_idle(bool idle) {
    const std::scoped_lock lock(state_mutex_);
    idle_ = idle;
  }

  void send(const std::string& message) {
    const std::scoped_lock lock(send_mutex_);
    if (!coordinator_.send(message)) _exit(0);
  }

  const Socket& coordinator_;
  const WorkerProgram& program_;
  int rank_;
  std::unique_ptr<Backend> backend_;

  std::mutex send_mutex_;
  std::mutex state_mutex_;
  std::condition_variable changed_;
  std::deque<std::string> inbox_;
  std::string waits_in_;
  bool idle_ = false;
  bool hung_up_ = false;
};

}  // namespace

void serve_as_worker(const Socket& coordinator, const WorkerProgram& program, int rank,
                     int local_rank) {
  // Ctrl-C reaches every process of a terminal, and is the coordinator's to handle.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGTERM, SIG_DFL);
  std::signal(SIGPIPE, SIG_IGN);
  // Standard output is the report's; NCCL logs there.
  dup2(STDERR_FILENO, STDOUT_FILENO);
  WorkerLoop(coordinator, program, rank).serve(local_rank);
}

}  // namespace rankcheck
