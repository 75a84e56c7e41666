#include <cmath>

#include "local_tensor/cast.h"
#include "local_tensor/element.h"
#include "local_tensor/kernels.h"
#include "local_tensor/scalar.h"

namespace rankcheck {
namespace {

constexpr uint8_t nan_exponent = 255;
constexpr int exponent_bias = 127;

/// Magnitudes order as their bits do, with NaN on top, so the maximum is an integer one.
RANKCHECK_VECTORISED
void find_maxima(const Tensor& tensor, const TileMap& tiles, std::byte* out) noexcept {
  visit_dtype(tensor.dtype(), [&]<class E>(E) {
    if constexpr (E::floating) {
      using Word = typename E::Word;
      using Out = FloatElement<sizeof(Word) == 8 ? DType::float64 : DType::float32>;
      constexpr auto sign_bit = static_cast<Word>(E::format.sign_bit());
      constexpr bool fnuz = E::format.specials == Specials::fnuz;
      tiles.for_each_stretch([&](int64_t first, int64_t length, int64_t tile) {
        const Word* stretch = words<E>(tensor.data()) + first;
        Word largest = 0;
        for (int64_t i = 0; i < length; ++i) {
          const bool lone_nan = fnuz && stretch[i] == sign_bit;
          largest = std::max<Word>(largest, lone_nan ? sign_bit : stretch[i] & (sign_bit - 1));
        }
        auto& maximum = words<Out>(out)[tile];
        maximum = std::max(maximum, Out::store(E::load(largest)));
      });
    }
  });
}

float multiplier_at(const Tensor& scales, int64_t tile) {
  if (scales.dtype() == DType::float32) {
    return std::bit_cast<float>(words<FloatElement<DType::float32>>(scales.data())[tile]);
  }
  const int code = std::to_integer<int>(scales.data()[tile]);
  if (code == nan_exponent) return std::numeric_limits<float>::quiet_NaN();
  // 2^-127 is subnormal, so it has no exponent field of its own.
  if (code == 2 * exponent_bias) return 0x1p-127F;
  return std::bit_cast<float>(WideFormat<float>::power_of_two(exponent_bias - code));
}

RANKCHECK_VECTORISED
void apply_scale(float* values, int64_t count, float multiplier) noexcept {
  for (int64_t i = 0; i < count; ++i) values[i] *= multiplier;
}

/// Weights are mostly bfloat16, which widens by a shift and so needs no staging.
RANKCHECK_VECTORISED
void cast_bfloat16(const Tensor& tensor, const Tensor& scales, const TileMap& tiles, DType target,
                   std::byte* out) noexcept {
  using From = FloatElement<DType::bfloat16>;
  visit_dtype(target, [&]<class To>(To) {
    if constexpr (To::floating && sizeof(typename To::Word) == 1) {
      tiles.for_each_stretch([&](int64_t first, int64_t length, int64_t tile) {
        const auto convert = [multiplier = multiplier_at(scales, tile)](uint32_t word) {
          return To::round(From::load(word) * multiplier, Overflow::saturate);
        };
        map_narrowing(words<To>(out) + first, length, convert, words<From>(tensor.data()) + first);
      });
    }
  });
}

class CpuKernels final : public Kernels {
  void run_amax(const Tensor& tensor, const TileMap& tiles, Tensor& out) override {
    find_maxima(tensor, tiles, out.mutable_data());
  }

  void run_scale(const Tensor& amax, DType target, Tensor& out) override {
    const double largest = to_double(target, highest(target));
    for (int64_t tile = 0; tile < amax.numel(); ++tile) {
      const double value = amax.value(tile);
      if (out.dtype() == DType::float32) {
        out.set_bits(tile, from_double(DType::float32, largest / std::max(value, 1e-12)));
        continue;
      }
      const auto narrow = static_cast<float>(value);
      const auto biased = static_cast<int>(std::bit_cast<uint32_t>(narrow) >> 23 & 0xff);
      out.set_bits(
          tile, std::isfinite(narrow) ? std::max(biased - std::ilogb(largest), 0) : nan_exponent);
    }
  }

  void run_cast(const Tensor& tensor, const Tensor& scales, const TileMap& tiles,
                Tensor& out) override {
    if (tensor.dtype() == DType::bfloat16)
      return cast_bfloat16(tensor, scales, tiles, out.dtype(), out.mutable_data());
    std::array<float, staging_elements> staged;
    Range loaded{0, 0};
    tiles.for_each_stretch([&](int64_t first, int64_t length, int64_t tile) {
      const float multiplier = multiplier_at(scales, tile);
      for (const int64_t stop = first + length; first < stop;) {
        if (first == loaded.stop) {
          loaded = {first, std::min(first + staging_elements, tensor.numel())};
          load_elements(tensor.dtype(), tensor.data(first), loaded.length(), staged.data());
        }
        const int64_t count = std::min(stop, loaded.stop) - first;
        apply_scale(&staged[first - loaded.start], count, multiplier);
        first += count;
        if (first == loaded.stop) {
          store_elements(out.dtype(), staged.data(), loaded.length(),
                         out.mutable_data(loaded.start), Overflow::saturate);
        }
      }
    });
  }
};

}  // namespace

Kernels& cpu_kernels() {
  static CpuKernels kernels;
  return kernels;
}

}  // namespace rankcheck
