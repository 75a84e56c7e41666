#pragma once

#include <memory>

#include "properties/property.h"

namespace rankcheck {

/// `float8-gather`. A subject is given its shard of each weight. For each in turn it returns the
/// float8 data of the whole weight, then the scales in the shape of their grid.
std::unique_ptr<Property> make_float8_gather_property();

}  // namespace rankcheck
