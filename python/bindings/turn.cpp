#include <pthread.h>
#include <sched.h>

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "python/bindings/module.h"

namespace rankcheck::python {
namespace {

/// Linux would wake the thread on another core, since this one is busy for a moment longer. There
/// it finds cold caches, or a queue. This is only a hint, so it may fail.
void wake_on_this_core(pthread_t thread) {
  cpu_set_t here;
  CPU_ZERO(&here);
  CPU_SET(sched_getcpu(), &here);
  pthread_setaffinity_np(thread, sizeof here, &here);
}

/// A thread's permission to run. With Python's locks, the thread that is woken finds the GIL still
/// held and must be woken a second time.
class Turn {
 public:
  void give() {
    {
      const std::lock_guard lock(mutex_);
      given_ = true;
      if (waiter_) wake_on_this_core(*waiter_);
    }
    changed_.notify_one();
  }

  void take() {
    cpu_set_t cores;
    const bool known = sched_getaffinity(0, sizeof cores, &cores) == 0;
    std::unique_lock lock(mutex_);
    if (known) waiter_ = pthread_self();
    changed_.wait(lock, [this] { return std::exchange(given_, false); });
    waiter_.reset();
    if (known) sched_setaffinity(0, sizeof cores, &cores);
  }

  bool take_within(double seconds) {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, std::chrono::duration<double>(seconds),
                             [this] { return std::exchange(given_, false); });
  }

  void pass_to(Turn& next) {
    next.give();
    take();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool given_ = false;
  std::optional<pthread_t> waiter_;
};

}  // namespace

void bind_turn(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> without_gil;
  nb::class_<Turn>(module, "Turn")
      .def(nb::init<>())
      .def("give", &Turn::give)
      .def("take", &Turn::take, without_gil)
      .def("take_within", &Turn::take_within, "seconds"_a, without_gil)
      .def("pass_to", &Turn::pass_to, "next"_a, without_gil);
}

}  // namespace rankcheck::python
