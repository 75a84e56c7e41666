#pragma once

// What a report draws of a failing case.

#include "properties/evaluate.h"

namespace rankcheck {

/// For each dim that the case's first few inputs, or its settings, shard: who holds which indices.
std::vector<Picture> placement_pictures(const Case& given);

/// The last collectives that each rank completed, then what it was doing if the run stopped.
Table timeline(const Outcome& outcome, int world_size);

}  // namespace rankcheck
