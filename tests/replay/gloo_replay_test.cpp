#include <netinet/in.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "tests/replay/support.h"

namespace rankcheck {
namespace {

using namespace std::chrono_literals;

/// Real Gloo, on which each group's ring visits the members in another order.
class PermutedGloo final : public Backend {
 public:
  explicit PermutedGloo(const BackendSetup& setup) : gloo_(open_gloo_backend(setup)) {}

  void connect(const Group& group, int index) override {
    gloo_->connect(permuted(group), permuted(group).index_of(group[index]));
  }
  Results execute(const Group& group, int index, Call call) override {
    call.root = permuted(group).index_of(group[call.root]);
    return gloo_->execute(permuted(group), permuted(group).index_of(group[index]), std::move(call));
  }
  void disconnect() override { gloo_->disconnect(); }
  Kernels& kernels() override { return gloo_->kernels(); }
  BackendInfo info() const override { return gloo_->info(); }

 private:
  static Group permuted(const Group& group) {
    std::vector<int> ranks = group.ranks();
    std::swap(ranks[0], ranks[ranks.size() / 2]);
    return Group::of(ranks);
  }

  std::unique_ptr<Backend> gloo_;
};

std::vector<Tensor> sum_and_select(Rank& rank) {
  const Tensor term = random_term(DType::float32, 301, rank.index(), /*specials=*/true);
  const Communicator all = rank.world();
  return {all.all_reduce(term), all.all_reduce(term, ReduceOp::min), all.reduce(term, {}, 1)};
}

class GlooReplay : public testing::Test {
 protected:
  void SetUp() override {
    if (!has_gloo_backend()) GTEST_SKIP() << "not in this build";
  }

  void TearDown() override { EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1) << "a worker is left"; }

  static Rig rig(const RankBody& body, const Prediction& prediction = {.profile = Profile::gloo()},
                 std::chrono::milliseconds timeout = 60s) {
    return {open_gloo_backend, Profile::Base::gloo, body, prediction, {timeout}};
  }

  static Rig permuted_rig(Prediction::Source source) {
    return {[](const BackendSetup& setup) { return std::make_unique<PermutedGloo>(setup); },
            Profile::Base::gloo,
            sum_and_select,
            {source, Profile::gloo()}};
  }

  /// A body in which the worker of rank 1, but not the simulator, does `mischief` first.
  static RankBody with_mischief(const std::function<void()>& mischief) {
    return [mischief, coordinator = getpid()](Rank& rank) {
      if (getpid() != coordinator && rank.index() == 1) mischief();
      return std::vector{rank.world().all_reduce(Tensor::zeros(DType::int32, {64}))};
    };
  }

