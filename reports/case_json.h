#pragma once

#include "properties/registry.h"
#include "reports/json.h"

namespace rankcheck {

inline constexpr int case_format = 1;

/// A valid case, or BadInput that names the key and the cause. It takes memory only for the values
/// that are written out.
Case read_case(const Field& field, const Registry& registry);

/// Reads back as the same case. Defaults are left out.
Json case_json(const Case& given);

}  // namespace rankcheck
