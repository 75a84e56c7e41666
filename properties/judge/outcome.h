#pragma once

#include "local_tensor/simulator.h"
#include "properties/finding.h"

namespace rankcheck {

/// What each rank was doing when the run ended.
std::vector<std::string> rank_states(const Outcome& outcome, int world_size);

/// Why a run did not finish: a crash, a mismatch, a deadlock or the note `refused`. Of an exception
/// and the ranks that it strands, it reports the exception.
std::optional<Finding> judge_outcome(const Outcome& outcome, int world_size);

}  // namespace rankcheck
