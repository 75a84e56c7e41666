#pragma once

#include "reports/report.h"

namespace rankcheck {

/// Adds to the report of a sweep the shortest C expressions, of up to four terms from a small
/// vocabulary, that are true in exactly the cells of a sweep that failed: all of them, and those of
/// each finding.
void fit_conditions(Report& report);

}  // namespace rankcheck
