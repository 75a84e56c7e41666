#pragma once

// Values for the terms of one input, which all have one dtype and shape.

#include "local_tensor/reduce_op.h"
#include "local_tensor/tensor.h"
#include "properties/search/random.h"

namespace rankcheck {

/// Finite values of one style: small whole numbers, full mantissas, or magnitudes far apart.
void draw_plain_values(Random& random, std::span<Tensor> terms);

/// Floats whose reduction by `op` is the same in every order, and to which each term contributes in
/// as many elements as the dtype allows. The terms must start as zeros.
void draw_exact_values(Random& random, std::span<Tensor* const> terms, ReduceOp op);

enum class Planting {
  exact,  ///< Only NaN, the infinities and -0, which leave an exact reduction exact.
  any,    ///< Also subnormals, range limits, ties of narrower formats, and ties between terms.
};

/// Overwrites one element, one in each term in turn, or a scattering, with special values.
void plant_special_values(Random& random, std::span<Tensor> terms, Planting planting);

}  // namespace rankcheck
