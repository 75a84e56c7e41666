#pragma once

// Compile-time views of the dtypes, for loops over many elements.

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstring>
#include <utility>

#include "local_tensor/dtype.h"

/// Compiles a function, and all that it calls, once per instruction set; the loader picks one.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__)
#define RANKCHECK_VECTORISED __attribute__((target_clones("avx2", "default"), flatten))
#else
#define RANKCHECK_VECTORISED
#endif

namespace rankcheck {

template <int64_t Bytes>
using UnsignedOfSize = std::conditional_t<
    Bytes == 1, uint8_t,
    std::conditional_t<Bytes == 2, uint16_t, std::conditional_t<Bytes == 4, uint32_t, uint64_t>>>;

/// A word as `map_words` hands it over: zero-extended to at least 32 bits.
template <class Word>
using Lane = std::conditional_t<(sizeof(Word) < 4), uint32_t, Word>;

/// A floating dtype: stored as `Word`, computed in `Wide`, as PyTorch computes it.
template <DType Type>
struct FloatElement {
  static constexpr bool floating = true;
  static constexpr FloatFormat format = float_format(Type);
  using Word = UnsignedOfSize<size_bytes(Type)>;
  using Wide = std::conditional_t<Type == DType::float64, double, float>;

  static constexpr Wide load(Lane<Word> word) {
    if constexpr (sizeof(Word) == sizeof(Wide)) {
      return std::bit_cast<Wide>(word);
    } else {
      return widen_from_format(word, format);
    }
  }

  /// Rounds a float or double once.
  template <class From>
  static constexpr Word store(From value, Overflow overflow = format.overflow) {
    return static_cast<Word>(round(value, overflow));
  }

  /// The same into a lane. Any NaN becomes `nan`.
  template <class From>
  static constexpr Lane<Word> round(From value, Overflow overflow = format.overflow,
                                    Lane<Word> nan = format.nan) {
    if constexpr (sizeof(Word) < sizeof(From)) {
      return static_cast<Lane<Word>>(round_to_format(value, format, overflow, nan));
    } else {
      const Word word = std::bit_cast<Word>(static_cast<Wide>(value));
      const Word magnitude = word & static_cast<Word>(format.sign_bit() - 1);
      const auto infinity = static_cast<Word>(format.max_finite() + 1);
      const bool saturates = (overflow == Overflow::saturate) & (magnitude == infinity);
      return std::isnan(value) ? nan : word - Word{saturates};
    }
  }
};

/// An integer dtype or bool: stored as `Word`, with the value of `Wide`. Storing wraps.
template <class Value>
struct IntegerElement {
  static constexpr bool floating = false;
  using Word = UnsignedOfSize<sizeof(Value)>;
  using Wide = Value;

  static constexpr Wide load(Word word) { return static_cast<Wide>(word); }
  static constexpr Word store(int64_t value) { return static_cast<Word>(static_cast<Wide>(value)); }

  /// Out of range, PyTorch leaves the result to the hardware. This is CUDA's: the nearest limit of
  /// int32, or for the other dtypes of int64, and 0 for NaN.
  static constexpr Word truncate(double value) {
    if constexpr (std::is_same_v<Wide, bool>) return value != 0;
    using Integer = std::conditional_t<sizeof(Wide) == 4, int32_t, int64_t>;
    using Limits = std::numeric_limits<Integer>;
    constexpr auto least = double{Limits::min()};
    constexpr auto most = static_cast<double>(Limits::max());
    const bool fits = (value > least) & (value < most);
    const auto whole = static_cast<Integer>(fits ? value : 0);
    return store(fits ? whole : value > 0 ? Limits::max() : value < 0 ? Limits::min() : 0);
  }
};

/// Calls `visitor` with the element type of `dtype`.
template <class Visitor>
decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
  switch (dtype) {
    case DType::float32: return visitor(FloatElement<DType::float32>{});
    case DType::float64: return visitor(FloatElement<DType::float64>{});
    case DType::bfloat16: return visitor(FloatElement<DType::bfloat16>{});
    case DType::float16: return visitor(FloatElement<DType::float16>{});
    case DType::float8_e4m3fn: return visitor(FloatElement<DType::float8_e4m3fn>{});
    case DType::float8_e5m2: return visitor(FloatElement<DType::float8_e5m2>{});
    case DType::float8_e4m3fnuz: return visitor(FloatElement<DType::float8_e4m3fnuz>{});
    case DType::float8_e5m2fnuz: return visitor(FloatElement<DType::float8_e5m2fnuz>{});
    case DType::int32: return visitor(IntegerElement<int32_t>{});
    case DType::int64: return visitor(IntegerElement<int64_t>{});
    case DType::int8: return visitor(IntegerElement<int8_t>{});
    case DType::uint8: return visitor(IntegerElement<uint8_t>{});
    case DType::boolean: break;
  }
  return visitor(IntegerElement<bool>{});
}

