#include <csignal>
#include <thread>

#include "local_tensor/fiber.h"
#include "tests/local_tensor/support.h"

namespace rankcheck {
namespace {

Outcome simulate_ranks(int size, const std::function<void(Rank&)>& body) {
  return simulate({size}, Profile::nccl(), body);
}

struct AtExit {
  std::function<void()> action;
  ~AtExit() noexcept(false) { action(); }
};

TEST(Simulator, RunsEachRankUntilItBlocksInAFixedOrder) {
  for (int repeat = 0; repeat < 2; ++repeat) {
    std::string log;
    EXPECT_TRUE(finished(simulate_ranks(3, [&](Rank& rank) {
      for (const char step : {'a', 'b', 'c'}) {
        log += fmt::format("{}{} ", step, rank.index());
        if (step != 'c') rank.world().barrier();
      }
    })));
    EXPECT_EQ(log, "a0 a1 a2 b2 b0 b1 c1 c0 c2 ");
  }
}

TEST(Simulator, TracesEachCollectiveAndMessageOnce) {
  const Outcome outcome = simulate_ranks(2, [](Rank& rank) {
    const Communicator world = rank.world();
    world.reduce(counting({3}, 1, DType::int8), ReduceOp::max, 1);
    rank.index() == 1 ? world.send(counting({5}), 0) : void(world.receive(DType::float32, {5}, 1));
  });
  ASSERT_EQ(outcome.trace.size(), 2U);
  const auto summary = [](const TraceEntry& entry) {
    return fmt::format("{} {} root {} of {} {} among {}", name(entry.collective),
                       name(entry.reduction.op), entry.root, entry.count, name(entry.dtype),
                       rank_list_text(entry.group.ranks()));
  };
  EXPECT_EQ(summary(outcome.trace[0]), "reduce max root 1 of 6 int8 among 0-1");
  EXPECT_EQ(summary(outcome.trace[1]), "send_receive sum root 0 of 5 float32 among 1, 0");
  EXPECT_TRUE(outcome.trace[0].calls.empty());
}

TEST(Simulator, TracesDataOnRequest) {
  const Outcome outcome = simulate(
      {2}, Profile::nccl(),
      [](Rank& rank) { rank.world().reduce_scatter(counting({2}, 10 * rank.index())); },
      TraceDetail::data);
  EXPECT_EQ(outcome.trace.at(0).calls.at(1).input, flat({10, 11}));
  EXPECT_THAT(outcome.trace.at(0).results, ElementsAre(flat({10}), flat({12})));
}

TEST(Simulator, RecordsWhatEachRankThrew) {
  const Outcome outcome = simulate_ranks(3, [](Rank& rank) {
    rank.world().barrier();
    if (rank.index() == 2) throw 7;
    if (rank.index() == 1) throw std::out_of_range("too far");
    rank.world().barrier();
  });
  EXPECT_THAT(outcome.thrown,
              ElementsAre(testing::FieldsAre(1, "std::out_of_range", "too far", false),
                          testing::FieldsAre(2, "int", "an exception of type int", false)));
  EXPECT_TRUE(outcome.stall);
}

TEST(Simulator, ARefusedReductionThrowsOnEveryRank) {
  for (const auto& refused : {std::tuple{Profile::gloo(), DType::int32, ReduceOp::avg},
                              {Profile::nccl(), DType::float8_e4m3fnuz, ReduceOp::sum},
                              {Profile::ideal(), DType::boolean, ReduceOp::avg}}) {
    const Outcome outcome = simulate({2}, std::get<Profile>(refused), [&](Rank& rank) {
      const Tensor all = rank.world().all_gather(flat({1}, std::get<DType>(refused)));
      rank.world().all_reduce(all, std::get<ReduceOp>(refused));
    });
    const auto refusal = testing::Field(&Thrown::refusal, true);
    EXPECT_THAT(outcome.thrown, ElementsAre(refusal, refusal));
    EXPECT_EQ(outcome.trace.size(), 1U);
    EXPECT_FALSE(outcome.stall);
  }
}

TEST(Simulator, ARankThatBlocksInsideCatchRethrowsItsOwnException) {
  const Outcome outcome = simulate_ranks(3, [](Rank& rank) {
    try {
      throw std::runtime_error(std::to_string(rank.index()));
    } catch (...) {
      rank.world().barrier();
      rank.world().barrier();
      throw;
    }
  });
  ASSERT_EQ(outcome.thrown.size(), 3U);
  for (const Thrown& thrown : outcome.thrown)
    EXPECT_EQ(thrown.message, std::to_string(thrown.rank));
}

TEST(Simulator, ARankThatBlocksWhileUnwindingIsAloneInThat) {
  std::array in_flight = {-1, -1};
  const Outcome outcome = simulate_ranks(2, [&](Rank& rank) {
    const AtExit exit{[&] {
      rank.world().barrier();
      in_flight[rank.index()] = std::uncaught_exceptions();
    }};
    if (rank.index() == 0) throw std::runtime_error("early");
  });
  EXPECT_THAT(in_flight, ElementsAre(1, 0));
  EXPECT_FALSE(outcome.stall);
}

TEST(Simulator, UnwindsRanksLeftBlockedPastTheirHandlers) {
  std::string log;
  const Outcome outcome = simulate_ranks(3, [&](Rank& rank) {
    if (rank.index() == 1) return;
    const AtExit exit{
        [&] { log += fmt::format("{} ", rank.world().all_gather(flat({1})).numel()); }};
    try {
      rank.world().barrier();
    } catch (const std::exception&) {
      log += "caught ";
    }
    log += "went on ";
  });
  EXPECT_EQ(log, "3 3 ");
  EXPECT_TRUE(outcome.thrown.empty());
  EXPECT_TRUE(outcome.stall);
}

TEST(Simulator, ReportsARankThatIsBlockedInADestructor) {
  const Outcome outcome = simulate_ranks(2, [](Rank& rank) {
    if (rank.index() == 1) return;
    const AtExit exit{[&] { rank.world().barrier(); }};
  });
  EXPECT_EQ(outcome.stall.value_or(Stall{}).message, "rank 0 waits forever in barrier for rank 1");
}

TEST(Simulator, RunningOutOfMemoryIsNoRanksFault) {
  const MemoryLimit limit(1000);
  for (const int64_t count : {200, 400}) {
    const auto gather = [&](Rank& rank) {
      rank.world().all_gather(Tensor::zeros(DType::uint8, {count}));
    };
    EXPECT_THROW(simulate_ranks(3, gather), OutOfMemory);
  }
  EXPECT_EQ(Tensor::empty(DType::uint8, {1000}).numel(), 1000);
}

Tensor sum_of_ranks(Rank& rank) {
  return rank.world().all_reduce(counting({1}, rank.index(), DType::int64));
}

TEST(Simulator, MayRunInsideARank) {
  const std::vector<Tensor> results = run_ranks({2}, [](Rank& outer) {
    outer.world().barrier();
    return outer.world().all_gather(run_ranks({3 + outer.index()}, sum_of_ranks)[0]);
  });
  EXPECT_THAT(results, testing::Each(flat({3, 6}, DType::int64)));
}

TEST(Simulator, MayRunOnSeveralThreads) {
  const auto work = [] {
    for (int run = 0; run < 50; ++run) EXPECT_EQ(run_ranks({5}, sum_of_ranks)[4].value(0), 10);
  };
  const std::jthread other(work);
  work();
}

TEST(Simulator, RunsTheLargestWorld) {
  const std::vector<Tensor> results = run_ranks({128, 128}, [](Rank& rank) {
    return rank.along(0).all_reduce(rank.along(1).all_gather(sum_of_ranks(rank)));
  });
  EXPECT_EQ(results.back(), flat(Values(128, 128.0 * 16384 * 16383 / 2), DType::int64));
}

/// Uses the stack until it is `bytes` below `top`.
[[gnu::noinline]] int descend(const char* top, ptrdiff_t bytes) {
  const volatile int kept = 1;
  if (top - static_cast<const char*>(__builtin_frame_address(0)) > bytes) return 0;
  return descend(top, bytes) + kept;
}

/// Writes only to the far end of a frame that is larger than a stack and its guard together.
[[gnu::noinline]] void leap() {
  std::array<volatile char, fiber_stack_bytes * 3 / 2> frame;
  frame[0] = 1;
}

/// Runs `action` on a rank whose stack lies between two others.
void on_middle_rank(const std::function<void()>& action) {
  EXPECT_TRUE(finished(simulate_ranks(3, [&](Rank& rank) {
    rank.world().barrier();
    if (rank.index() == 1) action();
  })));
}

void use_stack(ptrdiff_t bytes) {
  on_middle_rank([&] { descend(static_cast<char*>(__builtin_frame_address(0)), bytes); });
}

TEST(SimulatorDeathTest, AStackOverflowHitsTheGuard) {
  use_stack(fiber_stack_bytes - 32768);
  const testing::KilledBySignal faults(SIGSEGV);
  // A stack has up to a page more than is promised.
  EXPECT_EXIT((std::signal(SIGSEGV, SIG_DFL), use_stack(fiber_stack_bytes + 4096 + 64)), faults,
              "");
  EXPECT_EXIT((std::signal(SIGSEGV, SIG_DFL), on_middle_rank(leap)), faults, "");
}

}  // namespace
}  // namespace rankcheck
