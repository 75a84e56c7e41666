#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace rankcheck {

/// The encoding of one element of any dtype, in the low bits.
using Bits = uint64_t;

/// Which encodings of a format are not numbers.
enum class Specials {
  ieee,  ///< The top exponent holds the infinities and NaNs.
  fn,    ///< No infinity; a magnitude of all ones is NaN.
  fnuz,  ///< No infinity and no -0; the encoding of -0 is the only NaN.
};

/// What a cast makes of a value beyond the largest finite one, an infinity included.
enum class Overflow {
  nonfinite,  ///< Infinity where the format has one, else NaN.
  saturate,   ///< The largest finite value of the same sign.
};

struct FloatFormat {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;
  Bits nan;           ///< The NaN that rounding yields, whatever NaN went in.
  Overflow overflow;  ///< What PyTorch's CPU cast does.

  constexpr Bits sign_bit() const { return Bits{1} << (exponent_bits + mantissa_bits); }

  constexpr Bits max_finite() const {
    if (specials == Specials::ieee) return sign_bit() - (Bits{1} << mantissa_bits) - 1;
    return sign_bit() - (specials == Specials::fn ? 2 : 1);
  }
};

/// The layout of `float` or `double`, in which narrower formats are computed.
template <class Wide>
struct WideFormat {
  using Word = std::conditional_t<sizeof(Wide) == 4, uint32_t, uint64_t>;
  static constexpr int mantissa_bits = std::numeric_limits<Wide>::digits - 1;
  static constexpr int bias = std::numeric_limits<Wide>::max_exponent - 1;
  static constexpr Word sign_bit = Word{1} << (8 * sizeof(Wide) - 1);
  static constexpr Word power_of_two(int exponent) {
    return static_cast<Word>(exponent + bias) << mantissa_bits;
  }
};

/// Rounds to nearest, ties to even, into a format narrower than `Wide`. This is the only rounding
/// code; it selects instead of branching so that loops over it vectorise.
///
/// A normal result drops the low mantissa bits after adding just under half of their range, plus
/// the lowest kept bit to break ties. A carry runs on into the exponent, as it should:
///
///     exponent | kept .. k | d d d d
///            + |         0 | 0 1 1 1   + k
///
/// A subnormal result comes from adding a power of two whose last place is the format's smallest
/// step, so that the hardware's own addition rounds.
template <class Wide>
constexpr auto round_to_format(Wide value, const FloatFormat& format, Overflow overflow) {
  using From = WideFormat<Wide>;
  using Word = typename From::Word;
  const int dropped = From::mantissa_bits - format.mantissa_bits;
  const Word word = std::bit_cast<Word>(value);
  const Word magnitude = word & ~From::sign_bit;

  const Word rebased = magnitude - From::power_of_two(-format.bias);
  const Word half = Word{1} << (dropped - 1);
  const Word normal = (rebased + (half - 1) + ((rebased >> dropped) & 1)) >> dropped;
  const Word anchor = From::power_of_two(1 - format.bias + dropped);
  const Word subnormal =
      std::bit_cast<Word>(std::bit_cast<Wide>(magnitude) + std::bit_cast<Wide>(anchor)) - anchor;
  Word code = magnitude < From::power_of_two(1 - format.bias) ? subnormal : normal;

  const auto largest = static_cast<Word>(format.max_finite());
  const Word ceiling = overflow == Overflow::saturate ? largest : largest + 1;
  code = code > ceiling ? ceiling : code;
  const bool is_nan = (magnitude > From::power_of_two(From::bias + 1)) |
                      ((format.specials != Specials::ieee) & (code > largest));
  const bool negative =
      (word != magnitude) & ((format.specials != Specials::fnuz) | (code != Word{0}));
  code |= negative ? static_cast<Word>(format.sign_bit()) : Word{0};
  return is_nan ? static_cast<Word>(format.nan) : code;
}

/// The exact value of an encoding of at most 16 bits.
constexpr float widen_from_format(uint32_t code, const FloatFormat& format) {
  using To = WideFormat<float>;
  const auto sign_bit = static_cast<uint32_t>(format.sign_bit());
  const auto largest = static_cast<uint32_t>(format.max_finite());
  const uint32_t magnitude = code & (sign_bit - 1);
  const float finite =
      std::bit_cast<float>(magnitude << (To::mantissa_bits - format.mantissa_bits)) *
      std::bit_cast<float>(To::power_of_two(To::bias - format.bias));
  const bool is_infinite = (format.specials == Specials::ieee) & (magnitude == largest + 1);
  const bool is_nan = format.specials == Specials::fnuz ? code == sign_bit : magnitude > largest;
  uint32_t word = std::bit_cast<uint32_t>(finite);
  word = is_nan ? std::bit_cast<uint32_t>(std::numeric_limits<float>::quiet_NaN()) : word;
  word = is_infinite ? To::power_of_two(To::bias + 1) : word;
  return std::bit_cast<float>(word | (code != magnitude ? To::sign_bit : 0));
}

}  // namespace rankcheck
