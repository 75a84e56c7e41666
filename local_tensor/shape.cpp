#include "local_tensor/shape.h"

#include "local_tensor/errors.h"

namespace rankcheck {

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) throw BadInput("{} x {} overflows 64 bits", a, b);
  return product;
}

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw BadInput("{} + {} overflows 64 bits", a, b);
  return sum;
}

int64_t count_elements(const Shape& shape) { return count_elements(shape, 0, shape.size()); }

int64_t count_elements(const Shape& shape, size_t first, size_t last) {
  int64_t count = 1;
  bool empty = false;
  for (size_t dim = first; dim < last; ++dim) {
    if (shape[dim] < 0) throw BadInput("shape {} has a negative size", to_string(shape));
    if (shape[dim] == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(count, shape[dim], &count)) {
      throw BadInput("the size of shape {} overflows 64 bits", to_string(shape));
    }
  }
  return empty ? 0 : count;
}

Shape unravel(int64_t flat, const Shape& shape) {
  Shape index(shape.size());
  for (size_t dim = shape.size(); dim-- > 0;) {
    index[dim] = flat % shape[dim];
    flat /= shape[dim];
  }
  return index;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

}  // namespace rankcheck
