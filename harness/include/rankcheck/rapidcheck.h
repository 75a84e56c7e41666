#pragma once

#include <ostream>

#include "properties/rapidcheck/generator.h"
#include "rankcheck/rankcheck.h"
#include "reports/case_json.h"

namespace rankcheck {

/// RapidCheck looks for this name, and so shows a counterexample as a case that `check` takes.
inline void showValue(const Case& given, std::ostream& out) { out << json_text(case_json(given)); }

}  // namespace rankcheck
