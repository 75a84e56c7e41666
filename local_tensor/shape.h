#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <string>

namespace rankcheck {

/// A vector that holds its first `N` items without allocating.
template <class T, size_t N>
using SmallVector = boost::container::small_vector<T, N>;

/// Sizes, or an index, one per dim. A 0-d tensor has the empty shape and one element.
using Shape = SmallVector<int64_t, 4>;

/// Both throw BadInput where the result does not fit in 64 bits.
int64_t checked_multiply(int64_t a, int64_t b);
int64_t checked_add(int64_t a, int64_t b);

/// For `a >= 0` and `b > 0`; cannot overflow.
constexpr int64_t ceil_divide(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

inline int64_t round_up(int64_t value, int64_t multiple) {
  return checked_multiply(ceil_divide(value, multiple), multiple);
}

/// Throws BadInput for a negative size, or where the sizes other than 0 overflow.
int64_t count_elements(const Shape& shape);

/// The product of the sizes of dims `first` up to, not including, `last`.
int64_t count_elements(const Shape& shape, size_t first, size_t last);

/// The index of the element at row-major position `flat`.
Shape unravel(int64_t flat, const Shape& shape);

/// `[5, 3]`
std::string to_string(const Shape& shape);

}  // namespace rankcheck
