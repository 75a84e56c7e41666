#pragma once

#include "local_tensor/tensor.h"

namespace rankcheck {

/// SplitMix64's output function: a bijection that spreads every bit of `word` over the result.
constexpr uint64_t mix64(uint64_t word) {
  word += 0x9e3779b97f4a7c15;
  word = (word ^ (word >> 30)) * 0xbf58476d1ce4e5b9;
  word = (word ^ (word >> 27)) * 0x94d049bb133111eb;
  return word ^ (word >> 31);
}

/// The values that a `seed` stands for, as docs/cases.md defines them. Stored cases depend on every
/// bit of this function, so it never changes.
Tensor seeded_tensor(DType dtype, const Shape& shape, uint64_t seed, uint64_t input, uint64_t term);

}  // namespace rankcheck
