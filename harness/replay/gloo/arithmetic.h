#pragma once

// The arithmetic of a reduction on Gloo. None of it goes through the simulator's Reducer.

#include "local_tensor/reduce_op.h"
#include "local_tensor/tensor.h"

namespace rankcheck {

using GlooFunction = void (*)(void* out, const void* own, const void* received, size_t count);

/// One of Gloo's `sum`, `product`, `min` and `max`.
GlooFunction gloo_function(DType dtype, ReduceOp op);

/// Gloo has neither an average nor a premultiplied sum, so these come before and after its sum.
Tensor before_gloo_reduces(const Tensor& term, Reduction reduction);
Tensor after_gloo_reduces(const Tensor& result, ReduceOp op, int group_size);

}  // namespace rankcheck
