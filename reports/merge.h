#pragma once

#include "reports/report.h"

namespace rankcheck {

/// Reads report files and makes one of them. The parts of a split campaign give what one machine
/// would have; if one is missing, the result says that it could not run. Notes of the kinds in
/// `fail_on` then fail too. Throws BadInput for a file that is no report, for a part given twice,
/// for parts of different campaigns, and for a note that passed in one run and would fail in
/// another.
Report merge_report_files(const std::vector<std::string>& files, const std::set<Kind>& fail_on);

}  // namespace rankcheck
