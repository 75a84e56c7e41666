#pragma once

// What both the text and the JSON of an answer derive from it.

#include "harness/preflight/preflight.h"

namespace rankcheck::preflight {

struct Totals {
  explicit Totals(const Plan& plan);

  int64_t parameters = 0;
  double elements = 0;
  int64_t tp = 0;
  int64_t float8 = 0;
  int64_t muon = 0;
};

int64_t count_unlisted(const Answer& answer);
std::vector<int64_t> safe_sizes(const Survey& survey);
std::vector<int64_t> repairable_sizes(const Survey& survey);

/// The nearest safe sizes below and above one that is not safe, where there are any.
std::vector<int64_t> nearest_safe(const Survey& survey, const std::vector<int64_t>& safe,
                                  int64_t size);

}  // namespace rankcheck::preflight
