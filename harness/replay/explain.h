#pragma once

#include "harness/replay/rank_log.h"
#include "local_tensor/profile.h"

namespace rankcheck {

/// A sentence on whether another reduction order gives `real`, for one element of the result of a
/// reducing step of `rank`.
std::string explain_reduced_element(const Profile& profile, const std::vector<RankLog>& simulated,
                                    int rank, size_t step, int64_t element, Bits real);

}  // namespace rankcheck
