#pragma once

#include "properties/property.h"

namespace rankcheck {

/// Whether every rank received something that the collective may give.
void judge_collective(const Evidence& evidence, Verdict& verdict);

}  // namespace rankcheck
