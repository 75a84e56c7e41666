#include "local_tensor/quantize.h"

#include "tests/local_tensor/shards.h"

namespace rankcheck {
namespace {

ShardedTensor own_part(const Rank& rank, const Tensor& whole, const Placements& placements) {
  return {shard_of(whole, rank.mesh(), placements, rank.index()), whole.shape(), placements};
}

TEST(FlatAllGather, RebuildsParametersOfMixedDtypesAndPlacements) {
  const std::vector<Tensor> wholes = {
      counting({5, 3}, 1, DType::uint8), counting({1, 7}, 1, DType::bfloat16),
      counting({0, 2}, 1, DType::int32), counting({7, 2, 2}, 1, DType::float64)};
  for (const Mesh& mesh : {Mesh{1}, Mesh{4}, Mesh{3, 2}}) {
    const std::vector<Placements> all = every_placement(mesh, "R, S(0), S(1), _S(0,2)");
    for (size_t first = 0; first < all.size(); ++first) {
      for (const size_t step : {0, 1, 7}) {
        ASSERT_TRUE(finished(simulate(mesh, Profile::nccl(), [&](Rank& rank) {
          std::vector<ShardedTensor> parts(wholes.size());
          for (size_t i = 0; i < wholes.size(); ++i) {
            parts[i] = own_part(rank, wholes[i], all[(first + i * step) % all.size()]);
          }
          EXPECT_EQ(flat_all_gather(rank, parts), wholes);
        })));
      }
    }
  }
}

TEST(FlatAllGather, SendsPaddedShardsBackToBackAndBytesOnlyForMixedDtypes) {
  const auto last_message = [](DType second) {
    const auto body = [&](Rank& rank) {
      const Placements rows = {Placement::shard(0)};
      flat_all_gather(rank, {own_part(rank, counting({3}, 1, DType::int8), rows),
                             own_part(rank, counting({2}, 8, second), rows)});
    };
    const Outcome outcome = simulate({2}, Profile::nccl(), body, TraceDetail::data);
    EXPECT_EQ(outcome.trace.size(), 1U);
    return outcome.trace.at(0).calls.at(1).input;
  };
  EXPECT_EQ(last_message(DType::int8), flat({3, 0, 9}, DType::int8));
  EXPECT_EQ(last_message(DType::int32), flat({3, 0, 9, 0, 0, 0}, DType::uint8));
}

TEST(FlatAllGather, UnpaddedMessagesMismatchWhereRowsDoNotDivide) {
  const auto gather_rows = [](int64_t rows) {
    return simulate({3}, Profile::nccl(), [&](Rank& rank) {
      flat_all_gather(rank, {own_part(rank, counting({rows, 3}), {Placement::shard(0)})},
                      [](const Cut&, int64_t own_length) { return own_length; });
    });
  };
  EXPECT_TRUE(finished(gather_rows(6)));
  EXPECT_THAT(gather_rows(5).stall.value_or(Stall{}).message,
              HasSubstr("on rank 2, all_gather sends 3 float32, expects 9"));
}

void expect_shards_quantise_as_the_whole(const Mesh& mesh, const Tensor& weight,
                                         const Recipe& recipe, std::string_view choices) {
  const Quantized whole = quantize(cpu_kernels(), weight, recipe);
  for (const Placements& placements : every_placement(mesh, choices)) {
    ASSERT_TRUE(finished(simulate(mesh, Profile::nccl(), [&](Rank& rank) {
      const ShardQuantizer quantizer(rank, own_part(rank, weight, placements), recipe);
      const auto [data, scales] = quantizer.cast(quantizer.reduce_amax(quantizer.local_amax()));
      EXPECT_EQ(flat_all_gather(rank, {data, scales}), (std::vector{whole.data, whole.scales}))
          << to_string(weight) << " " << to_string(placements) << " "
          << scaling_names[static_cast<size_t>(recipe.scaling)];
    })));
  }
}

TEST(ShardQuantizer, GivesTheBytesAndScalesOfTheWhole) {
  for (const Scaling scaling :
       {Scaling::tensorwise, Scaling::rowwise, Scaling::blockwise, Scaling::mx}) {
    const Recipe recipe{DType::float8_e4m3fn, scaling, 2, 3};
    const auto expect = [&](const Tensor& weight, std::string_view choices) {
      expect_shards_quantise_as_the_whole({4}, weight, recipe, choices);
      expect_shards_quantise_as_the_whole({2, 3}, weight, recipe, choices);
    };
    for (const DType dtype : {DType::bfloat16, DType::float64}) {
      Tensor weight = counting({5, 7}, -20.5, dtype);
      expect(weight, "R, S(0), S(1), _S(0,2), _S(1,2)");
      weight.set_bits(3, from_double(dtype, -infinite));
      weight.set_bits(33, from_double(dtype, not_a_number) | float_format(dtype).sign_bit());
      expect(weight, "S(0), S(1)");
    }
    expect(counting({3, 1, 4}), "S(0), S(1), S(2)");
    expect(counting({0, 4}), "S(0), S(1)");
    expect(counting({3, 0}), "S(0), S(1)");
    expect(counting({7}), "S(0)");
    expect(counting({}), "R");
  }
}

TEST(Quantize, TensorwiseScalesOfZeroAndInfinity) {
  const auto scale = [](const Values& values) {
    return quantize(cpu_kernels(), flat(values, DType::bfloat16), {}).scales.value(0);
  };
  EXPECT_EQ(scale({0, 0}), 447999985582080);
  EXPECT_EQ(scale({1, infinite}), 0);
}

TEST(Quantize, MxStoresTheNanCodeForANonfiniteBlock) {
  const Quantized result =
      quantize(cpu_kernels(), flat({1, infinite, not_a_number, 1, 1, -1.99, 0}),
               {DType::float8_e4m3fn, Scaling::mx, 1, 2});
  EXPECT_THAT(result.scales.values(), ElementsAre(255, 255, 127 - 8, 0));
  EXPECT_THAT(result.data.reinterpret(DType::uint8).values(),
              ElementsAre(0x7f, 0x7f, 0x7f, 0x7f, 0x78, 0xfe, 0));
}

TEST(Quantize, MxDividesByTheSmallestScaleToo) {
  const Quantized result =
      quantize(cpu_kernels(), flat({0x1p-125}), {DType::float8_e4m3fn, Scaling::mx});
  EXPECT_THAT(result.scales.values(), ElementsAre(0));
  EXPECT_THAT(result.data.values(), ElementsAre(4));
}

TEST(Quantize, BlocksAtTheFarEdgesAreCutShort) {
  const Tensor weight = flat({1, 2, 4, -8, 1, 1, 1, 16, 32}).reshape({3, 3});
  const Quantized result =
      quantize(cpu_kernels(), weight, {DType::float8_e4m3fn, Scaling::blockwise, 2, 2});
  EXPECT_EQ(result.scales, flat({56, 112, 28, 14}).reshape({2, 2}));
  EXPECT_THAT(result.data.values(), ElementsAre(56, 112, 448, -448, 56, 112, 28, 448, 448));
}

TEST(Quantize, TilesMayStraddleTheKernelsStagingBuffer) {
  Values values(3000);
  for (int i = 0; i < 3000; ++i) values[i] = std::ldexp(1.0, i / 300);
  const Quantized result =
      quantize(cpu_kernels(), flat(values).reshape({10, 300}), {.scaling = Scaling::rowwise});
  EXPECT_EQ(result.data.values(), Values(3000, 448));
}

TEST(Kernels, RefuseWhatTheyCannotCompute) {
  Kernels& kernels = cpu_kernels();
  EXPECT_THAT(thrown_by([&] { kernels.amax(counting({0, 128}), {}); }), HasSubstr("no elements"));
  EXPECT_THAT(thrown_by([&] { kernels.amax(counting({2}), {}); }), HasSubstr("does not fit"));
  EXPECT_THAT(thrown_by([&] { quantize(kernels, flat({1}, DType::int8), {}); }),
              HasSubstr("needs a floating tensor"));
  EXPECT_THAT(thrown_by([&] { quantize(kernels, flat({1}), {DType::float16}); }),
              HasSubstr("needs a float8 target"));
  EXPECT_THAT(thrown_by([&] { quantize(kernels, flat({1}), {.block_rows = 0}); }),
              HasSubstr("holds nothing"));
}

}  // namespace
}  // namespace rankcheck
