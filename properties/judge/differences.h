#pragma once

// Finding where two tensors of one dtype and size differ. Each search gives the first such position
// from `first` on, or else `numel()`.

#include "local_tensor/tensor.h"

namespace rankcheck {

/// Equal as numbers, so that the two zeros are; or both NaN.
bool equivalent(DType dtype, Bits a, Bits b);

/// Whether any element is equivalent to `bits`.
bool holds_equivalent(const Tensor& tensor, Bits bits);

/// Where the bits differ.
int64_t next_difference(const Tensor& a, const Tensor& b, int64_t first);

/// How two elements differ that are not both NaN.
enum class Difference : uint8_t { zero_sign, finite, nonfinite };

int64_t first_difference(const Tensor& a, const Tensor& b, Difference difference);

/// Where `a` is equivalent to neither of the others.
int64_t next_unlike_both(const Tensor& a, const Tensor& b, const Tensor& c, int64_t first);

/// Removes from `positions` those at which the tensors are equivalent.
void erase_equivalent(const Tensor& a, const Tensor& b, std::vector<int64_t>& positions);

}  // namespace rankcheck
