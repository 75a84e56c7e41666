#pragma once

#include "properties/property.h"

namespace rankcheck {

/// Whether the output stands for the op applied to the input's reduction under `ideal`.
void judge_op_order(const Evidence& evidence, Verdict& verdict);

}  // namespace rankcheck
