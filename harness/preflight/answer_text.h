#pragma once

#include "harness/preflight/preflight.h"

namespace rankcheck::preflight {

/// One row for each of the first `rows` problems, and one that counts the rest.
Table problem_table(const Answer& answer, std::span<const Problem* const> problems, size_t rows);

/// What was checked, which world sizes are safe, and what to do about the others. Lists are cut
/// short unless `verbose`, which also adds a row for every world size.
std::string answer_text(const Answer& answer, bool verbose);

}  // namespace rankcheck::preflight
