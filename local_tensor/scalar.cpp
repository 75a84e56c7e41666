#include "local_tensor/scalar.h"

#include <fmt/format.h>

#include <cmath>

#include "local_tensor/element.h"

namespace rankcheck {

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
    } else {
      return E::truncate(value);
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
