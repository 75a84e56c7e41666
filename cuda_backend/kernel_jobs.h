#pragma once

// What the quantisation kernels do for one element, on CUDA's own conversions. None of
// local_tensor's number formats is used, so that the two are independent. The same code compiles
// for the host.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cmath>
#include <cstdint>
#include <cstring>

namespace rankcheck::cuda {

enum class Format : uint8_t { f32, f64, bf16, f16, e4m3, e5m2 };

template <class To, class From>
__host__ __device__ To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

__host__ __device__ inline __nv_fp8_interpretation_t interpretation(Format float8) {
  return float8 == Format::e4m3 ? __NV_E4M3 : __NV_E5M2;
}

/// A shard, with its TileMap as arrays.
struct TiledShard {
  const void* data;
  Format format;
  int64_t columns;
  const int64_t* row_tiles;
  const int64_t* column_tiles;

  __host__ __device__ int64_t tile(int64_t i) const {
    return row_tiles[i / columns] + column_tiles[i % columns];
  }

  __host__ __device__ float load(int64_t i) const {
    switch (format) {
      case Format::f32: return static_cast<const float*>(data)[i];
      case Format::f64: return static_cast<float>(static_cast<const double*>(data)[i]);
      case Format::bf16: return __bfloat162float(static_cast<const __nv_bfloat16*>(data)[i]);
      case Format::f16: return __half2float(static_cast<const __half*>(data)[i]);
      default:
        return __half2float(
            __nv_cvt_fp8_to_halfraw(static_cast<const uint8_t*>(data)[i], interpretation(format)));
    }
  }
};

/// `maxima` starts as zeros. Magnitudes order as their bits do, with NaN on top.
struct AmaxJob {
  int64_t count;
  TiledShard shard;
  void* maxima;

  template <class Word>
  __host__ __device__ void raise(int64_t tile, Word magnitude) const {
    Word* maximum = static_cast<Word*>(maxima) + tile;
    // A stale read is too low, never too high, so it only costs an atomic.
    if (magnitude <= *maximum) return;
#ifdef __CUDA_ARCH__
    atomicMax(maximum, magnitude);
#else
    *maximum = magnitude;
#endif
  }

  __host__ __device__ void operator()(int64_t i) const {
    if (shard.format == Format::f64) {
      const double value = fabs(static_cast<const double*>(shard.data)[i]);
      raise(shard.tile(i),
            value != value ? 0x7ff8000000000000ULL : same_bits<unsigned long long>(value));
    } else {
      const float value = fabsf(shard.load(i));
      raise(shard.tile(i), value != value ? 0x7fc00000U : same_bits<unsigned>(value));
    }
  }
};

inline constexpr int exponent_bias = 127;
inline constexpr uint8_t nan_exponent = 255;

/// `scales` holds uint8 exponents or float32 ratios, as ScaleRule describes them.
struct ScaleJob {
  int64_t count;
  const void* maxima;
  Format format;
  Format target;
  bool as_exponents;
  void* scales;

  __host__ __device__ void operator()(int64_t i) const {
    const double maximum = format == Format::f64 ? static_cast<const double*>(maxima)[i]
                                                 : static_cast<const float*>(maxima)[i];
    const bool is_e4m3 = target == Format::e4m3;
    if (as_exponents) {
      const auto biased = static_cast<int>(same_bits<uint32_t>(static_cast<float>(maximum)) >> 23);
      const int code = (biased & 0xff) - (is_e4m3 ? 8 : 15);
      static_cast<uint8_t*>(scales)[i] = (biased & 0xff) == 0xff ? nan_exponent
                                         : code < 0              ? 0
                                                                 : code;
    } else {
      const auto ratio = static_cast<float>((is_e4m3 ? 448.0 : 57344.0) / fmax(maximum, 1e-12));
      static_cast<uint32_t*>(scales)[i] =
          maximum != maximum ? 0x7fc00000U : same_bits<uint32_t>(ratio);
    }
  }
};

struct CastJob {
  int64_t count;
  TiledShard shard;
  const void* scales;
  bool as_exponents;
  Format target;
  uint8_t* out;

  __host__ __device__ float multiplier(int64_t tile) const {
    if (!as_exponents) return static_cast<const float*>(scales)[tile];
    const int code = static_cast<const uint8_t*>(scales)[tile];
    return code == nan_exponent ? NAN : ldexpf(1.0F, exponent_bias - code);
  }

  __host__ __device__ void operator()(int64_t i) const {
    const float scaled = shard.load(i) * multiplier(shard.tile(i));
    // CUDA does not say which of the NaNs it gives.
    out[i] = scaled != scaled
                 ? 0x7f
                 : __nv_cvt_float_to_fp8(scaled, __NV_SATFINITE, interpretation(target));
  }
};

}  // namespace rankcheck::cuda
