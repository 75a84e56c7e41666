#pragma once

#include "properties/property.h"

namespace rankcheck {

/// Whether the output under `args.to` stands for the same tensor as the input.
void judge_redistribution(const Evidence& evidence, Verdict& verdict);

}  // namespace rankcheck
