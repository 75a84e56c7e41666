#pragma once

#include "properties/finding.h"
#include "reports/json.h"

namespace rankcheck {

Json finding_json(const Finding& finding);

/// Passes over keys that it does not know, such as those that a report adds.
Finding read_finding(const Field& field);

}  // namespace rankcheck
