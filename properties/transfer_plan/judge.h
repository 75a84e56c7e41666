#pragma once

#include "properties/property.h"

namespace rankcheck {

/// Whether the published pieces cover the tensor, and then whether they hold its elements.
void judge_transfer_plan(const Evidence& evidence, Verdict& verdict);

/// What each rank claims, with the gaps and overlaps; nothing if the pieces cannot be read.
std::vector<Picture> picture_transfer_plan(const Evidence& evidence);

}  // namespace rankcheck
