#pragma once

#include "reports/report.h"

namespace rankcheck {

struct TerminalStyle {
  bool colour = false;
  /// Shows every entry in full. Otherwise only what fails is, and notes are cut to the first few.
  bool verbose = false;
};

/// The report for a person: notes first, then findings, then the totals.
std::string terminal_text(const Report& report, const TerminalStyle& style);

}  // namespace rankcheck
