#pragma once

#include "local_tensor/simulator.h"
#include "properties/property.h"

namespace rankcheck {

/// Adds a `backend-mismatch` for the first element that differs from the case's `outputs`. After a
/// float64 sum or product any NaN stands for any other, since a backend's compiler decides which it
/// keeps.
void compare_recording(const Property& property, const Case& given,
                       const std::vector<Output>& outputs, const Outcome& outcome,
                       Verdict& verdict);

}  // namespace rankcheck
