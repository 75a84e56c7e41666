#include "local_tensor/shape.h"

#include "local_tensor/errors.h"

namespace rankcheck {

void throw_overflow(int64_t a, char operation, int64_t b) {
  throw BadInput("{} {} {} overflows 64 bits", a, operation, b);
}

void throw_bad_shape(const Shape& shape) {
  if (std::any_of(shape.begin(), shape.end(), [](int64_t size) { return size < 0; })) {
    throw BadInput("shape {} has a negative size", to_string(shape));
  }
  throw BadInput("the size of shape {} overflows 64 bits", to_string(shape));
}

Shape unravel(int64_t flat, const Shape& shape) {
  Shape index(shape.size());
  for (size_t dim = shape.size(); dim-- > 0;) {
    index[dim] = flat % shape[dim];
    flat /= shape[dim];
  }
  return index;
}

int64_t ravel(const Shape& index, const Shape& shape) {
  int64_t flat = 0;
  for (size_t dim = 0; dim < shape.size(); ++dim) flat = flat * shape[dim] + index[dim];
  return flat;
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

}  // namespace rankcheck
