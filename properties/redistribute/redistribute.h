#pragma once

#include <memory>

#include "properties/property.h"

namespace rankcheck {

/// `redistribute`. A subject is given its part of the input, and returns its part under `args.to`.
std::unique_ptr<Property> make_redistribute_property();

}  // namespace rankcheck