  static std::string failure_after(const std::function<void()>& mischief,
                                   std::chrono::milliseconds timeout = 60s) {
    Rig doomed = rig(with_mischief(mischief), {.profile = Profile::gloo()}, timeout);
    try {
      return verdict(doomed.replay({3}));
    } catch (const CannotRun& error) {
      EXPECT_EQ(waitpid(-1, nullptr, WNOHANG), -1) << "a worker outlived the failure";
      return error.what();
    }
  }
};

TEST_F(GlooReplay, AWrongProfileIsCaughtAndExplained) {
  const Replayed replayed =
      rig(sum_and_select, {Prediction::Source::given, Profile::ideal()}).replay({4});
  ASSERT_TRUE(replayed.comparison.difference);
  const BackendDifference& difference = *replayed.comparison.difference;
  ASSERT_TRUE(difference.element);
  const auto [index, dtype, simulated, real] = *difference.element;
  EXPECT_EQ(difference.site, "all_reduce");
  EXPECT_EQ(real, replayed.real[difference.rank].outputs[0].bits(index));
  EXPECT_THAT(
      difference.message,
      AllOf(HasSubstr("step 1 of"), HasSubstr(bits_text(dtype, simulated)),
            HasSubstr(bits_text(dtype, real)), HasSubstr("Another reduction order explains"),
            HasSubstr("the profile has (((r0 + r1) + r2) + r3)")));
}

TEST_F(GlooReplay, WrongArithmeticIsExplainedByNoOrder) {
  const auto body = [](Rank& rank) {
    const Tensor term = Tensor::from_values(DType::float8_e5m2, {1}, {57344});
    return std::vector{rank.world().all_reduce(term)};
  };
  EXPECT_THAT(verdict(rig(body, {Prediction::Source::given, Profile::nccl()}).replay({3})),
              AllOf(HasSubstr("inf (0x7c) on the backend"), HasSubstr("No reduction order")));
}

TEST_F(GlooReplay, APermutedRingRaisesNoAlarmOnceProbed) {
  EXPECT_THAT(verdict(permuted_rig(Prediction::Source::given).replay({5})),
              HasSubstr("Another reduction order"));
  Rig probing = permuted_rig(Prediction::Source::probed);
  for (const int size : {2, 3}) EXPECT_EQ(verdict(probing.replay({size})), "same");
  const Replayed replayed = probing.replay({5});
  EXPECT_EQ(verdict(replayed), "same");
  EXPECT_EQ(replayed.profile.tuning().groups,
            (std::map<Group, Wiring>{{Group(5), {{{2, 1, 0, 3, 4}}}}}));
}

TEST_F(GlooReplay, ALearnedProfilePredictsItAndIsProbedOnce) {
  Rig learning = permuted_rig(Prediction::Source::learned);
  const Replayed replayed = learning.replay({5});
  EXPECT_EQ(verdict(replayed), "same");
  EXPECT_EQ(replayed.profile.tuning().learned->size(), 2);
  EXPECT_GT(replayed.counts.probes, 0);
  const Replayed again = learning.replay({5});
  EXPECT_EQ(verdict(again), "same");
  EXPECT_EQ(again.counts.probes, 0);
}

TEST_F(GlooReplay, TheUsualRingLeavesTheProfilePlain) {
  EXPECT_EQ(rig(sum_and_select).replay({4}).profile, Profile::gloo());
}

TEST_F(GlooReplay, WorkersAreReusedAcrossJobsAndWorldSizes) {
  Rig reused = rig([](Rank&) {
    return std::vector{Tensor::from_values(DType::int64, {}, {static_cast<double>(getpid())})};
  });
  const Replayed first = reused.replay({2});
  EXPECT_EQ(reused.replay({3}).real[1].outputs, first.real[1].outputs);
  EXPECT_NE(first.real[0].outputs, first.real[1].outputs);
  EXPECT_THAT(verdict(first), HasSubstr("the output of rank 0"));
}

TEST_F(GlooReplay, AnInputThatDiffersIsNotBlamedOnTheOrder) {
  const auto body = [coordinator = getpid()](Rank& rank) {
    return std::vector{
        rank.world().all_reduce(random_term(DType::float32, 4, getpid() == coordinator))};
  };
  EXPECT_THAT(verdict(rig(body).replay({2})), HasSubstr("not deterministic"));
}

TEST_F(GlooReplay, AJobThatStallsNeverReachesTheWorkers) {
  Rig idle = rig([coordinator = getpid()](Rank& rank) {
    if (getpid() != coordinator) std::abort();
    return std::vector{rank.world().all_gather(Tensor::zeros(DType::int8, {rank.index()}))};
  });
  EXPECT_EQ(idle.replay({2}).status, Replayed::Status::stalls);
}

TEST_F(GlooReplay, ARankThatThrowsInBothRunsIsNoDifference) {
  const auto body = [](Rank& rank) -> std::vector<Tensor> {
    rank.world().barrier();
    if (rank.index() == 1) throw std::runtime_error("too short");
    return {};
  };
  EXPECT_EQ(verdict(rig(body).replay({2})), "same");
}

TEST_F(GlooReplay, AKilledWorkerIsNamed) {
  EXPECT_EQ(failure_after([] { raise(SIGKILL); }), "rank 1 was ended by signal 9 (Killed)");
}

TEST_F(GlooReplay, AWorkerThatExitsIsNamed) {
  EXPECT_EQ(failure_after([] { _exit(7); }), "rank 1 exited with status 7");
}

TEST_F(GlooReplay, AWorkerThatThrowsIsNamed) {
  EXPECT_EQ(failure_after([] { throw std::runtime_error("no disk"); }), "rank 1 failed: no disk");
}

TEST_F(GlooReplay, AStoppedWorkerIsNamedAndNotThoseThatWaitForIt) {
  EXPECT_EQ(failure_after([] { raise(SIGSTOP); }, 2s),
            "rank 1 stopped answering for 2 s (--timeout)");
}

TEST_F(GlooReplay, AWorkerThatNeverCallsIsNamed) {
  EXPECT_THAT(failure_after([] { std::this_thread::sleep_for(1h); }, 2s),
              HasSubstr("rank 1 had not finished computing"));
}

TEST_F(GlooReplay, WorkersHoldNoSocketOffLoopback) {
  const auto body = [](Rank& rank) {
    rank.world().barrier();
    double on_loopback = 0;
    double elsewhere = 0;
    for (int descriptor = 3; descriptor < 256; ++descriptor) {
      sockaddr_in6 address{};
      socklen_t length = sizeof address;
      if (getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &length) != 0) continue;
      const auto* v4 = reinterpret_cast<const sockaddr_in*>(&address);
      if (v4->sin_family == AF_INET)
        ++(ntohl(v4->sin_addr.s_addr) >> 24 == 127 ? on_loopback : elsewhere);
      if (v4->sin_family == AF_INET6)
        ++(IN6_IS_ADDR_LOOPBACK(&address.sin6_addr) ? on_loopback : elsewhere);
    }
    return std::vector{Tensor::from_values(DType::int32, {2}, {on_loopback, elsewhere})};
  };
  for (const RankLog& log : rig(body).replay({3}).real) {
    EXPECT_THAT(log.outputs[0].values(), testing::ElementsAre(testing::Ge(2), 0));
  }
}

}  // namespace
}  // namespace rankcheck
