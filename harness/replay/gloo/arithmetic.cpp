#include "harness/replay/gloo/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <cstring>

// After the standard headers, which it uses without including them.
#include <gloo/math.h>

#include "local_tensor/cast.h"
#include "local_tensor/element.h"
#include "local_tensor/scalar.h"

namespace rankcheck {
namespace {

/// Gloo's conversions without its float16 class, whose assignment skips some values.
struct GlooHalf {
  using Word = uint16_t;

  static float load(Word word) {
    gloo::float16 half;
    half.x = word;
    return gloo::cpu_half2float(half);
  }
  static Word store(float value) { return gloo::cpu_float2half_rn(value).x; }
};

/// A float of 8 or 16 bits that computes in float32, as PyTorch's do.
template <class Format>
struct Narrow {
  typename Format::Word word;

  float value() const { return Format::load(word); }
  Narrow operator+(Narrow other) const { return {Format::store(value() + other.value())}; }
  Narrow operator*(Narrow other) const { return {Format::store(value() * other.value())}; }
  bool operator<(Narrow other) const { return value() < other.value(); }
};

/// Integers add and multiply as `Wrapping`, since signed overflow is undefined.
template <class Value, class Wrapping = Value>
GlooFunction function_on(ReduceOp op) {
  switch (op) {
    case ReduceOp::max: return gloo::max<Value>;
    case ReduceOp::min: return gloo::min<Value>;
    case ReduceOp::prod: return gloo::product<Wrapping>;
    default: return gloo::sum<Wrapping>;
  }
}

}  // namespace

GlooFunction gloo_function(DType dtype, ReduceOp op) {
  if (dtype == DType::float16) return function_on<Narrow<GlooHalf>>(op);
  if (dtype == DType::boolean)
    return function_on<uint8_t>(op == ReduceOp::sum ? ReduceOp::max : op);
  return visit_dtype(dtype, [op]<class E>(E) {
    if constexpr (!E::floating) {
      return function_on<typename E::Wide, typename E::Word>(op);
    } else if constexpr (sizeof(typename E::Word) < 4) {
      return function_on<Narrow<E>>(op);
    } else {
      return function_on<typename E::Wide>(op);
    }
  });
}

Tensor before_gloo_reduces(const Tensor& term, Reduction reduction) {
  if (reduction.op != ReduceOp::premul_sum) return term;
  const Tensor scalar =
      cast(Tensor::from_values(DType::float64, {}, {reduction.scalar}), term.dtype());
  if (is_floating(term.dtype())) {
    return map_elements(term, [factor = scalar.value(0)](auto x) { return x * factor; });
  }
  Tensor scaled = term;
  for (int64_t i = 0; i < term.numel(); ++i) {
    const auto product = static_cast<int64_t>(term.bits(i) * scalar.bits(0));
    scaled.set_bits(i, from_integer(term.dtype(), product));
  }
  return scaled;
}

Tensor after_gloo_reduces(const Tensor& result, ReduceOp op, int group_size) {
  if (op != ReduceOp::avg || group_size == 1) return result;
  return map_elements(result, [group_size](auto sum) { return sum / group_size; });
}

}  // namespace rankcheck
