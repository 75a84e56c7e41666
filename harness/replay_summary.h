#pragma once

// What a replay says of itself in reports and recordings.

#include "harness/replay_run.h"

namespace rankcheck {

/// Over the cases of a run, without those tried while shrinking.
struct ReplayTotals {
  int64_t compared = 0;
  /// Of those, the ones that stood in for a case whose calls do not match.
  int64_t twins = 0;
  int64_t mismatched = 0;
  int64_t recordings = 0;
  std::set<int> world_sizes;
  ReplayCounts counts;

  void add(const Mesh& mesh, const Replayed& replayed, bool is_twin);
};

/// The backend, its versions and settings, and how many physical GPUs these ranks had.
Json describe_backend(const ReplaySettings& settings, std::span<const BackendInfo> ranks);

/// That, the totals and the profile, with `remarks` that say the same in sentences.
Json replay_summary(const ReplaySettings& settings, std::span<const BackendInfo> ranks,
                    const ReplayTotals& totals, const Profile& profile);

}  // namespace rankcheck
