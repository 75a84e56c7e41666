// The CUDA kernels against the simulator's: as loops on the host, and on a GPU where there is one.

#include "cuda_backend/device_kernels.h"

#include <numeric>

#include "local_tensor/quantize.h"
#include "tests/replay/mock/host_device.h"
#include "tests/replay/support.h"

namespace rankcheck {
namespace {

constexpr std::array cuda_targets = {DType::float8_e4m3fn, DType::float8_e5m2};

Tensor every_encoding(DType dtype) {
  std::vector<Bits> codes(size_t{1} << (8 * size_bytes(dtype)));
  std::iota(codes.begin(), codes.end(), 0);
  return Tensor::from_bits(dtype, {std::ssize(codes)}, codes);
}

std::string first_difference(const Tensor& actual, const Tensor& expected) {
  if (actual == expected) return "";
  for (int64_t i = 0; i < expected.numel(); ++i) {
    if (actual.bits(i) == expected.bits(i)) continue;
    return fmt::format("element {} is {:#x}, not {:#x}", i, actual.bits(i), expected.bits(i));
  }
  return "another dtype or shape";
}

class CudaKernels : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      device_ = GetParam() == "gpu" ? cuda::open_gpu(0) : std::make_unique<HostDevice>();
    } catch (const CannotRun& error) {
      if (gpu_required()) throw;
      GTEST_SKIP() << error.what();
    }
    kernels_.emplace(*device_);
  }

  std::unique_ptr<cuda::Device> device_;
  std::optional<cuda::DeviceKernels> kernels_;
};

TEST_P(CudaKernels, EveryEightAndSixteenBitValueCastsAlike) {
  const std::array scales = {Tensor::from_values(DType::float32, {1}, {1}),
                             Tensor::from_values(DType::float32, {1}, {0.3712}),
                             Tensor::from_values(DType::uint8, {1}, {0}),
                             Tensor::from_values(DType::uint8, {1}, {254}),
                             Tensor::from_values(DType::uint8, {1}, {255})};
  for (const DType dtype : {DType::bfloat16, DType::float16, cuda_targets[0], cuda_targets[1]}) {
    const Tensor all = every_encoding(dtype);
    const TileMap one_tile{1, {0}, {{all.numel(), 0}}};
    for (const DType target : cuda_targets) {
      for (const Tensor& scale : scales) {
        EXPECT_EQ(first_difference(kernels_->cast(all, scale, one_tile, target),
                                   cpu_kernels().cast(all, scale, one_tile, target)),
                  "")
            << name(dtype) << " to " << name(target) << " by " << to_string(scale);
      }
    }
  }
  EXPECT_EQ(kernels_->launches(), 40);
}

TEST_P(CudaKernels, EveryBfloat16MagnitudeGivesTheSameScale) {
  const Tensor all = every_encoding(DType::bfloat16);
  TileMap own_tiles{all.numel(), std::vector<int64_t>(all.numel()), {{1, 0}}};
  std::iota(own_tiles.row_tiles.begin(), own_tiles.row_tiles.end(), 0);
  const Tensor amax = kernels_->amax(all, own_tiles);
  EXPECT_EQ(first_difference(amax, cpu_kernels().amax(all, own_tiles)), "");
  for (const DType target : cuda_targets) {
    for (const ScaleRule rule : {ScaleRule::ratio, ScaleRule::exponent}) {
      EXPECT_EQ(first_difference(kernels_->scale(amax, target, rule),
                                 cpu_kernels().scale(amax, target, rule)),
                "");
    }
  }
}

TEST_P(CudaKernels, EveryScalingQuantisesAlike) {
  for (const DType dtype : {DType::float64, DType::float32, DType::bfloat16, DType::float16}) {
    for (size_t scaling = 0; scaling < scaling_names.size(); ++scaling) {
      for (const bool specials : {false, true}) {
        const Tensor weight = random_term(dtype, 1554, scaling, specials).reshape({2, 21, 37});
        const Recipe recipe{cuda_targets[scaling % 2], static_cast<Scaling>(scaling), 2, 3};
        const Quantized actual = quantize(*kernels_, weight, recipe);
        const Quantized expected = quantize(cpu_kernels(), weight, recipe);
        SCOPED_TRACE(fmt::format("{} {}", name(dtype), scaling_names[scaling]));
        EXPECT_EQ(first_difference(actual.scales, expected.scales), "");
        EXPECT_EQ(first_difference(actual.data, expected.data), "");
      }
    }
  }
}

TEST_P(CudaKernels, ATensorWithMoreElementsThanThreadsIsCovered) {
  Tensor weight = Tensor::zeros(DType::float32, {(1 << 20) + 3});
  weight.set_bits(weight.numel() - 1, from_double(DType::float32, -3));
  EXPECT_EQ(first_difference(quantize(*kernels_, weight, {}).data,
                             quantize(cpu_kernels(), weight, {}).data),
            "");
}

INSTANTIATE_TEST_SUITE_P(Devices, CudaKernels, testing::Values("host", "gpu"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace rankcheck
