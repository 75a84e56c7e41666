#pragma once

#include <memory>

#include "properties/property.h"

namespace rankcheck {

/// `equal-shards`. A subject is given each matrix whole, and shards it over the mesh dims whose
/// placement is a shard; matrix i belongs to member i modulo the size of that group. For each
/// matrix in turn it returns the shard that came back, with its placements, then the matrix as its
/// owner rebuilt it. Off the owner, that second tensor is not looked at.
std::unique_ptr<Property> make_equal_shards_property();

}  // namespace rankcheck
