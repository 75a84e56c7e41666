#pragma once

#include <memory>

#include "properties/property.h"

namespace rankcheck {

/// `op-order`. A subject is given its part of the input, and returns its part of the result with
/// the placements that the result has.
std::unique_ptr<Property> make_op_order_property();

}  // namespace rankcheck
