#pragma once

#include <bit>
#include <cmath>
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

  constexpr int sign_position() const { return exponent_bits + mantissa_bits; }
  constexpr Bits sign_bit() const { return Bits{1} << sign_position(); }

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

/// Drops the low bits of a number's encoding, to nearest with ties to even. It first adds just
/// under half of their range, plus the lowest kept bit to break ties. A carry runs on into the
/// exponent, as it should:
///
///     exponent | kept .. k | d d d d
///            + |         0 | 0 1 1 1   + k
template <class Word>
constexpr Word round_off(Word word, int dropped) {
  const Word half = Word{1} << (dropped - 1);
  return (word + (half - 1) + ((word >> dropped) & 1)) >> dropped;
}

/// Rounds to nearest, ties to even, into a format narrower than `Wide`; a NaN becomes `any_nan`.
/// So that loops over it vectorise, it selects instead of branching.
///
/// Where the format has fewer exponents than `Wide`, it adds an anchor whose last place is the
/// format's step at that magnitude, and whose low bits count the encodings that this binade skips.
/// The hardware's own addition then rounds, and leaves the encoding in the low bits.
template <class Wide>
constexpr auto round_to_format(Wide value, const FloatFormat& format, Overflow overflow,
                               Bits any_nan) {
  using From = WideFormat<Wide>;
  using Word = typename From::Word;
  using Signed = std::make_signed_t<Word>;
  const int dropped = From::mantissa_bits - format.mantissa_bits;
  const Word word = std::bit_cast<Word>(value);
  const auto largest = static_cast<Word>(format.max_finite());
  const auto nan = static_cast<Word>(any_nan);
  if (format.bias == From::bias) {
    const Word code = round_off(word, dropped);
    const bool infinite = (code & static_cast<Word>(format.sign_bit() - 1)) == largest + 1;
    return std::isnan(value) ? nan : code - Word{(overflow == Overflow::saturate) && infinite};
  }

  const Word ceiling = overflow == Overflow::saturate ? largest : largest + 1;
  const auto limit = static_cast<Signed>((ceiling << dropped) + From::power_of_two(-format.bias));
  const auto infinity = static_cast<Signed>(From::power_of_two(From::bias + 1));
  const auto smallest_normal = static_cast<Signed>(From::power_of_two(1 - format.bias));
  const auto magnitude = static_cast<Signed>(word & ~From::sign_bit);
  const Signed clamped = magnitude < limit ? magnitude : limit;
  const Signed power = clamped & infinity;
  const auto binade = static_cast<Word>(power > smallest_normal ? power : smallest_normal);
  const Word anchor = binade + (static_cast<Word>(dropped) << From::mantissa_bits) +
                      ((binade >> dropped) - (smallest_normal >> dropped));
  const Word code =
      std::bit_cast<Word>(std::bit_cast<Wide>(clamped) + std::bit_cast<Wide>(anchor)) &
      static_cast<Word>(2 * format.sign_bit() - 1);

  const bool overflows_to_nan =
      (format.specials != Specials::ieee) & (overflow != Overflow::saturate) & (code == ceiling);
  const Word sign = (word >> (std::countr_zero(From::sign_bit) - format.sign_position())) &
                    static_cast<Word>(format.sign_bit());
  const bool unsigned_zero = (format.specials == Specials::fnuz) & (code == 0);
  const Word number = unsigned_zero ? code : code | sign;
  return std::isnan(value) ? nan : overflows_to_nan ? static_cast<Word>(format.nan) : number;
}

/// The exact value of an encoding of at most 16 bits.
constexpr float widen_from_format(uint32_t code, const FloatFormat& format) {
  using To = WideFormat<float>;
  const int added = To::mantissa_bits - format.mantissa_bits;
  if (format.bias == To::bias) return std::bit_cast<float>(code << added);
  const auto sign_bit = static_cast<uint32_t>(format.sign_bit());
  const auto largest = static_cast<uint32_t>(format.max_finite());
  const uint32_t magnitude = code & (sign_bit - 1);
  const float finite = std::bit_cast<float>(magnitude << added) *
                       std::bit_cast<float>(To::power_of_two(To::bias - format.bias));
  const bool is_infinite = (format.specials == Specials::ieee) & (magnitude == largest + 1);
  const bool is_nan = format.specials == Specials::fnuz ? code == sign_bit : magnitude > largest;
  uint32_t word = std::bit_cast<uint32_t>(finite);
  word = is_nan ? std::bit_cast<uint32_t>(std::numeric_limits<float>::quiet_NaN()) : word;
  word = is_infinite ? To::power_of_two(To::bias + 1) : word;
  return std::bit_cast<float>(word | (code != magnitude ? To::sign_bit : 0));
}

}  // namespace rankcheck
