#pragma once

// A plan at every world size of a range, and the ways out where it breaks.

#include "harness/preflight/plan.h"

namespace rankcheck::preflight {

struct World {
  int64_t size = 0;
  /// The parameters that break, in all and by hazard.
  int64_t broken = 0;
  std::array<int64_t, hazard_names.size()> broken_by{};
  /// The elements that FSDP adds to one copy of the model.
  double padding = 0;
  /// Whether it is not safe, but would be with other placements.
  bool repairable = false;
};

struct Survey {
  /// The sizes in the range that the job's degrees divide.
  std::vector<World> worlds;
  /// For each group of the plan, what it meets at any of them.
  std::vector<Hazards> met;
  /// The nearest safe sizes outside the range, where the range does not end in a safe one.
  std::optional<int64_t> safe_below;
  std::optional<int64_t> safe_above;
};

/// Throws BadInput if the job's degrees divide no size in the range.
Survey survey_worlds(const Plan& plan, int64_t low, int64_t high);

/// An FSDP placement under which the parameter meets no hazard: a shard of another dim, or for a
/// small one Replicate.
std::optional<Placement> safe_placement(Parameter parameter, const Job& job, int64_t world);

/// The tensor-parallel degrees up to 64 that cause no hazard by themselves.
std::vector<int64_t> safe_tp_degrees(const Plan& plan);

}  // namespace rankcheck::preflight
