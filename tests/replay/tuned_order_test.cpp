#include "local_tensor/fold.h"
#include "local_tensor/nccl_order.h"
#include "local_tensor/simulator.h"
#include "tests/replay/support.h"

namespace rankcheck {
namespace {

using testing::ElementsAre;

Profile tuned_nccl(const NcclSettings& settings, int size = 1, const Wiring& wiring = {}) {
  return Profile::tuned(Profile::Base::nccl, {settings, {{Group(size), wiring}}});
}

/// `0-4 ((r1 + r2) + r0)` for each segment.
std::vector<std::string> segments(const Profile& profile, const ReductionSite& site) {
  std::vector<std::string> all;
  for_each_segment(profile, site, [&](Range range, const ReductionTree& tree) {
    all.push_back(fmt::format("{}-{} {}", range.start, range.stop, to_string(tree, ReduceOp::sum)));
  });
  return all;
}

std::vector<int64_t> part_lengths(const NcclSettings& settings, Collective collective, int size,
                                  int64_t count) {
  std::vector<int64_t> lengths;
  for (const Range part : nccl_channel_parts(settings, {collective, Group(size), count, 4})) {
    lengths.push_back(part.length());
  }
  return lengths;
}

LiveReduction simulated_backend(const Profile& profile) {
  return
      [profile](const ReductionSite& site, Reduction reduction, const std::vector<Tensor>& terms) {
        return fold(Reducer(profile.arithmetic(), terms[0].dtype(), reduction, site.group.size()),
                    terms, profile, site);
      };
}

ReductionTree random_tree(int size, std::mt19937& random) {
  std::vector<int> holders = Group(size).ranks();
  ReductionTree tree;
  for (; holders.size() > 1; holders.pop_back()) {
    std::shuffle(holders.begin(), holders.end(), random);
    tree.push_back({holders[0], holders.back()});
  }
  return tree;
}

TEST(TunedProfile, ChunksOfAnAllReduceEndAtTheMembersOfTheRingInTurn) {
  EXPECT_THAT(segments(tuned_nccl({}, 3, {{{0, 2, 1}}}), {Collective::all_reduce, Group(3), 10, 4}),
              ElementsAre("0-4 ((r2 + r1) + r0)", "4-8 ((r1 + r0) + r2)", "8-10 ((r0 + r2) + r1)"));
}

TEST(TunedProfile, AChainToARootStartsAtItsSuccessorInTheRing) {
  const Profile profile = tuned_nccl({}, 3, {{{0, 2, 1}}});
  EXPECT_THAT(segments(profile, {Collective::reduce, Group(3), 5, 4, 2}),
              ElementsAre("0-5 ((r1 + r0) + r2)"));
  EXPECT_THAT(segments(profile, {Collective::reduce_scatter, Group(3), 3, 4}),
              ElementsAre("0-1 ((r2 + r1) + r0)", "1-2 ((r0 + r2) + r1)", "2-3 ((r1 + r0) + r2)"));
}

TEST(TunedProfile, ARingBelongsToItsGroupWhateverTheTag) {
  const Profile profile = tuned_nccl({}, 3, {{{0, 2, 1}}});
  EXPECT_THAT(segments(profile, {Collective::reduce, Group(3).tagged(7), 1, 4}),
              ElementsAre("0-1 ((r2 + r1) + r0)"));
  EXPECT_THAT(segments(profile, {Collective::reduce, Group(3, 1), 1, 4}),
              ElementsAre("0-1 ((r1 + r2) + r0)"));
}

TEST(TunedProfile, EachProtocolHasItsOwnChunk) {
  const auto first = [](const NcclSettings& settings) {
    return segments(tuned_nccl(settings), {Collective::all_reduce, Group(2), 1 << 22, 1})[0];
  };
  EXPECT_EQ(first({}), "0-2097152 (r1 + r0)");
  EXPECT_EQ(first({.protocol = Protocol::ll}), "0-32768 (r1 + r0)");
  EXPECT_EQ(first({.protocol = Protocol::ll128}), "0-576000 (r1 + r0)");
  EXPECT_EQ(first({.buffer_bytes = 100000}), "0-49664 (r1 + r0)");
}

TEST(TunedProfile, ChannelsAreAddedAsACollectiveGrows) {
  const NcclSettings four{.channels = 4};
  EXPECT_THAT(part_lengths(four, Collective::all_reduce, 2, 16383), ElementsAre(16383));
  EXPECT_THAT(part_lengths(four, Collective::all_reduce, 2, 16385), ElementsAre(10240, 6145));
  EXPECT_THAT(part_lengths(four, Collective::all_reduce, 2, 1 << 20),
              ElementsAre(1 << 18, 1 << 18, 1 << 18, 1 << 18));
  EXPECT_THAT(part_lengths(four, Collective::reduce_scatter, 3, 18000), ElementsAre(4104, 1896));
}

TEST(TunedProfile, NewerNcclGivesEachChannelTwiceAsMuch) {
  NcclSettings all{.channels = 4, .channel_bytes = 0};
  EXPECT_THAT(part_lengths(all, Collective::all_reduce, 2, 5000), ElementsAre(2048, 2048, 904));
  all.version = 22902;
  EXPECT_THAT(part_lengths(all, Collective::all_reduce, 2, 5000), ElementsAre(4096, 904));
}

TEST(TunedProfile, TreeIsAChainInANodeAndTwoBinaryTreesAcrossNodes) {
  const auto tree = [](int per_node, int channel, int size) {
    return to_string(nccl_tree({.ranks_per_node = per_node}, {}, channel, size), ReduceOp::sum);
  };
  EXPECT_EQ(tree(0, 0, 4), "(((r3 + r2) + r1) + r0)");
  EXPECT_EQ(tree(1, 0, 4), "((r3 + (r1 + r2)) + r0)");
  EXPECT_EQ(tree(1, 1, 4), "((r0 + (r2 + r1)) + r3)");
  EXPECT_EQ(tree(1, 0, 6), "((r5 + ((r3 + (r1 + r2)) + r4)) + r0)");
  EXPECT_EQ(tree(1, 1, 3), "((r2 + r0) + r1)");
  EXPECT_EQ(tree(2, 0, 6), "((((r3 + r2) + r5) + r4) + (r1 + r0))");
}

TEST(TunedProfile, ItsOrdersIncludeEveryTreeThatItUses) {
  const Wiring wiring{{{0, 2, 1, 3, 4}, {0, 4, 1, 2, 3}}};
  for (const Algorithm algorithm : {Algorithm::ring, Algorithm::tree}) {
    const Profile profile = tuned_nccl({algorithm, Protocol::ll, 3, {}, 0, 22809, 1}, 5, wiring);
    std::vector<ReductionTree> orders(count_orders(profile, Group(5)));
    for (size_t i = 0; i < orders.size(); ++i) orders[i] = nth_order(profile, Group(5), i);
    for (const Collective collective : {Collective::all_reduce, Collective::reduce_scatter}) {
      int64_t covered = 0;
      for_each_segment(profile, {collective, Group(5), 500005, 2},
                       [&](Range range, const auto& tree) {
                         EXPECT_EQ(std::exchange(covered, range.stop), range.start);
                         EXPECT_THAT(orders, testing::Contains(tree));
                       });
      EXPECT_EQ(covered, 500005);
    }
  }
}

TEST(TunedProfile, WhatFitsNoGroupIsRefused) {
  EXPECT_THAT(
      [] {
        tuned_nccl({}, 3, {{{0, 1, 1}}});
      },
      ThrowsMessage<BadInput>(HasSubstr("[0, 1, 1]")));
  EXPECT_THAT(
      [] {
        tuned_nccl({}, 3, {{}, {{{0, 1}, {1, 2}}}});
      },
      ThrowsMessage<BadInput>(HasSubstr("exactly once")));
  EXPECT_THAT([] { tuned_nccl({.channels = 0}); }, ThrowsMessage<BadInput>(HasSubstr("channels")));
  EXPECT_THAT([] { Profile::tuned(Profile::Base::gloo, {{.channels = 2}}); },
              ThrowsMessage<BadInput>(HasSubstr("NCCL's settings")));
}

TEST(TunedProfile, NoTuningIsThePlainProfile) {
  EXPECT_TRUE(tuned_nccl({}, 3).is_plain());
  EXPECT_EQ(tuned_nccl({.channels = 2}), tuned_nccl({.channels = 2}));
  EXPECT_NE(tuned_nccl({.channels = 2}), Profile::nccl());
}

TEST(Learning, AnyTreesAreLearnedWellEnoughToPredictSpecialValues) {
  std::mt19937 random(1);
  for (const Profile::Base base : {Profile::Base::nccl, Profile::Base::gloo}) {
    for (const DType dtype :
         {DType::float64, DType::float32, DType::bfloat16, DType::float8_e5m2}) {
      // 20 members are more than float8 can count in one probe.
      for (const int size : {2, 3, 4, 7, 20}) {
        const ReduceOp op = base == Profile::Base::nccl ? ReduceOp::avg : ReduceOp::max;
        const ReductionSite site{Collective::all_reduce, Group(size), 90,
                                 size_bytes(dtype),      0,           op == ReduceOp::avg};
        const LearnedOrder hidden{{random_tree(size, random), random_tree(size, random)},
                                  {{31, 0}, {40, 1}, {19, 0}}};
        const auto with = [&](const LearnedOrder& order) {
          return simulated_backend(Profile::tuned(base, {.learned = LearnedOrders{{site, order}}}));
        };
        const LearnedOrder learned = learn_order(Profile{base}.arithmetic(), site, with(hidden));
        std::vector<Tensor> terms(size);
        for (Tensor& term : terms) term = random_term(dtype, 90, random(), size < 20);
        EXPECT_EQ(with(learned)(site, op, terms), with(hidden)(site, op, terms))
            << name(base) << " " << name(dtype) << " " << size;
      }
    }
  }
}

TEST(Learning, AWiderAccumulatorFitsNoTree) {
  // The first absorbs nothing, so the probes give it away. The second only fails on other data.
  for (const auto& [width, evidence] : {std::pair{1, "contradict"}, std::pair{4, "mispredict"}}) {
    const auto wide = [](const ReductionSite& site, Reduction, const std::vector<Tensor>& terms) {
      std::vector<double> sums(site.count);
      for (const Tensor& term : terms) {
        for (int64_t i = 0; i < site.count; ++i) sums[i] += term.value(i);
      }
      return Tensor::from_values(terms[0].dtype(), {site.count}, sums);
    };
    const ReductionSite site{Collective::all_reduce, Group(4), 50, width};
    EXPECT_THAT([&] { learn_order(Profile::nccl().arithmetic(), site, wide); },
                ThrowsMessage<NoOrderFits>(AllOf(HasSubstr("NVLS"), HasSubstr(evidence))));
  }
}

TEST(Learning, ALearnedProfileRefusesWhatItDidNotProbe) {
  const ReductionSite site{Collective::all_reduce, Group(3), 4, 4};
  const Profile profile = Profile::tuned(
      Profile::Base::nccl, {.learned = LearnedOrders{{site, {{balanced_tree(3)}, {{4, 0}}}}}});
  const auto run = [&](DType dtype, int64_t count) {
    return simulate({3}, profile,
                    [&](Rank& rank) { rank.world().all_reduce(Tensor::zeros(dtype, {count})); });
  };
  EXPECT_TRUE(run(DType::float32, 4).finished());
  EXPECT_TRUE(run(DType::int32, 5).finished());
  const Outcome outcome = run(DType::float32, 5);
  ASSERT_EQ(outcome.thrown.size(), 3);
  EXPECT_TRUE(outcome.thrown[0].refusal);
  EXPECT_THAT(outcome.thrown[0].message, HasSubstr("does not cover all_reduce of 5 4-byte"));
}

TEST(Probing, EveryRingOfUpToFiveIsFoundUnderRingAndTree) {
  for (const Algorithm algorithm : {Algorithm::ring, Algorithm::tree}) {
    for (const int size : {3, 4, 5}) {
      std::vector<int> ring = Group(size).ranks();
      while (std::next_permutation(ring.begin() + 1, ring.end())) {
        const LiveReduction live = simulated_backend(tuned_nccl({algorithm}, size, {{ring}}));
        EXPECT_EQ(probe_wiring(tuned_nccl({algorithm}), Group(size), live), Wiring{{ring}});
      }
    }
  }
}

TEST(Probing, TheWiringOfTheModelLeavesNothingToRecord) {
  for (const Algorithm algorithm : {Algorithm::ring, Algorithm::tree}) {
    for (const int size : {2, 3, 8}) {
      const Profile profile = tuned_nccl({algorithm, Protocol::simple, 2, {}, 0, 22809, 1});
      EXPECT_EQ(probe_wiring(profile, Group(size), simulated_backend(profile)), Wiring());
    }
  }
}

}  // namespace
}  // namespace rankcheck
