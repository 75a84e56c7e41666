#pragma once

// The sentences that every form of a report shares. Users' text in them is not yet escaped.

#include "reports/report.h"

namespace rankcheck {

/// `cases.jsonl:3 (its name)`
std::string origin_text(const Origin& origin);

std::string unmet_text(const Unmet& unmet);
std::string stale_text(const Stale& stale);

/// `3 passed, 1 failed, 0 skipped`
std::string counts_text(const Summary& summary);

/// How many cases ran, and how many of them were awkward.
std::string coverage_text(const Report& report);

/// What a reader must know besides: how a backend ran, what is unconfirmed, a sweep's condition.
std::vector<std::string> remarks(const Report& report);

/// An entry's table, id and command, as lines of printable text.
std::string details_text(const Entry& entry);

}  // namespace rankcheck