/// Tells a dtype's special values by their bits alone, so that one loop serves all dtypes of a
/// size.
template <class Word>
class BitClasses {
 public:
  explicit constexpr BitClasses(DType dtype) {
    if (!is_floating(dtype)) return;
    const FloatFormat& format = float_format(dtype);
    const bool fnuz = format.specials == Specials::fnuz;
    if (!fnuz) magnitude_mask_ = format.sign_bit() - 1;
    first_nonfinite_ = format.max_finite() + 1;
    nonfinite_count_ = fnuz ? 1 : magnitude_mask_ - format.max_finite();
    infinities_ = format.specials == Specials::ieee ? 1 : 0;
  }

  constexpr bool is_nonfinite(Word word) const { return past_finite(word) < nonfinite_count_; }
  constexpr bool is_nan(Word word) const {
    const bool past_infinity = past_finite(word) >= infinities_;
    return is_nonfinite(word) & past_infinity;
  }
  /// Equal as numbers, so that the two zeros are; or both NaN.
  constexpr bool equivalent(Word a, Word b) const {
    const bool b_is_nan = is_nan(b);
    const bool both_nan = is_nan(a) & b_is_nan;
    return (a == b) | (((a | b) & magnitude_mask_) == 0) | both_nan;
  }

 private:
  constexpr Word past_finite(Word word) const {
    return (word & magnitude_mask_) - first_nonfinite_;
  }

  Word magnitude_mask_ = std::numeric_limits<Word>::max();
  Word first_nonfinite_ = 0;
  Word nonfinite_count_ = 0;
  Word infinities_ = 0;
};

/// Calls `visitor` with the BitClasses of `dtype`, and with each of `bytes` as a pointer to words.
template <class Visitor, class... Bytes>
decltype(auto) visit_words(DType dtype, Visitor&& visitor, const Bytes*... bytes) {
  const auto as = [&]<class Word>(Word) -> decltype(auto) {
    return visitor(BitClasses<Word>(dtype), reinterpret_cast<const Word*>(bytes)...);
  };
  switch (size_bytes(dtype)) {
    case 1: return as(uint8_t{});
    case 2: return as(uint16_t{});
    case 4: return as(uint32_t{});
    default: return as(uint64_t{});
  }
}

/// The first index below `count` that `test` accepts, or else `count`. It tests whole blocks, so
/// that the loop vectorises.
template <class Test>
int64_t find_index(int64_t count, Test test) {
  constexpr int64_t block = 256;
  int64_t first = 0;
  for (; first + block <= count; first += block) {
    uint8_t any = 0;
    for (int64_t i = first; i < first + block; ++i) any |= static_cast<uint8_t>(test(i));
    if (any != 0) break;
  }
  while (first < count && !test(first)) ++first;
  return first;
}

template <class Element>
const typename Element::Word* words(const std::byte* bytes) {
  return reinterpret_cast<const typename Element::Word*>(bytes);
}

template <class Element>
typename Element::Word* words(std::byte* bytes) {
  return reinterpret_cast<typename Element::Word*>(bytes);
}

/// `out[i] = function(in[i]...)`, from lanes to a lane that fits a word. An input may be the
/// output's very memory, but must not otherwise overlap it.
///
/// Narrow words are taken out of whole lanes and put back by shifts. Left to itself, the compiler
/// widens and narrows each vector, which halves the speed.
template <class Word, class Function, std::same_as<Word>... In>
void map_words(Word* out, int64_t count, Function function, const In*... in) {
  constexpr int per_lane = sizeof(Word) < 4 ? 4 / sizeof(Word) : 1;
  constexpr int bits = 8 * sizeof(Word);
  const auto read = [](const Word* first) {
    Lane<Word> lane = 0;
    std::memcpy(&lane, first, sizeof(lane));
    return lane;
  };
  const auto part = [&]<int Index>(auto... lanes) {
    constexpr int above = (per_lane - 1 - Index) * bits;
    return static_cast<Lane<Word>>(function((lanes << above >> (above + Index * bits))...))
           << (Index * bits);
  };
  const auto whole = [&]<int... Index>(std::integer_sequence<int, Index...>, auto... lanes) {
    return (part.template operator()<Index>(lanes...) | ...);
  };
  const int64_t rest = count % per_lane;
#if !defined(__clang__)
#pragma GCC ivdep
#endif
  for (int64_t i = 0; i < count - rest; i += per_lane) {
    const Lane<Word> lane = whole(std::make_integer_sequence<int, per_lane>(), read(in + i)...);
    std::memcpy(out + i, &lane, sizeof(lane));
  }
#pragma GCC unroll 1
  for (int64_t i = count - rest; i < count; ++i) {
    out[i] = static_cast<Word>(function(Lane<Word>{in[i]}...));
  }
}

/// `out[i] = function(in[i])` into words that may be narrower than the input's. Narrowing in a loop
/// of its own keeps all of `function` in full lanes.
template <class Out, class In, class Function>
void map_narrowing(Out* out, int64_t count, Function function, const In* in) {
  constexpr int64_t block = 512;
  std::array<UnsignedOfSize<std::max(sizeof(In), sizeof(Out))>, block> results;
  for (int64_t first = 0; first < count; first += block) {
    const int64_t length = std::min(block, count - first);
    if constexpr (sizeof(In) < 4) {
      map_words(results.data(), length, function, in + first);
    } else {
      for (int64_t i = 0; i < length; ++i) results[i] = function(in[first + i]);
    }
    std::copy_n(results.data(), length, out + first);
  }
}

}  // namespace rankcheck
