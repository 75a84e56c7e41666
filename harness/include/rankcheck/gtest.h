#pragma once

#include <gtest/gtest-spi.h>
#include <gtest/gtest.h>

#include "harness/testing.h"
#include "rankcheck/rankcheck.h"
#include "reports/terminal.h"

namespace rankcheck {

/// Like `evaluate`, but an assertion that fails in the subject is a `crash`. Cases run in other
/// processes, where GoogleTest's own record of it would be lost.
inline Verdict evaluate_asserting(const Property& property, const Case& given) {
  ::testing::TestPartResultArray results;
  const ::testing::ScopedFakeTestPartResultReporter reporter(
      ::testing::ScopedFakeTestPartResultReporter::INTERCEPT_ALL_THREADS, &results);
  Verdict verdict = evaluate(property, given);
  for (int i = 0; i < results.size(); ++i) {
    const ::testing::TestPartResult& result = results.GetTestPartResult(i);
    if (!result.failed()) continue;
    const char* file = result.file_name();
    return {Finding{.kind = Kind::crash,
                    .site = "assertion",
                    .message = fmt::format("{}:{}: {}", file == nullptr ? "an assertion" : file,
                                           result.line_number(), result.summary()),
                    .property = given.property,
                    .subject = given.subject}};
  }
  return verdict;
}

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
  return passed(search_subject(registry, property, subject, options, evaluate_asserting));
}

/// `EXPECT_TRUE(passes(registry, R"({"format": 1, ...})"))`
inline ::testing::AssertionResult passes(const Registry& registry, std::string_view case_json) {
  return passed(check_case(registry, case_json, evaluate_asserting));
}

}  // namespace rankcheck
