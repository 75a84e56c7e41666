#pragma once

// A user's subject may segfault, abort or never return. That becomes a finding, not the end of a
// run.

#include "harness/jobs.h"
#include "properties/search/shrink.h"

namespace rankcheck {

inline constexpr Seconds default_case_timeout(5);

/// What a subject's further cases get once it has outlasted `timeout`, so that a search still ends.
Seconds hurried_timeout(Seconds timeout);

/// While it exists, this process ends by a signal if the case outlasts `timeout` in processor time,
/// or six times that on the clock. Large cases get proportionally longer.
class CaseTimer {
 public:
  CaseTimer(const Property& property, const Case& given, Seconds timeout);
  CaseTimer(const CaseTimer&) = delete;
  CaseTimer& operator=(const CaseTimer&) = delete;
  ~CaseTimer();
};

/// The finding for a process that ended with this wait status in the middle of a case. Throws
/// CannotRun if it was killed from outside.
Finding death_finding(const Case& given, int wait_status);

/// For a case that outlasted only a hurried timeout, and may merely be slow.
Finding hurried_note(const Case& given, Seconds timeout);

bool is_death(const Finding& finding);
bool is_endless_loop(const Finding& finding);

/// Runs `evaluator` in a process of its own, under a CaseTimer.
Verdict evaluate_contained(const Evaluator& evaluator, const Property& property, const Case& given,
                           Seconds timeout);

}  // namespace rankcheck
