#pragma once

#include "harness/preflight/preflight.h"

namespace rankcheck::preflight {

/// The `preflight` object of the report, as docs/preflight.md describes it.
Json answer_json(const Answer& answer);

}  // namespace rankcheck::preflight
