#pragma once

// All that a subject, a property or a program of one's own needs.

#include "harness/cli/main.h"
#include "local_tensor/cast.h"
#include "local_tensor/quantize.h"
#include "local_tensor/redistribute.h"
#include "local_tensor/scalar.h"
#include "local_tensor/slicing.h"
#include "properties/equivalence.h"
#include "properties/evaluate.h"
#include "properties/judge/compare.h"
#include "properties/search/draw.h"
#include "properties/transfer_plan/transfer_plan.h"
