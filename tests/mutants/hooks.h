#pragma once

// What the mutated copy of the sources calls. The product's own sources never include this.

#include <array>
#include <bit>
#include <cstdint>

namespace rankcheck {
class Tensor;
}

namespace mutants {

inline int active = -1;
inline std::array<bool, 1 << 13> reached{};

inline bool on(int mutant) {
  reached[mutant] = true;
  return mutant == active;
}

/// Ranks 1 and 2 change places, which leaves the first rank right.
inline int swapped(int rank) { return rank == 1 || rank == 2 ? 3 - rank : rank; }

/// An early cast: the value after a trip through a narrower type.
inline double narrowed(double value) { return static_cast<float>(value); }
inline float narrowed(float value) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value) & 0xffff0000);
}
/// The result lives until the case ends.
const rankcheck::Tensor& narrowed(const rankcheck::Tensor& tensor);

/// sum and avg change places, as do max and min.
template <class Op>
Op other_op(Op op) {
  if constexpr (requires { op.op; }) {
    return {other_op(op.op), op.scalar};
  } else {
    if (op == Op::max || op == Op::min) return op == Op::max ? Op::min : Op::max;
    return op == Op::sum ? Op::avg : Op::sum;
  }
}

}  // namespace mutants
