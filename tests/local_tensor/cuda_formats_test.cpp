#include "tests/local_tensor/exact_format.h"

#if __has_include(<cuda_fp8.h>)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#endif

namespace rankcheck {
namespace {

#if __has_include(<cuda_fp8.h>)

__nv_fp8_interpretation_t cuda_float8(DType dtype) {
  return dtype == DType::float8_e4m3fn ? __NV_E4M3 : __NV_E5M2;
}

float cuda_widen(DType dtype, uint16_t code) {
  if (dtype == DType::bfloat16) return __bfloat162float(__nv_bfloat16_raw{code});
  if (dtype == DType::float16) return __half2float(__half_raw{code});
  return __half2float(__nv_cvt_fp8_to_halfraw(static_cast<uint8_t>(code), cuda_float8(dtype)));
}

Bits cuda_round(DType dtype, float value, __nv_saturation_t mode) {
  if (dtype == DType::bfloat16) return __nv_bfloat16_raw(__float2bfloat16_rn(value)).x;
  if (dtype == DType::float16) return __half_raw(__float2half_rn(value)).x;
  return __nv_cvt_float_to_fp8(value, mode, cuda_float8(dtype));
}

Bits cuda_round(DType dtype, double value, __nv_saturation_t mode) {
  if (dtype == DType::bfloat16) return __nv_bfloat16_raw(__double2bfloat16(value)).x;
  if (dtype == DType::float16) return __half_raw(__double2half(value)).x;
  return __nv_cvt_double_to_fp8(value, mode, cuda_float8(dtype));
}

template <class Wide>
void expect_cuda_rounding(DType dtype, const std::vector<Wide>& inputs) {
  for (const Wide value : inputs) {
    const bool plain = same_value(dtype, from_double(dtype, value, Overflow::nonfinite),
                                  cuda_round(dtype, value, __NV_NOSAT));
    const bool saturated =
        !is_float8(dtype) || same_value(dtype, from_double(dtype, value, Overflow::saturate),
                                        cuda_round(dtype, value, __NV_SATFINITE));
    if (!plain || !saturated) FAIL() << fmt::format("{:a} to {}", value, name(dtype));
  }
}

TEST(CudaHostConversions, AgreeOnEveryEncodingAndRoundingEdge) {
  for (const DType dtype : std::span(narrow_floats).first(4)) {
    const ExactFormat exact(dtype);
    for (Bits code = 0; code < exact.values().size(); ++code) {
      ASSERT_TRUE(identical(to_double(dtype, code), cuda_widen(dtype, code))) << code;
    }
    expect_cuda_rounding(dtype, exact.rounding_edges<float>());
    expect_cuda_rounding(dtype, exact.rounding_edges<double>());
    expect_cuda_rounding(DType::float8_e4m3fn, exact.values());
    expect_cuda_rounding(DType::float8_e5m2, exact.values());
  }
}

#else

TEST(CudaHostConversions, AgreeOnEveryEncodingAndRoundingEdge) {
  GTEST_SKIP() << "the CUDA toolkit's headers are not installed";
}

#endif

}  // namespace
}  // namespace rankcheck
