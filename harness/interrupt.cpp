#include "harness/interrupt.h"

#include <atomic>

namespace rankcheck {
namespace {

std::atomic<int> interrupts = 0;

}  // namespace

InterruptScope::InterruptScope() {
  interrupts = 0;
  struct sigaction action {};
  action.sa_handler = [](int /*signal*/) { ++interrupts; };
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, &old_interrupt_);
  sigaction(SIGTERM, &action, &old_terminate_);
}

InterruptScope::~InterruptScope() {
  sigaction(SIGINT, &old_interrupt_, nullptr);
  sigaction(SIGTERM, &old_terminate_, nullptr);
  interrupts = 0;
}

int interrupt_count() { return interrupts; }

}  // namespace rankcheck
