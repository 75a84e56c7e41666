#pragma once

#include <filesystem>

#include "harness/campaign.h"
#include "harness/replay/launch.h"
#include "harness/replay/replayer.h"

namespace rankcheck {

struct ReplaySettings {
  /// `nccl` or `gloo`.
  Profile::Base backend;
  decltype(WorkerProgram::open_backend) open_backend;
  BackendOptions options;
  Prediction prediction;
  /// Larger worlds are skipped. Under a launcher, the ranks that it started.
  int max_ranks;
  /// Set under a launcher.
  std::optional<Launch> launch;
  std::filesystem::path rendezvous;
  /// Where recordings, and the profile with all that was probed, go if not empty.
  std::filesystem::path record;
  std::filesystem::path saved_profile;
};

/// Makes this process, which a launcher started as a rank other than 0, a worker until rank 0 ends.
[[noreturn]] void serve_replay(const Registry& registry, const ReplaySettings& settings);

/// A campaign in which each case is judged as ever, and then also run on the backend and compared
/// with the simulator. The judge uses the case's profile, and the comparison the backend's.
Report run_replay(const Registry& registry, const CaseSource& source, CampaignOptions options,
                  const ReplaySettings& settings);

}  // namespace rankcheck
