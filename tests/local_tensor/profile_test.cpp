// The arithmetic and order of each profile. The Gloo figures were observed on PyTorch's Gloo
// backend; the NCCL ones follow from its source.

#include "tests/local_tensor/support.h"

namespace rankcheck {
namespace {

/// Rank 0's result, where each rank holds `count` copies of its value.
Tensor reduced(const Profile& profile, Reduction reduction, const Values& by_rank,
               DType dtype = DType::float32, int64_t count = 1) {
  const auto body = [&](Rank& rank) {
    return rank.world().all_reduce(flat(Values(count, by_rank[rank.index()]), dtype), reduction);
  };
  return run_ranks({std::ssize(by_rank)}, body, profile)[0];
}

/// For three ranks, which one is last in the chain of each element, as runs `LAST x LENGTH`. Of
/// 2^24 and two ones, both ones count only if the large term is added last.
std::string chain_ends(const Profile& profile, int64_t count,
                       const std::function<Tensor(const Communicator&, const Tensor&)>& call) {
  std::vector<Tensor> sums;
  for (int large = 0; large < 3; ++large) {
    const auto body = [&](Rank& rank) {
      Tensor term = Tensor::uninitialized(DType::float32, {count});
      std::fill_n(reinterpret_cast<float*>(term.mutable_data()), count,
                  rank.index() == large ? 0x1p24F : 1);
      return call(rank.world(), term);
    };
    sums.push_back(run_ranks({3}, body, profile)[0]);
  }
  std::string runs;
  for (int64_t start = 0, stop = 0; start < count; start = stop) {
    int last = 0;
    while (sums.at(last).value(start) != 0x1p24 + 2) ++last;
    const auto* sum = reinterpret_cast<const float*>(sums[last].data());
    while (stop < count && sum[stop] == 0x1p24 + 2) ++stop;
    runs += fmt::format("{}x{} ", last, stop - start);
  }
  return runs;
}

Tensor summed(const Communicator& world, const Tensor& term) { return world.all_reduce(term); }

Tensor scattered(const Communicator& world, const Tensor& term) {
  return world.all_gather(world.reduce_scatter(term));
}

constexpr std::array wide_floats = {DType::float64, DType::float32, DType::float16,
                                    DType::bfloat16};

TEST(Profiles, GiveMinAndMaxOfNanThreeMeanings) {
  for (const DType dtype : wide_floats) {
    for (const ReduceOp op : {ReduceOp::min, ReduceOp::max}) {
      const auto both_orders = [&](const Profile& profile) {
        return fmt::format("{} {}",
                           std::abs(reduced(profile, op, {not_a_number, 5}, dtype).value(0)),
                           std::abs(reduced(profile, op, {5, not_a_number}, dtype).value(0)));
      };
      EXPECT_EQ(both_orders(Profile::ideal()), "nan nan");
      EXPECT_EQ(both_orders(Profile::nccl()), "5 5");
      EXPECT_EQ(both_orders(Profile::gloo()), "nan 5");
    }
  }
}

TEST(Profiles, SumToMinusZeroOnlyIfEveryTermIs) {
  for (const Profile& profile : {Profile::nccl(), Profile::gloo(), Profile::ideal()}) {
    for (const ReduceOp op : {ReduceOp::sum, ReduceOp::avg}) {
      EXPECT_EQ(reduced(profile, op, {-0.0, -0.0, -0.0}), flat({-0.0}));
      EXPECT_EQ(reduced(profile, op, {-0.0, 0.0, -0.0}), flat({0.0}));
    }
  }
}

TEST(Profiles, WrapIntegersAndAverageThemTowardZero) {
  const auto result = [](ReduceOp op, const Values& by_rank, DType dtype) {
    return reduced(Profile::nccl(), op, by_rank, dtype).value(0);
  };
  EXPECT_EQ(result(ReduceOp::sum, {2147483647, 1}, DType::int32), -2147483648.0);
  EXPECT_EQ(result(ReduceOp::prod, {0x1p62, 6}, DType::int64), -0x1p63);
  EXPECT_EQ(result(ReduceOp::avg, {-3, -4}, DType::int32), -3);
  EXPECT_EQ(result(ReduceOp::avg, {100, 100}, DType::int8), -28);
  EXPECT_EQ(result(ReduceOp::max, {-1, 1}, DType::int8), 1);
  EXPECT_EQ(result(ReduceOp::max, {255, 1}, DType::uint8), 255);
}

TEST(IdealProfile, FoldsInRankOrderRoundingEachStep) {
  EXPECT_EQ(chain_ends(Profile::ideal(), 30, summed), "2x30 ");
  EXPECT_EQ(reduced(Profile::ideal(), {}, {256, 1, 1}, DType::bfloat16).value(0), 256);
}

TEST(GlooProfile, CutsATensorIntoOneBlockPerRank) {
  EXPECT_EQ(reduced(Profile::gloo(), {}, {0x1p24, 1, 1}), flat({16777218}));
  EXPECT_EQ(chain_ends(Profile::gloo(), 3, summed), "0x2 1x1 ");
  EXPECT_EQ(chain_ends(Profile::gloo(), 13, summed), "0x6 1x6 2x1 ");
  EXPECT_EQ(chain_ends(Profile::gloo(), 9, scattered), "0x4 1x4 2x1 ");
  // Just over 6 MiB makes 9 segments of 174763 elements.
  EXPECT_EQ(chain_ends(Profile::gloo(), 1572865, summed), "0x524289 1x524289 2x524287 ");
}

TEST(GlooProfile, ANanMidRingErasesTheRanksBeforeIt) {
  EXPECT_EQ(reduced(Profile::gloo(), ReduceOp::max, {1, not_a_number, 3}), flat({1}));
}

TEST(GlooProfile, TheBlocksOwnerWinsATieOfZeros) {
  for (const ReduceOp op : {ReduceOp::min, ReduceOp::max}) {
    EXPECT_EQ(reduced(Profile::gloo(), op, {-0.0, 0.0}, DType::float32, 4),
              flat({-0.0, -0.0, 0.0, 0.0}));
  }
}

TEST(NcclProfile, AllReducesInChunksOfWhole16BytePacks) {
  EXPECT_EQ(chain_ends(Profile::nccl(), 6, summed), "0x4 1x2 ");
  EXPECT_EQ(chain_ends(Profile::nccl(), 25, summed), "0x12 1x12 2x1 ");
  EXPECT_EQ(chain_ends(Profile::nccl(), 3 * 524288 + 10, summed),
            "0x524288 1x524288 2x524288 0x4 1x4 2x2 ");
}

TEST(NcclProfile, EndsAChainAtTheRankThatReceivesIt) {
  EXPECT_EQ(chain_ends(Profile::nccl(), 6, scattered), "0x2 1x2 2x2 ");
  const auto to_root = [](const Communicator& world, const Tensor& term) {
    const Tensor sum = world.reduce(term, ReduceOp::sum, 1);
    return world.broadcast(world.rank() == 1 ? sum : term, 1);
  };
  EXPECT_EQ(chain_ends(Profile::nccl(), 30, to_root), "1x30 ");
}

TEST(Profiles, RunTheirRingsInOppositeDirections) {
  // Ranks 1 and 2 cancel before they can absorb rank 3's term only if they come first.
  const Values terms = {0, 0x1p30, -0x1p30, 1};
  EXPECT_EQ(reduced(Profile::nccl(), {}, terms), flat({1}));
  EXPECT_EQ(reduced(Profile::gloo(), {}, terms), flat({0}));
}

TEST(NcclProfile, PutsMinusZeroBelowPlusZeroAndKeepsSubnormals) {
  for (const Values& zeros : {Values{0.0, -0.0}, Values{-0.0, 0.0}}) {
    EXPECT_EQ(reduced(Profile::nccl(), ReduceOp::max, zeros), flat({0.0}));
    EXPECT_EQ(reduced(Profile::nccl(), ReduceOp::min, zeros), flat({-0.0}));
  }
  EXPECT_EQ(reduced(Profile::nccl(), {}, {0x1p-149, 0x1p-149}).bits(0), 2U);
}

TEST(NcclProfile, ComputesNanWithAllBitsSet) {
  for (const auto& [dtype, nan] : {std::pair<DType, Bits>{DType::float32, 0x7fffffff},
                                   {DType::float16, 0x7fff},
                                   {DType::bfloat16, 0x7fff},
                                   {DType::float8_e5m2, 0x7f}}) {
    EXPECT_EQ(reduced(Profile::nccl(), {}, {infinite, -infinite}, dtype).bits(0), nan);
    EXPECT_EQ(reduced(Profile::nccl(), ReduceOp::max, Values(2, not_a_number), dtype).bits(0), nan);
  }
}

TEST(NcclProfile, ClampsFloat8AtEveryHop) {
  const auto result = [](ReduceOp op, const Values& by_rank, DType dtype = DType::float8_e5m2) {
    return reduced(Profile::nccl(), op, by_rank, dtype).value(0);
  };
  EXPECT_EQ(result(ReduceOp::sum, {-448, 448, 448}, DType::float8_e4m3fn), 0);
  EXPECT_EQ(result(ReduceOp::max, {infinite, 1}), 57344);
  EXPECT_EQ(result(ReduceOp::sum, {-infinite, infinite, 0}), -57344);
  EXPECT_EQ(result(ReduceOp::sum, {infinite}), infinite);
}

TEST(NcclProfile, AveragesByARoundedReciprocal) {
  const auto third = [](DType dtype) {
    return reduced(Profile::nccl(), ReduceOp::avg, {1, 0, 0}, dtype).value(0);
  };
  EXPECT_EQ(third(DType::float8_e4m3fn), 0.34375);
  EXPECT_EQ(third(DType::float8_e5m2), 0.3125);
  EXPECT_EQ(third(DType::float64), 1.0 / 3);
  EXPECT_EQ(reduced(Profile::nccl(), ReduceOp::avg, {5, 0, 0}).bits(0), 0x3fd55556U);
  EXPECT_EQ(reduced(Profile::gloo(), ReduceOp::avg, {5, 0, 0}).bits(0), 0x3fd55555U);
}

TEST(NcclProfile, AveragesTermsWhoseSumOverflows) {
  const Values terms = {60000, 60000};
  EXPECT_EQ(reduced(Profile::nccl(), ReduceOp::avg, terms, DType::float16).value(0), 60000);
  EXPECT_EQ(reduced(Profile::ideal(), ReduceOp::avg, terms, DType::float16).value(0), infinite);
}

TEST(NcclProfile, FusesThePremultiplicationOfLaterRanks) {
  const std::array steps = {0x1p-52, 0x1p-23, 0x1p-9, 0x1p-7};
  for (size_t i = 0; i < steps.size(); ++i) {
    // Rank 1 sends -round(s x s); only a fused step on rank 0 sees what that rounding lost.
    const double s = 1 + steps[i];
    const auto result = [&](const Profile& profile) {
      return reduced(profile, {ReduceOp::premul_sum, s}, {s, -s}, wide_floats[i]).value(0);
    };
    EXPECT_EQ(result(Profile::nccl()), steps[i] * steps[i]);
    EXPECT_EQ(result(Profile::ideal()), 0);
  }
}

TEST(NcclProfile, OneRankCopiesBytesOrMultipliesOnce) {
  const Tensor payload = Tensor::from_bits(DType::float32, {1}, std::array<Bits, 1>{0xffc00123});
  EXPECT_EQ(run_ranks({1}, [&](Rank& rank) { return rank.world().all_reduce(payload); })[0],
            payload);
  EXPECT_EQ(reduced(Profile::nccl(), {ReduceOp::premul_sum, 3}, {2}), flat({6}));
}

}  // namespace
}  // namespace rankcheck
