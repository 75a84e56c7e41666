#pragma once

// What a collective gives, once every member has called it.

#include <optional>

#include "local_tensor/call.h"
#include "local_tensor/group.h"
#include "local_tensor/profile.h"

namespace rankcheck {

/// The calls of a group's members, by position; null for one that has not come.
using Calls = std::span<const Call* const>;

/// What the calls disagree on, in a sentence that names world ranks; nothing if they agree.
/// `odd_rank`, if given, receives the world rank whose call does not fit.
std::optional<std::string> find_disagreement(const Group& group, Calls calls,
                                             int* odd_rank = nullptr);

/// The flat result of each member. The calls must all be there, and agree.
std::vector<Tensor> perform_collective(const Profile& profile, const Group& group, Calls calls);

}  // namespace rankcheck
