#include "tests/local_tensor/support.h"

namespace rankcheck {
namespace {

using PerRank = std::vector<Values>;

/// What each of three ranks gets, where rank r holds `count` values from 10 r + 1 on.
PerRank on_three(int64_t count,
                 const std::function<Tensor(const Communicator&, const Tensor&)>& call) {
  PerRank results;
  for (const Tensor& result : run_ranks({3}, [&](Rank& rank) {
         return call(rank.world(), counting({count}, 10 * rank.index() + 1));
       })) {
    results.push_back(result.values());
  }
  return results;
}

TEST(Communicator, AllReducesWithEveryOpInEveryProfileAndDtype) {
  const std::vector<std::pair<Reduction, Values>> expected = {
      {ReduceOp::sum, {4, 8}}, {ReduceOp::prod, {0, 8}}, {ReduceOp::min, {0, 1}},
      {ReduceOp::max, {2, 4}}, {ReduceOp::avg, {1, 2}},  {{ReduceOp::premul_sum, 2}, {8, 16}}};
  const PerRank inputs = {{2, 1}, {0, 1}, {1, 2}, {1, 4}};
  for (const Profile& profile : {Profile::nccl(), Profile::gloo(), Profile::ideal()}) {
    for (const DType dtype : all_dtypes) {
      for (const auto& pair : expected) {
        if (!profile.refusal(dtype, pair.first.op).empty()) continue;
        const auto body = [&](Rank& rank) {
          return rank.world().all_reduce(flat(inputs[rank.index()], dtype), pair.first);
        };
        EXPECT_THAT(run_ranks({4}, body, profile), testing::Each(flat(pair.second, dtype)))
            << name(profile.base) << " " << name(pair.first.op);
      }
    }
  }
}

TEST(Communicator, ReducesToTheRootAlone) {
  EXPECT_EQ(on_three(2, [](auto& world, auto& x) { return world.reduce(x, ReduceOp::sum, 1); }),
            (PerRank{{}, {33, 36}, {}}));
}

TEST(Communicator, ReduceScatterGivesEachRankItsPart) {
  EXPECT_EQ(on_three(6, [](auto& world, auto& x) { return world.reduce_scatter(x); }),
            (PerRank{{33, 36}, {39, 42}, {45, 48}}));
}

TEST(Communicator, GathersInRankOrder) {
  const Values all = {1, 2, 11, 12, 21, 22};
  EXPECT_EQ(on_three(2, [](auto& world, auto& x) { return world.all_gather(x); }), PerRank(3, all));
  EXPECT_EQ(on_three(2, [](auto& world, auto& x) { return world.gather(x, 2); }),
            (PerRank{{}, {}, all}));
}

TEST(Communicator, ScattersAndBroadcastsFromTheRoot) {
  EXPECT_EQ(on_three(6, [](auto& world, auto& x) { return world.scatter(x, 2, 1); }),
            (PerRank{{11, 12}, {13, 14}, {15, 16}}));
  EXPECT_EQ(on_three(2, [](auto& world, auto& x) { return world.broadcast(x, 2); }),
            PerRank(3, {21, 22}));
}

TEST(Communicator, AllToAllTransposesEqualOrGivenSplits) {
  EXPECT_EQ(on_three(3, [](auto& world, auto& x) { return world.all_to_all(x); }),
            (PerRank{{1, 11, 21}, {2, 12, 22}, {3, 13, 23}}));
  const std::vector<Indices> sent = {{0, 1, 2}, {0, 3, 0}, {0, 2, 1}};
  const std::vector<Indices> expected = {{0, 0, 0}, {1, 3, 2}, {2, 0, 1}};
  EXPECT_EQ(on_three(3,
                     [&](auto& world, auto& x) {
                       return world.all_to_all(x, sent[world.rank()], expected[world.rank()]);
                     }),
            (PerRank{{}, {1, 11, 12, 13, 21, 22}, {2, 3, 23}}));
}

TEST(Communicator, KeepsShapesWhereItSaysSo) {
  for (const Shape& shape : {Shape{}, Shape{2, 0}, Shape{2, 3}}) {
    const auto body = [&](Rank& rank) {
      const Communicator world = rank.world();
      const Tensor tensor = world.broadcast(world.all_reduce(counting(shape), ReduceOp::max), 1);
      return world.reduce(tensor, ReduceOp::min, 0);
    };
    EXPECT_EQ(run_ranks({2}, body)[0], counting(shape));
  }
}

TEST(Communicator, PassesMessagesAlongAChain) {
  EXPECT_EQ(on_three(2,
                     [](auto& world, Tensor x) {
                       if (world.rank() < 2) x = world.receive(x.dtype(), {2}, world.rank() + 1);
                       if (world.rank() > 0) world.send(x, world.rank() - 1);
                       return x;
                     }),
            PerRank(3, {21, 22}));
}

TEST(Communicator, GroupedMessagesProgressTogetherAndMatchInOrder) {
  const auto rotate = [](const Communicator& world, const Tensor& x) {
    const int self = world.rank();
    const int next = (self + 1) % 3;
    const int previous = (self + 2) % 3;
    return concatenate(world.send_receive(
        {{next, x.view(1, {1})}, {self, x}, {next, x.view(0, {1})}},
        {{previous, x.dtype(), {}}, {previous, x.dtype(), {1}}, {self, x.dtype(), {2, 1}}}));
  };
  EXPECT_EQ(on_three(2, rotate), (PerRank{{22, 21, 1, 2}, {2, 1, 11, 12}, {12, 11, 21, 22}}));
}

TEST(Communicator, AnUnsortedSubgroupCountsByPosition) {
  const auto in_subgroups = [](const Communicator& world, const Tensor& x) {
    const Communicator shuffled = world.subgroup({2, 0, 1});
    std::vector<Tensor> parts = {shuffled.all_gather(x), shuffled.broadcast(x, 0)};
    if (world.rank() != 0) parts.push_back(shuffled.subgroup({2, 0}).all_gather(x));
    return concatenate(parts);
  };
  EXPECT_EQ(on_three(1, in_subgroups),
            (PerRank{{21, 1, 11, 21}, {21, 1, 11, 21, 11, 21}, {21, 1, 11, 21, 11, 21}}));
}

TEST(Communicator, MeshDimsFormSeparateGroups) {
  const std::vector<Tensor> results = run_ranks({2, 2, 2}, [](Rank& rank) {
    const Tensor own = counting({}, rank.index());
    return concatenate(
        std::array{rank.along(1).all_gather(own), rank.along({0, 2}).all_gather(own)});
  });
  EXPECT_EQ(results[1], flat({1, 3, 0, 1, 4, 5}));
  EXPECT_EQ(results[6], flat({4, 6, 2, 3, 6, 7}));
}

TEST(Communicator, WritingASharedResultLeavesOtherRanksAlone) {
  EXPECT_EQ(on_three(1,
                     [](auto& world, auto& x) {
                       Tensor all = world.all_gather(x);
                       all.set_bits(world.rank(), 0);
                       return all;
                     }),
            (PerRank{{0, 11, 21}, {1, 0, 21}, {1, 11, 0}}));
}

TEST(Communicator, RefusesCallsThatNoPeerCouldMatch) {
  EXPECT_TRUE(finished(simulate({2}, Profile::nccl(), [](Rank& rank) {
    const Communicator world = rank.world();
    const Tensor x = counting({3});
    const auto expect_refused = [](const char* cause, const std::function<void()>& call) {
      EXPECT_THAT(thrown_by(call), HasSubstr(cause));
    };
    expect_refused("root 2 is outside a group of 2", [&] { world.broadcast(x, 2); });
    expect_refused("peer -1 is outside", [&] { world.send(x, -1); });
    expect_refused("negative size", [&] { world.receive(DType::int8, {-1}, 0); });
    expect_refused("cannot expect -1", [&] { world.scatter(x, -1, 0); });
    expect_refused("3 elements do not divide among 2", [&] { world.reduce_scatter(x); });
    expect_refused("3 elements do not divide among 2", [&] { world.all_to_all(x); });
    expect_refused("add up to 3, not 2 that add up to 2", [&] {
      world.all_to_all(x, {1, 1}, {1, 1});
    });
    expect_refused("split -1 is negative", [&] { world.all_to_all(x, {4, -1}, {1, 1}); });
    expect_refused("is not in it", [&] { world.subgroup({1 - world.rank()}); });
    expect_refused("distinct", [&] { world.subgroup({0, 1, 0}); });
  })));
}

}  // namespace
}  // namespace rankcheck
