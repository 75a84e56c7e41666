#pragma once

#include <gtest/gtest.h>

#include "harness/testing.h"
#include "rankcheck/rankcheck.h"
#include "reports/terminal.h"

namespace rankcheck {

/// Succeeds only for a report that would exit with 0, and carries its text either way.
inline ::testing::AssertionResult passed(const Report& report) {
  return ::testing::AssertionResult(report.exit_status() == ExitStatus::passed)
         << "\n"
         << terminal_text(report, {}) << report.trouble();
}

/// `EXPECT_TRUE(holds(registry, "redistribute", "mine"))`
inline ::testing::AssertionResult holds(const Registry& registry, const std::string& property,
                                        const std::string& subject,
                                        const SearchOptions& options = {}) {
  return passed(search_subject(registry, property, subject, options));
}

/// `EXPECT_TRUE(passes(registry, R"({"format": 1, ...})"))`
inline ::testing::AssertionResult passes(const Registry& registry, std::string_view case_json) {
  return passed(check_case(registry, case_json));
}

}  // namespace rankcheck
