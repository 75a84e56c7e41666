#pragma once

#include "local_tensor/quantize.h"
#include "properties/property.h"

namespace rankcheck {

/// The quantisation that a `float8-gather` case asks for. Throws BadInput for settings that do not
/// fit.
Recipe recipe_of(const Args& args);

std::vector<Subject> float8_gather_subjects();

}  // namespace rankcheck
