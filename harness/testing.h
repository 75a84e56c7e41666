#pragma once

// Checks for a test framework to call. They print and write nothing.

#include "harness/campaign.h"
#include "harness/fuzz.h"

namespace rankcheck {

struct SearchOptions {
  int64_t runs = default_runs_per_subject;
  uint64_t seed = 0;
  DrawOptions draw;
  std::set<Kind> fail_on;
};

/// Searches one subject of a property, and shrinks what it finds.
Report search_subject(const Registry& registry, const std::string& property,
                      const std::string& subject, const SearchOptions& options = {},
                      const Evaluator& evaluator = evaluate);

/// Runs a case, given as JSON.
Report check_case(const Registry& registry, std::string_view json,
                  const Evaluator& evaluator = evaluate);

}  // namespace rankcheck
