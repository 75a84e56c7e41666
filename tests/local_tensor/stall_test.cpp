#include <cmath>

#include "tests/local_tensor/support.h"

namespace rankcheck {
namespace {

using Calling = std::function<void(const Communicator&)>;

Stall stall_of(int size, const Calling& body) {
  const Outcome outcome =
      simulate({size}, Profile::nccl(), [&](Rank& rank) { body(rank.world()); });
  EXPECT_THAT(outcome.thrown, testing::IsEmpty());
  return outcome.stall.value_or(Stall{{}, {}, "(no stall)"});
}

std::string stall_message(Stall::Kind kind, int size, const Calling& body) {
  const Stall stall = stall_of(size, body);
  EXPECT_EQ(stall.kind, kind) << stall.message;
  return stall.message;
}

std::string mismatch_of(const Calling& body) {
  return stall_message(Stall::Kind::mismatch, 2, body);
}

std::string deadlock_of(const Calling& body) {
  return stall_message(Stall::Kind::deadlock, 2, body);
}

TEST(Mismatch, ShowsBothSidesAndBlamesTheOddRank) {
  const Stall stall =
      stall_of(3, [](auto& world) { world.all_gather(counting({world.rank() == 2 ? 1 : 2})); });
  EXPECT_EQ(stall.kind, Stall::Kind::mismatch);
  EXPECT_EQ(stall.collective, Collective::all_gather);
  EXPECT_EQ(stall.rank, 2);
  EXPECT_EQ(stall.message,
            "ranks disagree on the size: on rank 0, all_gather sends 2 float32, expects 6; on rank "
            "2, all_gather sends 1 float32, expects 3");
  EXPECT_EQ(stall.states.size(), 3U);
}

TEST(Mismatch, BlamesTheOddRankWhereRolesDiffer) {
  const Stall stall =
      stall_of(3, [](auto& world) { world.broadcast(counting({world.rank() == 2 ? 1 : 2}), 0); });
  EXPECT_THAT(stall.message, HasSubstr("on rank 2, broadcast(root 0) sends 0 float32, expects 1"));
  EXPECT_EQ(stall.rank, 2);
}

TEST(Mismatch, EachRankMayPremultiplyByItsOwnScalar) {
  for (const Profile& profile : {Profile::nccl(), Profile::gloo(), Profile::ideal()}) {
    const Outcome outcome = simulate(Mesh{3}, profile, [](Rank& rank) {
      const Tensor term = Tensor::from_values(DType::float32, {1}, {std::pow(10, rank.index())});
      const Reduction scaled(ReduceOp::premul_sum, rank.index() + 2);
      EXPECT_EQ(rank.world().all_reduce(term, scaled).value(0), 432);
    });
    EXPECT_TRUE(outcome.finished());
  }
}

TEST(Mismatch, NamesTheSettingThatDiffers) {
  const Tensor x = counting({2});
  const std::vector<std::pair<std::string, Calling>> cases = {
      {"collective", [&](auto& w) { w.rank() == 0 ? w.barrier() : void(w.all_reduce(x)); }},
      {"dtype", [&](auto& w) { w.all_reduce(w.rank() == 0 ? x : x.reinterpret(DType::int32)); }},
      {"op", [&](auto& w) { w.all_reduce(x, w.rank() == 0 ? ReduceOp::sum : ReduceOp::max); }},
      {"root", [&](auto& w) { w.gather(x, w.rank()); }},
      {"size", [&](auto& w) { w.all_to_all(counting({2 * w.rank()})); }},
      {"size", [&](auto& w) { w.scatter(x, 1 + w.rank(), 0); }}};
  for (const auto& [setting, body] : cases) {
    EXPECT_THAT(mismatch_of(body), HasSubstr("ranks disagree on the " + setting + ":"));
  }
}

TEST(Mismatch, OfSplitsNamesSenderAndReceiver) {
  const Stall stall = stall_of(3, [](auto& world) {
    world.all_to_all(counting({3}), {1, 1, 1}, {1, 1, world.rank() == 0 ? 2 : 1});
  });
  EXPECT_EQ(stall.kind, Stall::Kind::mismatch);
  EXPECT_THAT(stall.message, HasSubstr("rank 2 sends 1 elements to rank 0, which expects 2"));
  EXPECT_EQ(stall.rank, 0);
}

TEST(Mismatch, IsFoundWhereAllRanksExpectTheWrongCount) {
  EXPECT_THAT(mismatch_of([](auto& world) {
                world.execute({Collective::all_gather, counting({2}), 3});
              }),
              HasSubstr("what rank 0 expects does not fit what a group of 2 sends"));
  EXPECT_THAT(mismatch_of([](auto& world) { world.scatter(counting({5}), 2, 1); }),
              HasSubstr("what rank 1 expects does not fit"));
}

TEST(Mismatch, OfAMessageShowsWhatWasSentAndExpected) {
  const auto receiving = [](DType dtype, int64_t count) {
    return mismatch_of([&](auto& world) {
      world.rank() == 0 ? world.send(counting({2}), 1) : void(world.receive(dtype, {count}, 0));
    });
  };
  EXPECT_EQ(receiving(DType::float32, 3),
            "rank 0 sends 2 float32 to rank 1, which expects 3 float32");
  EXPECT_EQ(receiving(DType::int32, 2), "rank 0 sends 2 float32 to rank 1, which expects 2 int32");
}

TEST(Mismatch, IsReportedInWorldRanksEvenIfAMemberNeverComes) {
  EXPECT_THAT(stall_message(Stall::Kind::mismatch, 4,
                            [](auto& world) {
                              if (world.rank() % 2 == 0) return;
                              world.subgroup({3, 0, 1}).all_reduce(counting({world.rank()}));
                            }),
              AllOf(HasSubstr("on rank 3, all_reduce(sum) sends 3"),
                    HasSubstr("on rank 1, all_reduce(sum) sends 1")));
}

TEST(Deadlock, SaysWhoWaitsForWhom) {
  const Stall stall = stall_of(4, [](auto& world) {
    if (world.rank() == 1 || world.rank() == 2) world.barrier();
  });
  EXPECT_EQ(stall.kind, Stall::Kind::deadlock);
  EXPECT_EQ(stall.message, "rank 1 waits forever in barrier for ranks 0, 3");
  ASSERT_EQ(stall.states.size(), 4U);
  EXPECT_EQ(stall.states[0].text, "makes no further call");
  EXPECT_EQ(stall.states[2].text, "waits for ranks 0, 3: barrier");
}

TEST(Deadlock, FollowsFromSendsBecauseNoneIsBuffered) {
  for (const int64_t count : {0, 1}) {
    EXPECT_EQ(deadlock_of([&](auto& world) {
                world.send(counting({count}), 1 - world.rank());
                world.receive(DType::float32, {count}, 1 - world.rank());
              }),
              "rank 0 waits forever in send_receive for rank 1");
  }
}

TEST(Deadlock, FollowsFromSkippingACollectiveOfNoElements) {
  EXPECT_EQ(deadlock_of([](auto& world) {
              if (world.rank() == 1) world.all_reduce(counting({0}));
            }),
            "rank 1 waits forever in all_reduce for rank 0");
}

TEST(Deadlock, FollowsFromEnteringGroupsInOppositeOrders) {
  EXPECT_EQ(deadlock_of([](auto& world) {
              const std::array groups = {world, world.subgroup({1, 0})};
              groups[world.rank()].barrier();
              groups[1 - world.rank()].barrier();
            }),
            "rank 0 waits forever in barrier for rank 1");
}

TEST(Matcher, MatchesQueuedCallsInTheOrderEachRankPostedThem) {
  Matcher matcher(2, Profile::ideal());
  std::deque<Request> requests;
  for (const double value : {1, 2, 10, 20}) {
    matcher.post(requests.emplace_back(
        Request{Group(2), value < 10 ? 0 : 1, {Collective::all_reduce, flat({value}), 1}}));
    EXPECT_EQ(matcher.diagnose().has_value(), value != 20);
  }
  EXPECT_EQ(matcher.completed().size(), 4U);
  EXPECT_THAT(requests[0].results, ElementsAre(flat({11})));
  EXPECT_THAT(requests[1].results, ElementsAre(flat({22})));
}

TEST(Matcher, KeepsDifferentlyTaggedGroupsApart) {
  Matcher matcher(2, Profile::ideal());
  std::array requests = {Request{Group(2), 0}, Request{Group(2).tagged(1), 1}};
  for (Request& request : requests) matcher.post(request);
  EXPECT_THAT(matcher.completed(), testing::IsEmpty());
}

}  // namespace
}  // namespace rankcheck
