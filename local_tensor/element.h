#pragma once

// Compile-time views of the dtypes, for loops over many elements.

#include <cstddef>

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

/// A floating dtype: stored as `Word`, computed in `Wide`, as PyTorch computes it.
template <DType Type>
struct FloatElement {
  static constexpr bool floating = true;
  static constexpr FloatFormat format = float_format(Type);
  using Word = UnsignedOfSize<size_bytes(Type)>;
  using Wide = std::conditional_t<Type == DType::float64, double, float>;

  static constexpr Wide load(Word word) {
    if constexpr (sizeof(Word) == sizeof(Wide)) {
      return std::bit_cast<Wide>(word);
    } else {
      return widen_from_format(word, format);
    }
  }

  /// Rounds a float or double once.
  template <class From>
  static constexpr Word store(From value, Overflow overflow = format.overflow) {
    if constexpr (sizeof(Word) < sizeof(From)) {
      return static_cast<Word>(round_to_format(value, format, overflow));
    } else {
      const Word word = std::bit_cast<Word>(static_cast<Wide>(value));
      const Word magnitude = word & static_cast<Word>(format.sign_bit() - 1);
      const auto infinity = static_cast<Word>(format.max_finite() + 1);
      const bool saturates = (overflow == Overflow::saturate) & (magnitude == infinity);
      return magnitude > infinity ? static_cast<Word>(format.nan) : word - Word{saturates};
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

template <class Element>
const typename Element::Word* words(const std::byte* bytes) {
  return reinterpret_cast<const typename Element::Word*>(bytes);
}

template <class Element>
typename Element::Word* words(std::byte* bytes) {
  return reinterpret_cast<typename Element::Word*>(bytes);
}

}  // namespace rankcheck
