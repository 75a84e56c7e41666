#include "local_tensor/reducer.h"

#include <cmath>
#include <cstring>

#include "local_tensor/element.h"
#include "local_tensor/scalar.h"

namespace rankcheck {
namespace {

using Step = Reducer::Step;

struct Operands {
  /// With several, each after the first receives the result of the one before.
  std::span<const std::byte* const> owns;
  const std::byte* received;
  std::byte* out;
  int64_t count;
};

/// `Packed` is twice as fast on narrow floats but slow to compile, so it is kept for sums. If there
/// is an `on_the_way`, it takes the place of `function` for all but the last of a chain.
template <class E, bool Packed = false, class Function, class... OnTheWay>
void each_pair(const Operands& operands, Function function, OnTheWay... on_the_way) {
  // Memory is fastest when all the operands stream together.
  constexpr int64_t stretch = 512 / sizeof(typename E::Word);
  const auto [owns, first_received, result, count] = operands;
  for (int64_t first = 0; first < count; first += stretch) {
    const int64_t length = std::min(stretch, count - first);
    const auto* received = words<E>(first_received) + first;
    auto* out = words<E>(result) + first;
    for (const std::byte* const& own : owns) {
      const auto* term = words<E>(own) + first;
      if (sizeof...(OnTheWay) > 0 && &own != &owns.back()) {
        (map_words(out, length, on_the_way, term, received), ...);
      } else if constexpr (Packed) {
        map_words(out, length, function, term, received);
      } else {
#if !defined(__clang__)
#pragma GCC ivdep
#endif
        for (int64_t i = 0; i < length; ++i) out[i] = function(term[i], received[i]);
      }
      received = out;
    }
  }
}

/// a x b + c for 16-bit operands, rounded to odd so that rounding it again to 16 bits is the same
/// as rounding the exact value once. The product is exact; two-sum gives the error of the sum.
double multiply_add_to_odd(double a, double b, double c) {
  const double product = a * b;
  const double sum = product + c;
  const double part = sum - product;
  const double error = (product - (sum - part)) + (c - part);
  const auto word = std::bit_cast<uint64_t>(sum);
  // The error of a sum that is not finite is NaN.
  const uint64_t inexact = std::abs(error) > 0 ? 1 : 0;
  const uint64_t too_large = (std::bit_cast<uint64_t>(error) ^ word) >> 63;
  return std::bit_cast<double>((word - (inexact & too_large)) | inexact);
}

/// Gives some NaN for a NaN, since one made from such operands has no low bits that could carry.
uint32_t add_bfloat16(uint32_t a, uint32_t b) {
  using E = FloatElement<DType::bfloat16>;
  return round_off(std::bit_cast<uint32_t>(E::load(a) + E::load(b)), 16);
}

/// Whether min (`Sign` -1) or max (`Sign` 1) takes the received value over its own.
template <int Sign, class Wide>
bool takes_received(Wide own, Wide received, NanRule rule) {
  const bool better = Sign > 0 ? received > own : received < own;
  const bool own_is_negative = std::copysign(Wide{1}, own) < 0;
  const bool better_zero = (received == own) & (own_is_negative == (Sign > 0));
  const bool for_nan = rule == NanRule::drop ? std::isnan(own) : std::isnan(received);
  return better | ((rule != NanRule::keep_own) & (better_zero | for_nan));
}

/// The bits of a float64 result. Which of two NaNs a processor keeps depends on how the compiler
/// orders the operands, and the sign of a new one on the processor, so both are settled here.
uint64_t with_settled_nan(double result, double own, double received) {
  constexpr uint64_t quiet = uint64_t{1} << 51;
  constexpr uint64_t new_nan = 0xfff8000000000000;
  const uint64_t nan = std::isnan(received) ? std::bit_cast<uint64_t>(received)
                       : std::isnan(own)    ? std::bit_cast<uint64_t>(own)
                                            : new_nan;
  return std::isnan(result) ? nan | quiet : std::bit_cast<uint64_t>(result);
}

/// `ViaHalf`: round to float16 first, then saturate.
template <class E, bool ViaHalf>
void float_step(Step step, const Reducer::Settings& settings, const Operands& operands) {
  using Word = Lane<typename E::Word>;
  constexpr size_t bytes = sizeof(typename E::Word);
  using Wide = typename E::Wide;
  using Half = FloatElement<DType::float16>;
  const bool all_ones = settings.arithmetic.all_ones_nan && bytes < 8;
  const auto nan = static_cast<Word>(all_ones ? E::format.sign_bit() - 1 : E::format.nan);
  const auto round = [=](auto value) -> Word {
    if constexpr (ViaHalf) {
      return E::round(Half::load(Half::round(value)), Overflow::saturate);
    } else if constexpr (bytes == 8) {
      return std::bit_cast<Word>(value);
    } else {
      return E::round(value, E::format.overflow, nan);
    }
  };
  const Wide scalar = E::load(static_cast<Word>(settings.scalar));
  const NanRule rule = settings.arithmetic.min_max;
  const auto on_words = [=](auto function) {
    return [=](Word a, Word b) -> Word {
      const auto result = function(E::load(a), E::load(b));
      if constexpr (bytes == 8) {
        return with_settled_nan(result, E::load(a), E::load(b));
      } else {
        return round(result);
      }
    };
  };
  const auto each = [&](auto function) { each_pair<E>(operands, on_words(function)); };
  const auto select = [&]<int Sign>() {
    if (ViaHalf || all_ones) {
      return each([=](Wide a, Wide b) { return takes_received<Sign>(a, b, rule) ? b : a; });
    }
    each_pair<E>(operands, [=](Word a, Word b) {
      return takes_received<Sign>(E::load(a), E::load(b), rule) ? b : a;
    });
  };
  const auto add = on_words([](Wide a, Wide b) { return a + b; });
  switch (step) {
    case Step::add:
      if constexpr (std::is_same_v<E, FloatElement<DType::bfloat16>>) {
        return each_pair<E, true>(operands, add, [](Word a, Word b) { return add_bfloat16(a, b); });
      } else {
        return each_pair<E, true>(operands, add);
      }
    case Step::multiply: return each([](Wide a, Wide b) { return a * b; });
    case Step::min: return select.template operator()<-1>();
    case Step::max: return select.template operator()<1>();
    case Step::scale: return each([=](Wide a, Wide) { return scalar * a; });
    case Step::divide:
      return each(
          [divisor = static_cast<Wide>(settings.divisor)](Wide a, Wide) { return a / divisor; });
    case Step::scale_add: break;
  }
  if (!settings.arithmetic.fuses_multiply_add || bytes == 1) {
    return each([=](Wide a, Wide b) { return E::load(round(scalar * a)) + b; });
  }
  if constexpr (bytes == 2) each([=](Wide a, Wide b) { return multiply_add_to_odd(scalar, a, b); });
  if constexpr (bytes > 2) each([=](Wide a, Wide b) { return std::fma(scalar, a, b); });
}

template <class E>
void integer_step(Step step, const Reducer::Settings& settings, const Operands& operands) {
  using Word = typename E::Word;
  const auto each = [&](auto function) {
    each_pair<E>(operands,
                 [=](Word a, Word b) { return E::store(static_cast<int64_t>(function(a, b))); });
  };
  const Bits scalar = settings.scalar;
  const int64_t divisor = settings.divisor;
  switch (step) {
    case Step::add: return each([](Bits a, Bits b) { return a + b; });
    case Step::multiply: return each([](Bits a, Bits b) { return a * b; });
    case Step::min: return each([](Word a, Word b) { return E::load(b) < E::load(a) ? b : a; });
    case Step::max: return each([](Word a, Word b) { return E::load(b) > E::load(a) ? b : a; });
    case Step::scale: return each([=](Bits a, Bits) { return scalar * a; });
    case Step::scale_add: return each([=](Bits a, Bits b) { return scalar * a + b; });
    case Step::divide: return each([=](Word a, Word) { return E::load(a) / divisor; });
  }
}

RANKCHECK_VECTORISED
void run_step(Step step, DType dtype, const Reducer::Settings& settings,
              const Operands& operands) noexcept {
  visit_dtype(dtype, [&]<class E>(E) {
    if constexpr (!E::floating) {
      integer_step<E>(step, settings, operands);
    } else if constexpr (sizeof(typename E::Word) == 1 && E::format.specials != Specials::fnuz) {
      settings.arithmetic.float8_saturates ? float_step<E, true>(step, settings, operands)
                                           : float_step<E, false>(step, settings, operands);
    } else {
      float_step<E, false>(step, settings, operands);
    }
  });
}

}  // namespace

Reducer::Reducer(const Arithmetic& arithmetic, DType dtype, Reduction reduction, int group_size)
    : settings_{arithmetic},
      dtype_(dtype),
      op_(reduction.op),
      premultiplies_(arithmetic.premultiplies(op_, dtype)) {
  if (op_ == ReduceOp::prod) step_ = Step::multiply;
  if (op_ == ReduceOp::min) step_ = Step::min;
  if (op_ == ReduceOp::max) step_ = Step::max;
  if (premultiplies_) {
    double scalar = op_ == ReduceOp::avg ? 1.0 / group_size : reduction.scalar;
    // The scalar reaches the narrower floats by way of float32.
    if (is_floating(dtype) && dtype != DType::float64) scalar = static_cast<float>(scalar);
    settings_.scalar = is_float8(dtype) && arithmetic.float8_saturates
                           ? from_double(dtype, scalar, Overflow::saturate)
                           : from_double(dtype, scalar);
  } else if (op_ == ReduceOp::avg) {
    settings_.divisor = group_size;
  }
}

void Reducer::start(const std::byte* term, std::byte* out, int64_t count) const {
  if (premultiplies_) {
    run_step(Step::scale, dtype_, settings_, {{&term, 1}, term, out, count});
  } else {
    std::memmove(out, term, count * size_bytes(dtype_));
  }
}

void Reducer::absorb(const std::byte* term, const std::byte* received, std::byte* out,
                     int64_t count) const {
  absorb_all({&term, 1}, received, out, count);
}

void Reducer::absorb_all(std::span<const std::byte* const> terms, const std::byte* received,
                         std::byte* out, int64_t count) const {
  run_step(premultiplies_ ? Step::scale_add : step_, dtype_, settings_,
           {terms, received, out, count});
}

void Reducer::merge(const std::byte* own, const std::byte* received, std::byte* out,
                    int64_t count) const {
  run_step(step_, dtype_, settings_, {{&own, 1}, received, out, count});
}

void Reducer::finish(std::byte* result, int64_t count) const {
  if (settings_.divisor > 1)
    run_step(Step::divide, dtype_, settings_, {{&result, 1}, result, result, count});
}

}  // namespace rankcheck
