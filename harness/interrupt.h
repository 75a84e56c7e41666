#pragma once

#include <csignal>

namespace rankcheck {

/// While one exists, SIGINT and SIGTERM are counted instead of ending the process, so that a run
/// can stop in good order and still write its report.
class InterruptScope {
 public:
  InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  struct sigaction old_interrupt_ {};
  struct sigaction old_terminate_ {};
};

/// The signals counted since the scope began.
int interrupt_count();

}  // namespace rankcheck
