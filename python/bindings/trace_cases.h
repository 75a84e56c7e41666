#pragma once

#include "local_tensor/matcher.h"
#include "properties/case.h"

namespace rankcheck::python {

/// Beyond this many elements, a case keeps the sizes of a call and takes its values from a seed.
inline constexpr int64_t max_traced_elements = 1 << 16;

/// The `collective` case that repeats an entry of a trace taken under `TraceDetail::data`.
Case case_of(const TraceEntry& entry, const Profile& profile);

}  // namespace rankcheck::python
