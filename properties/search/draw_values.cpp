#include "properties/search/draw_values.h"

#include <cmath>

#include "local_tensor/scalar.h"

namespace rankcheck {
namespace {

Bits draw_nonfinite_or_zero(Random& random, DType dtype) {
  const FloatFormat& format = float_format(dtype);
  const bool has_infinity = format.specials == Specials::ieee;
  switch (random.below(6)) {
    case 0: return from_double(dtype, -0.0);
    case 1: return has_infinity ? from_double(dtype, HUGE_VAL) : format.nan;
    case 2: return has_infinity ? from_double(dtype, -HUGE_VAL) : format.nan;
    // Another sign and payload, which moving data must keep.
    case 3: return format.nan | format.sign_bit() | (has_infinity ? 1 : 0);
    default: return format.nan;
  }
}

Bits draw_special(Random& random, DType dtype, Planting planting) {
  if (!is_floating(dtype)) {
    return random.pick({highest(dtype), lowest(dtype), Bits{0}, from_integer(dtype, -1),
                        from_integer(dtype, (1 << 24) + 1)});
  }
  if (planting == Planting::exact || random.chance(0.55))
    return draw_nonfinite_or_zero(random, dtype);
  const FloatFormat& format = float_format(dtype);
  const Bits smallest_normal = Bits{1} << format.mantissa_bits;
  const auto encoded = [&](double value) { return from_double(dtype, value, Overflow::saturate); };
  const Bits magnitude = random.pick({
      Bits{1},
      smallest_normal - 1,
      smallest_normal,
      format.max_finite(),
      format.max_finite(),
      format.max_finite() - smallest_normal,
      // The power of two that absorbs 1, and half of the last place of 1.
      encoded(std::ldexp(1, format.mantissa_bits + 1)),
      encoded(std::ldexp(1, -format.mantissa_bits - 1)),
      // Ties and limits of the narrower formats.
      encoded(1 + std::ldexp(random.pick({1, 3}), -random.pick({3, 4, 8, 11}))),
      encoded(random.pick({0.5, 240.0, 448.0, 464.0, 57344.0, 61440.0, 65520.0, 0x1p-10, 1e-12})),
  });
  return magnitude != 0 && random.chance(0.4) ? magnitude | format.sign_bit() : magnitude;
}

void draw_exact_product(Random& random, std::span<Tensor* const> terms, int64_t element) {
  const DType dtype = terms[0]->dtype();
  for (Tensor* term : terms) term->set_bits(element, from_double(dtype, random.pick({1, -1})));
  for (int factor = 0; factor < 3; ++factor) {
    terms[random.below(terms.size())]->set_bits(element,
                                                from_double(dtype, random.pick({2.0, -2.0, 0.5})));
  }
}

}  // namespace

void draw_plain_values(Random& random, std::span<Tensor> terms) {
  const DType dtype = terms[0].dtype();
  const int64_t style = random.below(4);
  const int spread = is_floating(dtype) && style == 3 ? std::min(float_format(dtype).bias, 40) : 1;
  for (Tensor& term : terms) {
    for (int64_t i = 0; i < term.numel(); ++i) {
      if (dtype == DType::boolean) {
        term.set_bits(i, random.below(2));
      } else if (style == 0 || (!is_floating(dtype) && style < 3)) {
        term.set_bits(i, from_integer(dtype, random.between(dtype == DType::uint8 ? 0 : -9, 9)));
      } else if (!is_floating(dtype)) {
        term.set_bits(i, random.next());
      } else {
        const double mantissa = 8 * random.fraction() - 4;
        const double value =
            std::ldexp(mantissa, static_cast<int>(random.between(-spread, spread)));
        term.set_bits(i, from_double(dtype, value, Overflow::saturate));
      }
    }
  }
}

void draw_exact_values(Random& random, std::span<Tensor* const> terms, ReduceOp op) {
  const DType dtype = terms[0]->dtype();
  const int64_t size = std::ssize(terms);
  // Whole numbers whose magnitudes add up to no more than this have only exact partial sums.
  const int64_t budget = int64_t{1} << std::min(float_format(dtype).mantissa_bits + 1, 20);
  // Scaling by 1/W is exact only for a power of two; a lone term rounds alike in any order.
  const bool lone =
      op == ReduceOp::avg && (!std::has_single_bit<uint64_t>(size) || size_bytes(dtype) == 1);
  const int64_t active = lone ? 1 : std::min(size, budget);
  const int64_t largest = std::min<int64_t>(9, budget / active);
  int64_t next = random.below(size);
  for (int64_t element = 0; element < terms[0]->numel(); ++element) {
    if (op == ReduceOp::prod) {
      draw_exact_product(random, terms, element);
      continue;
    }
    for (int64_t i = 0; i < active; ++i, next = (next + 1) % size) {
      const int64_t magnitude = random.between(1, largest);
      terms[next]->set_bits(element,
                            from_integer(dtype, random.chance(0.35) ? -magnitude : magnitude));
    }
  }
}

void plant_special_values(Random& random, std::span<Tensor> terms, Planting planting) {
  const DType dtype = terms[0].dtype();
  const int64_t count = terms[0].numel();
  if (count == 0) return;
  const int64_t pattern = random.below(3);
  const Bits special = draw_special(random, dtype, planting);
  const int64_t start = random.pick({int64_t{0}, count - 1, random.below(count)});
  if (pattern == 0) return terms[random.below(terms.size())].set_bits(start, special);
  if (pattern == 1) {
    for (int64_t i = 0; i < std::ssize(terms); ++i) terms[i].set_bits((start + i) % count, special);
    return;
  }
  // Several in one element, where they meet in its reduction.
  for (int64_t planted = random.between(1, std::min<int64_t>(count, 8)); planted > 0; --planted) {
    const int64_t element = random.below(count);
    for (int64_t meeting = random.between(1, 3); meeting > 0; --meeting) {
      Bits bits = random.chance(0.3) ? special : draw_special(random, dtype, planting);
      if (planting == Planting::any && random.chance(0.25)) {
        const Tensor& other = terms[random.below(terms.size())];
        bits = random.chance(0.5) ? other.bits(element) : from_double(dtype, -other.value(element));
      }
      terms[random.below(terms.size())].set_bits(element, bits);
    }
  }
}

}  // namespace rankcheck
