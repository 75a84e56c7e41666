#pragma once

#include <array>
#include <string_view>

#include "local_tensor/float_format.h"

namespace rankcheck {

/// Element types under PyTorch's names, from the plainest to the most exotic.
enum class DType : uint8_t {
  float32,
  float64,
  bfloat16,
  float16,
  float8_e4m3fn,
  float8_e5m2,
  float8_e4m3fnuz,
  float8_e5m2fnuz,
  int32,
  int64,
  int8,
  uint8,
  boolean,
};

inline constexpr std::array<std::string_view, 13> dtype_names = {"float32",
                                                                 "float64",
                                                                 "bfloat16",
                                                                 "float16",
                                                                 "float8_e4m3fn",
                                                                 "float8_e5m2",
                                                                 "float8_e4m3fnuz",
                                                                 "float8_e5m2fnuz",
                                                                 "int32",
                                                                 "int64",
                                                                 "int8",
                                                                 "uint8",
                                                                 "bool"};

inline constexpr std::array<DType, dtype_names.size()> all_dtypes = [] {
  std::array<DType, dtype_names.size()> all{};
  for (size_t i = 0; i < all.size(); ++i) all[i] = static_cast<DType>(i);
  return all;
}();

inline constexpr std::array<FloatFormat, 8> float_formats = {{
    {8, 23, 127, Specials::ieee, 0x7fc00000, Overflow::nonfinite},
    {11, 52, 1023, Specials::ieee, 0x7ff8000000000000, Overflow::nonfinite},
    {8, 7, 127, Specials::ieee, 0x7fc0, Overflow::nonfinite},
    {5, 10, 15, Specials::ieee, 0x7e00, Overflow::nonfinite},
    {4, 3, 7, Specials::fn, 0x7f, Overflow::saturate},
    {5, 2, 15, Specials::ieee, 0x7f, Overflow::nonfinite},
    {4, 3, 8, Specials::fnuz, 0x80, Overflow::nonfinite},
    {5, 2, 16, Specials::fnuz, 0x80, Overflow::nonfinite},
}};

constexpr std::string_view name(DType dtype) { return dtype_names[static_cast<size_t>(dtype)]; }

constexpr int64_t size_bytes(DType dtype) {
  constexpr std::array<int8_t, dtype_names.size()> sizes = {4, 8, 2, 2, 1, 1, 1, 1, 4, 8, 1, 1, 1};
  return sizes[static_cast<size_t>(dtype)];
}

constexpr bool is_floating(DType dtype) { return dtype < DType::int32; }
constexpr bool is_float8(DType dtype) { return is_floating(dtype) && size_bytes(dtype) == 1; }

/// `dtype` must be floating.
constexpr const FloatFormat& float_format(DType dtype) {
  return float_formats[static_cast<size_t>(dtype)];
}

/// Takes PyTorch's names, with or without `torch.`, and the usual short ones such as `bf16`.
DType parse_dtype(std::string_view text);

}  // namespace rankcheck
