// The NCCL transport's own logic, against the mock. Nothing here is evidence about hardware.

#include "cuda_backend/nccl_library.h"
#include "local_tensor/quantize.h"
#include "tests/replay/mock/mock.h"
#include "tests/replay/support.h"

namespace rankcheck {
namespace {

RankBody reducing(DType dtype, int64_t count) {
  return [=](Rank& rank) { return reduce_random_terms(rank.world(), dtype, count); };
}

class MockNccl : public testing::Test {
 protected:
  Rig pinned(const MockMachine& machine, const RankBody& body, const BackendOptions& options = {}) {
    const Profile profile = Profile::tuned(Profile::Base::nccl, {*options.pins});
    return {mock_nccl_opener(folder_.path(), machine),
            profile.base,
            body,
            {.profile = profile},
            options};
  }

  Rig unpinned(const MockMachine& machine, const RankBody& body) {
    return {mock_nccl_opener(folder_.path(), machine),
            Profile::Base::nccl,
            body,
            {Prediction::Source::learned},
            {.pins = std::nullopt}};
  }

  ScratchFolder folder_;
};

TEST_F(MockNccl, OtherRingsAndTreesOnEveryChannelRaiseNoAlarm) {
  for (const Algorithm algorithm : {Algorithm::ring, Algorithm::tree}) {
    for (const Protocol protocol : {Protocol::simple, Protocol::ll}) {
      const NcclSettings pins{algorithm, protocol, /*channels=*/3, {}, /*channel_bytes=*/0};
      Rig rig = pinned({"rewired", /*gpus=*/8}, reducing(DType::float32, 5003), {.pins = pins});
      const Replayed replayed = rig.replay({5});
      EXPECT_EQ(verdict(replayed), "same");
      const Wiring& wiring = replayed.profile.tuning().wiring(Group(5));
      EXPECT_EQ(wiring.ring(0, 5), (std::vector{0, 1, 3, 4, 2}));
      EXPECT_EQ(wiring.ring(1, 5), (std::vector{0, 2, 1, 3, 4}));
      EXPECT_EQ(wiring.trees.size(), algorithm == Algorithm::tree ? 3 : 0);
    }
  }
}

TEST_F(MockNccl, RanksThatShareAGpuPoseAsHosts) {
  for (const int gpus : {1, 2}) {
    Rig rig =
        pinned({"", gpus}, reducing(DType::bfloat16, 9), {.pins = NcclSettings{Algorithm::tree}});
    const Replayed replayed = rig.replay({5});
    EXPECT_EQ(verdict(replayed), "same");
    EXPECT_EQ(replayed.profile.tuning().nccl.ranks_per_node, gpus == 1 ? 1 : 0);
    EXPECT_EQ(rig.workers.infos()[4].gpu_id, rig.workers.infos()[0].gpu_id);
  }
}

TEST_F(MockNccl, AnUnpinnedLibraryIsLearnedForEachKindOfOp) {
  EXPECT_EQ(verdict(unpinned({}, reducing(DType::float16, 21)).replay({4})), "same");
}

TEST_F(MockNccl, AJobThatNoTreePredictsIsSkipped) {
  const Replayed replayed = unpinned({"wide"}, reducing(DType::bfloat16, 21)).replay({4});
  EXPECT_EQ(replayed.status, Replayed::Status::unpredictable);
  EXPECT_THAT(replayed.reason, HasSubstr("no pairwise tree fits all_reduce of 83"));
}

TEST_F(MockNccl, WhatACardCannotDoIsRefusedByName) {
  EXPECT_EQ(verdict(pinned({.capability = 80}, reducing(DType::float8_e5m2, 3)).replay({2})),
            "not compared: reducing float8_e5m2 needs sm_90, and a mock GPU is sm_80");
  const auto to_fnuz = [](Rank& rank) {
    const Tensor ones = Tensor::zeros(DType::float32, {2});
    return std::vector{quantize(rank.kernels(), ones, {DType::float8_e4m3fnuz}).data};
  };
  EXPECT_EQ(verdict(pinned({}, to_fnuz).replay({1})),
            "not compared: CUDA has no conversion for float8_e4m3fnuz");
}

TEST_F(MockNccl, KernelLaunchesAreCounted) {
  Rig rig = pinned({}, [](Rank& rank) {
    return std::vector{quantize(rank.kernels(), random_term(DType::bfloat16, 9, 1), {}).data};
  });
  EXPECT_EQ(verdict(rig.replay({2})), "same");
  EXPECT_EQ(rig.workers.kernel_launches(), 6);
}

TEST_F(MockNccl, AResultThatWasNeverWrittenIsCalledSo) {
  const auto average = [](Rank& rank) {
    return std::vector{
        rank.world().all_reduce(random_term(DType::float32, 4097, 1), ReduceOp::avg)};
  };
  EXPECT_THAT(verdict(pinned({"old"}, average).replay({1})),
              AllOf(HasSubstr("element 4096"), HasSubstr("unwritten memory"), HasSubstr("2.29.7")));
}

TEST_F(MockNccl, ACollectiveThatNeverEndsIsAbortedAtTheDeadline) {
  const auto among_idle_groups = [](Rank& rank) {
    const auto group = [&](int tag) {
      return Communicator(rank.transport(), Group().tagged(tag), 0);
    };
    for (const int tag : {1, 3}) group(tag).all_gather(Tensor::zeros(DType::float32, {1}));
    return reduce_random_terms(group(2), DType::float32, 3);
  };
  Rig rig = pinned({"stuck"}, among_idle_groups, {std::chrono::seconds(1)});
  EXPECT_THAT([&] { rig.replay({1}); },
              ThrowsMessage<CannotRun>(HasSubstr("NCCL failed in all_reduce: no end after 1 s")));
  EXPECT_TRUE(std::filesystem::exists(folder_.path() / "aborted-0"));
}

TEST_F(MockNccl, ALibraryThatIsMissingOrNotNcclIsNamed) {
  for (const auto& [library, complaint] : {std::pair{"/nowhere/libnccl.so", "--nccl-library"},
                                           std::pair{"libm.so.6", "ncclGetVersion"}}) {
    Rig rig = pinned({}, reducing(DType::float32, 3), {.nccl_library = library});
    EXPECT_THAT([&] { rig.replay({1}); }, ThrowsMessage<CannotRun>(HasSubstr(complaint)));
  }
}

TEST(NcclLibrary, TheRealOneHasEveryFunctionThatIsCalled) {
  if (std::string_view(RANKCHECK_REAL_NCCL).ends_with("NOTFOUND")) GTEST_SKIP() << "no libnccl";
  const cuda::NcclLibrary nccl(RANKCHECK_REAL_NCCL);
  EXPECT_GE(nccl.version, 21400);
  EXPECT_THAT(nccl.GetErrorString(ncclInvalidUsage), HasSubstr("invalid usage"));
}

}  // namespace
}  // namespace rankcheck
