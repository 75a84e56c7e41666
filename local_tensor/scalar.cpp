#include "local_tensor/scalar.h"

#include <fmt/format.h>

#include <cmath>

#include "local_tensor/element.h"

namespace rankcheck {
namespace {

/// Out of range, PyTorch leaves the result to the hardware. This is CUDA's: the nearest limit, and
/// 0 for NaN.
template <class Integer>
Integer truncate_saturating(double value) {
  using Limits = std::numeric_limits<Integer>;
  if (std::isnan(value)) return 0;
  if (value >= static_cast<double>(Limits::max())) return Limits::max();
  if (value <= static_cast<double>(Limits::min())) return Limits::min();
  return static_cast<Integer>(value);
}

}  // namespace

double to_double(DType dtype, Bits bits) {
  return visit_dtype(dtype, [&]<class E>(E) {
    return static_cast<double>(E::load(static_cast<typename E::Word>(bits)));
  });
}

int64_t to_integer(DType dtype, Bits bits) {
  return visit_dtype(dtype, [&]<class E>(E) {
    return static_cast<int64_t>(E::load(static_cast<typename E::Word>(bits)));
  });
}

Bits from_double(DType dtype, double value) {
  return from_double(dtype, value,
                     is_floating(dtype) ? float_format(dtype).overflow : Overflow::saturate);
}

Bits from_double(DType dtype, double value, Overflow overflow) {
  return visit_dtype(dtype, [&]<class E>(E) -> Bits {
    if constexpr (E::floating) {
      return E::store(value, overflow);
    } else if constexpr (std::is_same_v<typename E::Wide, bool>) {
      return value != 0;
    } else if constexpr (std::is_same_v<typename E::Wide, int32_t>) {
      return E::store(truncate_saturating<int32_t>(value));
    } else {
      return E::store(truncate_saturating<int64_t>(value));
    }
  });
}

Bits from_integer(DType dtype, int64_t value) {
  return visit_dtype(dtype, [&]<class E>(E) -> Bits {
    if constexpr (E::floating) {
      return E::store(static_cast<typename E::Wide>(value));
    } else {
      return E::store(value);
    }
  });
}

bool is_nan(DType dtype, Bits bits) { return std::isnan(to_double(dtype, bits)); }

bool is_finite(DType dtype, Bits bits) { return std::isfinite(to_double(dtype, bits)); }

bool same_value(DType dtype, Bits a, Bits b) {
  return a == b || (is_nan(dtype, a) && is_nan(dtype, b));
}

Bits highest(DType dtype) {
  return visit_dtype(dtype, []<class E>(E) -> Bits {
    if constexpr (E::floating) {
      return E::format.max_finite();
    } else {
      return E::store(std::numeric_limits<typename E::Wide>::max());
    }
  });
}

Bits lowest(DType dtype) {
  if (is_floating(dtype)) return highest(dtype) | float_format(dtype).sign_bit();
  return dtype == DType::uint8 || dtype == DType::boolean ? 0 : highest(dtype) + 1;
}

std::string value_text(DType dtype, Bits bits) {
  if (!is_floating(dtype)) return fmt::to_string(to_integer(dtype, bits));
  const double value = to_double(dtype, bits);
  if (std::isnan(value)) return "nan";
  return dtype == DType::float64 ? fmt::to_string(value)
                                 : fmt::to_string(static_cast<float>(value));
}

std::string bits_text(DType dtype, Bits bits) {
  return fmt::format("0x{:0{}x}", bits, 2 * size_bytes(dtype));
}

}  // namespace rankcheck
