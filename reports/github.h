#pragma once

#include "reports/report.h"

namespace rankcheck {

/// Workflow commands that make GitHub Actions mark each failure, at its case file if it has one.
std::string github_annotations(const Report& report);

/// A summary in GitHub's Markdown, short enough for a step's.
std::string markdown_text(const Report& report);

}  // namespace rankcheck
