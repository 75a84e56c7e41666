#pragma once

#include "reports/report.h"

namespace rankcheck {

/// JUnit XML with a test for each finding, and one for each subject that has no failing case.
/// A known finding is a skipped test.
std::string junit_text(const Report& report);

}  // namespace rankcheck
