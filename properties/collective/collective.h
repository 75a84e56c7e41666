#pragma once

#include <memory>

#include "properties/property.h"

namespace rankcheck {

/// `collective`. A subject is given its own input, makes the call and returns what it received: in
/// the shape of the input for all_reduce, reduce, broadcast and send_receive, otherwise flat.
std::unique_ptr<Property> make_collective_property();

}  // namespace rankcheck
