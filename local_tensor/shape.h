#pragma once

#include <cstdint>
#include <string>

#include "local_tensor/small_vector.h"

namespace rankcheck {

/// Sizes, or an index, one per dim. A 0-d tensor has the empty shape and one element.
using Shape = SmallVector<int64_t, 4>;

[[noreturn]] void throw_overflow(int64_t a, char operation, int64_t b);
[[noreturn]] void throw_bad_shape(const Shape& shape);

/// Both throw BadInput where the result does not fit in 64 bits.
inline int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) throw_overflow(a, 'x', b);
  return product;
}

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw_overflow(a, '+', b);
  return sum;
}

/// For `a >= 0` and `b > 0`; cannot overflow.
constexpr int64_t ceil_divide(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

inline int64_t round_up(int64_t value, int64_t multiple) {
  return checked_multiply(ceil_divide(value, multiple), multiple);
}

/// The product of the sizes of dims `first` up to, not including, `last`. Throws BadInput for a
/// negative size, or where the sizes other than 0 overflow.
inline int64_t count_elements(const Shape& shape, size_t first, size_t last) {
  int64_t count = 1;
  bool empty = false;
  for (size_t dim = first; dim < last; ++dim) {
    empty |= shape[dim] == 0;
    if (shape[dim] < 0 || __builtin_mul_overflow(count, std::max<int64_t>(shape[dim], 1), &count)) {
      throw_bad_shape(shape);
    }
  }
  return empty ? 0 : count;
}

inline int64_t count_elements(const Shape& shape) { return count_elements(shape, 0, shape.size()); }

/// The index of the element at row-major position `flat`, and the inverse.
Shape unravel(int64_t flat, const Shape& shape);
int64_t ravel(const Shape& index, const Shape& shape);

/// `[5, 3]`
std::string to_string(const Shape& shape);

}  // namespace rankcheck
