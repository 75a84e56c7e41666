#pragma once

#include "reports/report.h"

namespace rankcheck {

/// The report as one HTML file that loads nothing and runs no script.
std::string html_text(const Report& report);

}  // namespace rankcheck
