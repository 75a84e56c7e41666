#pragma once

#include "reports/report.h"

namespace rankcheck {

/// Reads report files and makes one of them. The parts of a split campaign give what one machine
/// would have; if one is missing, the result says that it could not run. Throws BadInput for a file
/// that is no report, for a part given twice, and for parts of different campaigns.
Report merge_report_files(const std::vector<std::string>& files);

}  // namespace rankcheck
