#include "properties/seeded.h"

#include <set>

#include "local_tensor/cast.h"
#include "local_tensor/slicing.h"
#include "tests/properties/support.h"

namespace rankcheck {
namespace {

// From tests/cli/test_seeds.py, which follows the manual's definition. Stored cases rely on these.
TEST(Seeded, ValuesAreFrozen) {
  const std::map<DType, std::array<Bits, 3>> frozen = {
      {DType::float32, {0x3d92f18f, 0xbe4299f5, 0x3da7aef1}},
      {DType::float64, {0x3fb25e31e3fffde2, 0xbfc8533eb45666f9, 0x3fb4f5de2bdfc035}},
      {DType::bfloat16, {0x3d93, 0xbe43, 0x3da8}},
      {DType::float16, {0x2c98, 0xb215, 0x2d3d}},
      {DType::float8_e4m3fn, {0x19, 0xa4, 0x1a}},
      {DType::float8_e5m2, {0x2d, 0xb2, 0x2d}},
      {DType::float8_e4m3fnuz, {0x21, 0xac, 0x22}},
      {DType::float8_e5m2fnuz, {0x31, 0xb6, 0x31}},
      {DType::int32, {0x125e, 0xffffcf5a, 0x14f5}},
      {DType::int64, {0x125e, 0xffffffffffffcf5a, 0x14f5}},
      {DType::int8, {0x69, 0xa2, 0xc}},
      {DType::uint8, {0xc8, 0x41, 0xe6}},
      {DType::boolean, {0x0, 0x1, 0x0}},
  };
  for (const DType dtype : all_dtypes) {
    const Tensor tensor = seeded_tensor(dtype, {100001}, 7, 1, 2);
    EXPECT_EQ((std::array{tensor.bits(0), tensor.bits(1), tensor.bits(100000)}), frozen.at(dtype))
        << name(dtype);
  }
}

TEST(Seeded, ValuesAreFiniteAndNeighboursDiffer) {
  for (const DType dtype : all_dtypes) {
    const Tensor tensor = seeded_tensor(dtype, {200000 / sanitizer_divisor}, 1, 0, 0);
    EXPECT_FALSE(has_nonfinite(tensor)) << name(dtype);
    const std::vector<double> values = tensor.values();
    EXPECT_EQ(std::adjacent_find(values.begin(), values.end()), values.end()) << name(dtype);
  }
}

TEST(Seeded, ShardsOfALargeWeightHaveDifferentMaxima) {
  const Tensor weight = seeded_tensor(DType::bfloat16, {4096, 1024}, 1, 0, 0);
  for (const int dim : {0, 1}) {
    std::set<double> maxima;
    for (const Tensor& shard :
         LocalTensor::distribute({&weight, 1}, Mesh{4}, {Placement::shard(dim)}).ranks) {
      maxima.insert(cpu_kernels().amax(shard, {1, {0}, {{shard.numel(), 0}}}).value(0));
    }
    EXPECT_EQ(maxima.size(), 4) << dim;
  }
}

}  // namespace
}  // namespace rankcheck
