#pragma once

#include "harness/campaign.h"

namespace rankcheck {

inline constexpr int64_t max_sweep_cases = int64_t{1} << 20;

/// One case for every world size and size.
struct SweepPlan {
  /// A case as JSON, whose `mesh` and first input's `shape` are filled in for each combination.
  Json pattern;
  /// Fixed sizes, and `Grid::Sweep::world_dim` where the world size goes.
  Shape mesh;
  Shape shape;
  std::pair<int64_t, int64_t> worlds;
  std::pair<int64_t, int64_t> sizes;
};

/// Runs the combinations that the property takes, and says in `left_out` how many it does not.
/// Throws BadInput if it takes none, or if one is too large.
Report run_sweep(const Registry& registry, const SweepPlan& plan, const CampaignOptions& options);

}  // namespace rankcheck
