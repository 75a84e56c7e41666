#pragma once

#include "properties/function/search.h"
#include "reports/report.h"

namespace rankcheck {

/// Gives a program that shows a fault as this finding.
using ScriptWriter = std::function<std::string(const Search::Fault&, const Finding&)>;

/// The report of a search over arbitrary code, which stands at `origin`.
Report search_report(const Search& search, Origin origin, const std::string& reproduce,
                     const ScriptWriter& script);

}  // namespace rankcheck
