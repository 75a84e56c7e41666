#pragma once

#include "properties/property.h"

namespace rankcheck {

/// The mesh dims over which an `equal-shards` case shards its matrices.
MeshDims sharding_dims(const Case& given);

/// `Shard(dim)` on those mesh dims, and Replicate on the others.
Placements sharded_on(const Case& given, int dim);

std::vector<Subject> equal_shards_subjects();

}  // namespace rankcheck
