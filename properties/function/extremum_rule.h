#pragma once

// Whether an elementwise op may be applied to the terms of a maximum or minimum, decided for every
// pair of values of a 16-bit dtype.

#include <optional>

#include "local_tensor/reduce_op.h"
#include "local_tensor/tensor.h"

namespace rankcheck {

/// Every value of a 16-bit dtype, in the order of their bits.
Tensor all_values(DType dtype);

using ValuePair = std::pair<Bits, Bits>;

/// Pairs with f(before(a, b)) != after(f(a), f(b)), where a NaN wins and the two zeros are equal.
struct Counterexamples {
  /// Of those where all values are finite, the one with the largest difference.
  std::optional<ValuePair> finite;
  std::optional<ValuePair> nonfinite;
};

/// `table` is f of `all_values(dtype)`; both ops are `max` or `min`. If it finds no pair, the rule
/// holds for all, and so for any number of terms.
Counterexamples refute_extremum_rule(DType dtype, const Tensor& table, ReduceOp before,
                                     ReduceOp after);

}  // namespace rankcheck
