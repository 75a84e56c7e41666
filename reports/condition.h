#pragma once

#include "reports/grid.h"

namespace rankcheck {

/// The shortest C expressions, of up to four terms from a small vocabulary, that are true in
/// exactly the cells of a sweep that failed: all of them, and those of each finding.
Grid::Conditions fit_conditions(const Grid& grid);

}  // namespace rankcheck
