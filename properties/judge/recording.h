#pragma once

#include "properties/property.h"

namespace rankcheck {

/// Adds a `backend-mismatch` for the first element that differs from the case's `outputs`.
void compare_recording(const Property& property, const Case& given,
                       const std::vector<Output>& outputs, Verdict& verdict);

}  // namespace rankcheck
