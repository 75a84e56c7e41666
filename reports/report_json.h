#pragma once

#include "reports/report.h"

namespace rankcheck {

inline constexpr int report_format = 1;

/// rankcheck's own version.
std::string_view version();

Json entry_json(const Entry& entry);
Entry read_entry(const Field& field);

Json report_json(const Report& report);
Report read_report(const Field& field);

}  // namespace rankcheck
