#include "local_tensor/cast.h"

#include <cmath>

#include "local_tensor/element.h"
#include "local_tensor/scalar.h"

namespace rankcheck {
namespace {

template <class Wide>
void load_as(DType dtype, const std::byte* from, int64_t count, Wide* to) {
  visit_dtype(dtype, [=]<class E>(E) {
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<Wide>(E::load(words<E>(from)[i]));
  });
}

template <class Wide>
void store_from(DType dtype, const Wide* from, int64_t count, std::byte* to, Overflow overflow) {
  visit_dtype(dtype, [&]<class E>(E) {
    if constexpr (E::floating) {
      // Locals, because a store through a byte pointer could otherwise change the captures.
      const Wide* values = from;
      auto* out = words<E>(to);
      const Overflow mode = overflow;
      for (int64_t i = 0, end = count; i < end; ++i) out[i] = E::store(values[i], mode);
    }
  });
}

}  // namespace

RANKCHECK_VECTORISED
void load_elements(DType dtype, const std::byte* from, int64_t count, float* to) noexcept {
  load_as(dtype, from, count, to);
}

RANKCHECK_VECTORISED
void load_elements(DType dtype, const std::byte* from, int64_t count, double* to) noexcept {
  load_as(dtype, from, count, to);
}

RANKCHECK_VECTORISED
void store_elements(DType dtype, const float* from, int64_t count, std::byte* to,
                    Overflow overflow) noexcept {
  store_from(dtype, from, count, to, overflow);
}

RANKCHECK_VECTORISED
void store_elements(DType dtype, const double* from, int64_t count, std::byte* to,
                    Overflow overflow) noexcept {
  store_from(dtype, from, count, to, overflow);
}

Tensor cast(const Tensor& tensor, DType dtype, std::optional<Overflow> overflow) {
  if (dtype == tensor.dtype() && !overflow) return tensor;
  if (is_floating(dtype)) {
    return map_elements(tensor, dtype, overflow.value_or(float_format(dtype).overflow),
                        [](auto value) { return value; });
  }
  Tensor result = Tensor::uninitialized(dtype, tensor.shape());
  for (int64_t i = 0; i < tensor.numel(); ++i) {
    result.set_bits(i, is_floating(tensor.dtype())
                           ? from_double(dtype, tensor.value(i))
                           : from_integer(dtype, to_integer(tensor.dtype(), tensor.bits(i))));
  }
  return result;
}

bool has_nonfinite(const Tensor& tensor) {
  return visit_dtype(tensor.dtype(), [&]<class E>(E) {
    if constexpr (E::floating) {
      const auto* first = words<E>(tensor.data());
      return std::any_of(first, first + tensor.numel(),
                         [](auto word) { return !std::isfinite(E::load(word)); });
    }
    return false;
  });
}

}  // namespace rankcheck
