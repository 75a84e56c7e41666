// The judge against subjects that are right or wrong in one known way.

#include "local_tensor/cast.h"
#include "local_tensor/fold.h"
#include "local_tensor/scalar.h"
#include "properties/search/draw.h"
#include "properties/search/draw_values.h"
#include "properties/transfer_plan/transfer_plan.h"
#include "tests/properties/support.h"

namespace rankcheck {
namespace {

using testing::HasSubstr;
using Shards = std::span<const Tensor>;

const std::string gather_rows = R"j("property": "redistribute", "mesh": [3], "args": {"to": ["R"]},
  "inputs": [{"dtype": "float32", "shape": [4], "placements": ["S(0)"], "values": [1, "-0", 3, "nan"]}])j";

SubjectFunction setting_element(int on_rank, int64_t index, Bits bits) {
  return tampered([=](Rank& rank, Output& output) {
    if (on_rank < 0 || rank.index() == on_rank) output[0].tensor.set_bits(index, bits);
  });
}

/// Gathers the terms and folds them by `tree`, after `change` has had its way with them.
SubjectFunction folding(const ReductionTree& tree,
                        const std::function<void(std::vector<Tensor>&)>& change = {}) {
  return [=](Rank& rank, const Case& given, Shards inputs) -> Output {
    const Tensor all = rank.world().gather(inputs[0], 0);
    Tensor result = inputs[0];
    if (rank.index() == 0) {
      std::vector<Tensor> terms(rank.world_size());
      for (int i = 0; i < rank.world_size(); ++i)
        terms[i] = all.view(i * result.numel(), result.shape());
      if (change) change(terms);
      result = fold(Reducer(given.profile.arithmetic(), all.dtype(), {}, rank.world_size()), terms,
                    tree);
    }
    return {rank.world().broadcast(result, 0)};
  };
}

std::string pending_sum(int world, const std::string& dtype, int count = 64) {
  return fmt::format(R"j("property": "redistribute", "mesh": [{}], "args": {{"to": ["R"]}},
    "inputs": [{{"dtype": "{}", "shape": [{}], "placements": ["P(sum)"], "seed": 3}}])j",
                     world, dtype, count);
}

TEST(Judge, MovedDataMustKeepEveryBit) {
  EXPECT_EQ(outcome_of(verdict_of(gather_rows)), "pass");
  EXPECT_EQ(outcome_of(verdict_of(gather_rows, setting_element(-1, 0, 0x3f800001))),
            "wrong-value/subject");
  EXPECT_EQ(outcome_of(verdict_of(gather_rows, setting_element(-1, 1, 0))), "wrong-value/subject");
  EXPECT_EQ(outcome_of(verdict_of(gather_rows, setting_element(-1, 3, 0x7fc00001))),
            "nonfinite/subject");
}

TEST(Judge, LooksAtEveryRank) {
  const Verdict verdict = verdict_of(gather_rows, setting_element(2, 2, 0));
  ASSERT_EQ(outcome_of(verdict), "replica-divergence/subject");
  EXPECT_EQ(verdict.finding->rank, 2);
  EXPECT_EQ(verdict.finding->global_index, Shape{2});
  EXPECT_EQ(verdict.finding->id(), "redistribute/mine/replica-divergence/subject/output");
}

TEST(Judge, TheEarliestKindWinsWhereverItOccurs) {
  EXPECT_EQ(outcome_of(verdict_of(gather_rows, tampered([](Rank&, Output& output) {
                                    output[0].tensor.set_bits(0, 0);
                                    output[0].tensor.set_bits(3, 0);
                                  }))),
            "nonfinite/subject");
  EXPECT_EQ(outcome_of(verdict_of(gather_rows, tampered([](Rank& rank, Output& output) {
                                    if (rank.index() == 0)
                                      output[0].tensor = cast(output[0].tensor, DType::float64);
                                    if (rank.index() == 2)
                                      output[0].tensor = output[0].tensor.reshape({2, 2});
                                  }))),
            "shape/subject");
  EXPECT_EQ(outcome_of(verdict_of(gather_rows, tampered([](Rank&, Output& output) {
                                    output[0].tensor = cast(output[0].tensor, DType::float64);
                                  }))),
            "dtype/subject");
  EXPECT_EQ(
      outcome_of(verdict_of(gather_rows, tampered([](Rank&, Output& output) { output.clear(); }))),
      "shape/subject");
}

TEST(Judge, ARankThatThrowsAndStrandsTheOthersIsOneCrash) {
  const Verdict verdict =
      verdict_of(gather_rows, [](Rank& rank, const Case&, Shards inputs) -> Output {
        if (inputs[0].numel() == 0) throw std::runtime_error("max: nothing to reduce");
        return {rank.world().all_gather(inputs[0])};
      });
  ASSERT_EQ(outcome_of(verdict), "crash/subject");
  EXPECT_EQ(verdict.finding->site, "max");
  EXPECT_EQ(verdict.finding->table.rows[0][0], "0-1");
  EXPECT_THAT(verdict.finding->table.rows[0][1], HasSubstr("waits for rank 2"));
}

TEST(Judge, ARankThatNeverComesIsADeadlock) {
  EXPECT_EQ(outcome_of(verdict_of(gather_rows, tampered([](Rank& rank, Output&) {
                                    if (rank.index() > 0) rank.world().barrier();
                                  }))),
            "deadlock/subject");
}

TEST(Judge, OnlyARefusalByEveryRankSkips) {
  const auto refusing_from = [](int first) {
    return tampered([first](Rank& rank, Output&) {
      if (rank.index() >= first) throw Unsupported("no");
    });
  };
  EXPECT_TRUE(verdict_of(gather_rows, refusing_from(0)).skipped());
  EXPECT_EQ(outcome_of(verdict_of(gather_rows, refusing_from(1))), "crash/subject");
}

TEST(Judge, AcceptsASumByAnyTreeInASmallGroup) {
  const ReductionTree odd_tree = {{5, 0}, {1, 4}, {2, 6}, {5, 2}, {3, 1}, {3, 5}};
  for (const char* dtype : {"float32", "bfloat16", "float8_e4m3fn"}) {
    EXPECT_EQ(outcome_of(verdict_of(pending_sum(7, dtype), folding(odd_tree))), "backend-dependent")
        << dtype;
  }
}

TEST(Judge, RejectsASumThatIsOneStepFromWhatTreesGive) {
  // 256 + 1 + 1 is 256 or 258 in bfloat16, and never a neighbour of those.
  const std::string sum =
      R"j("property": "redistribute", "mesh": [3], "args": {"to": ["R"]}, "inputs":
    [{"dtype": "bfloat16", "shape": [1], "placements": ["P(sum)"], "ranks": [[256], [1], [1]]}])j";
  const auto giving = [&](double value) {
    return verdict_of(sum, setting_element(-1, 0, from_double(DType::bfloat16, value)))
        .finding.has_value();
  };
  EXPECT_FALSE(giving(256));
  EXPECT_FALSE(giving(258));
  EXPECT_TRUE(giving(255));
  EXPECT_TRUE(giving(260));
}

TEST(Judge, HoldsALargeGroupToTheProfilesOwnOrder) {
  for (const char* profile : {"nccl", "gloo"}) {
    const std::string sum =
        pending_sum(24, "float32", 500) + fmt::format(R"(, "profile": "{}")", profile);
    EXPECT_EQ(outcome_of(verdict_of(sum)), "backend-dependent");
    EXPECT_EQ(outcome_of(verdict_of(sum, folding(balanced_tree(24)))), "wrong-value/subject");
  }
}

TEST(Judge, AcceptsAChainThatStartsAnywhereOnTheProfilesRing) {
  for (const auto& [profile, step] : {std::pair("nccl", 1), std::pair("gloo", -1)}) {
    const std::string sum =
        pending_sum(70, "float32", 1000) + fmt::format(R"(, "profile": "{}")", profile);
    for (const int first : {1, 37, 69}) {
      EXPECT_EQ(outcome_of(verdict_of(sum, folding(ring_chain(70, first, step)))),
                "backend-dependent");
      EXPECT_EQ(outcome_of(verdict_of(sum, folding(ring_chain(70, first, -step)))),
                "wrong-value/subject");
    }
  }
}

TEST(Judge, AcceptsAnyOrderOfTheProfileAlongEachMeshDimInAnySequence) {
  const std::string sum =
      R"j("property": "redistribute", "mesh": [3, 2, 5], "args": {"to": "R,R,R"},
    "inputs": [{"dtype": "float32", "shape": [2000], "placements": "P,P,P", "seed": 3}])j";
  const auto reducing_along = [](const MeshDims& dims) {
    return [=](Rank& rank, const Case&, Shards inputs) -> Output {
      Tensor result = inputs[0];
      for (const int dim : dims) {
        const Tensor reduced = rank.along(dim).reduce(result, {}, dim);
        result = rank.along(dim).broadcast(rank.coordinate(dim) == dim ? reduced : result, dim);
      }
      return {result};
    };
  };
  MeshDims dims = {0, 1, 2};
  do {
    EXPECT_EQ(outcome_of(verdict_of(sum, reducing_along(dims))), "backend-dependent");
  } while (std::next_permutation(dims.begin(), dims.end()));
  EXPECT_EQ(outcome_of(verdict_of(sum, folding(balanced_tree(30)))), "wrong-value/subject");
}

TEST(Judge, SeesOneDroppedRankIn512OfBfloat16) {
  Case given = case_of(pending_sum(512, "bfloat16", 2));
  given.inputs[0].seed.reset();
  given.inputs[0].terms.assign(512, Tensor::zeros(DType::bfloat16, {2}));
  std::vector<Tensor*> terms;
  for (Tensor& term : given.inputs[0].terms) terms.push_back(&term);
  Random random(1);
  draw_exact_values(random, terms, ReduceOp::sum);
  EXPECT_EQ(outcome_of(verdict_of(given, folding(balanced_tree(512)))), "pass");
  for (int dropped = 0; dropped < 512; dropped += 37 * sanitizer_divisor) {
    const auto drop = [dropped](std::vector<Tensor>& all) {
      all[dropped] = Tensor::zeros(DType::bfloat16, {2});
    };
    EXPECT_EQ(outcome_of(verdict_of(given, folding(balanced_tree(512), drop))),
              "wrong-value/subject")
        << dropped;
  }
}

TEST(Judge, APartialOutputMeansItsTotal) {
  const std::string keep =
      R"j("property": "redistribute", "mesh": [2], "args": {"to": ["P(sum)"]}, "inputs":
    [{"dtype": "float32", "shape": [1], "placements": ["P(sum)"], "ranks": [[3], [4]]}])j";
  const auto giving = [](double first, double second) {
    return [=](Rank& rank, const Case&, Shards) -> Output {
      return {Tensor::from_values(DType::float32, {1}, {rank.index() == 0 ? first : second})};
    };
  };
  EXPECT_EQ(outcome_of(verdict_of(keep, giving(7, 0))), "pass");
  EXPECT_EQ(outcome_of(verdict_of(keep, giving(7, 7))), "wrong-value/subject");
}

// Any one changed bit of any rank's output must show, unless a reduction leaves room for it.
TEST(Judge, SeesOneFlippedBitInAnyDrawnCaseThatDoesNotReduce) {
  for (const auto& property : builtins().properties()) {
    int tried = 0;
    for (int seed = 0; seed < 1500 / sanitizer_divisor; ++seed) {
      const Case given = draw_case(*property, "reference", seed, {1, 8});
      const bool partial = case_json(given).dump().find("Partial") != std::string::npos;
      if (partial || given.args.has(property->name() == "collective" ? "op" : "")) continue;
      bool flipped = false;
      const Verdict verdict = verdict_of(
          given, tampered([&](Rank& rank, Output& output) {
            Tensor& tensor = output[0].tensor;
            if (rank.index() != seed % rank.world_size() || tensor.numel() == 0) return;
            const int64_t index = seed % tensor.numel();
            if (is_nan(tensor.dtype(), tensor.bits(index)) && property->name() == "op-order")
              return;
            tensor.set_bits(index, tensor.bits(index) ^ 1);
            flipped = true;
          }));
      EXPECT_EQ(verdict.finding.has_value(), flipped) << case_json(given);
      tried += flipped ? 1 : 0;
    }
    EXPECT_GT(tried, 200 / sanitizer_divisor) << property->name();
  }
}

const std::string replicated_plan = R"j("property": "transfer-plan", "mesh": [2],
  "inputs": [{"dtype": "int32", "shape": [4], "placements": ["R"], "values": [1, 2, 3, 4]}])j";

std::string plan_outcome(const std::vector<Piece>& first, const std::vector<Piece>& second) {
  return outcome_of(verdict_of(replicated_plan, [&](Rank& rank, const Case&, Shards shards) {
    return publish(shards[0], rank.index() == 0 ? first : second);
  }));
}

TEST(TransferPlan, ReplicasMayRepeatOrDivideTheWork) {
  EXPECT_EQ(plan_outcome({{0, 0, 4}}, {{0, 0, 4}}), "pass");
  EXPECT_EQ(plan_outcome({{0, 0, 4}}, {}), "pass");
  EXPECT_EQ(plan_outcome({{0, 0, 1}}, {{1, 1, 3}}), "pass");
}

TEST(TransferPlan, GapsOverlapsAndStrayPiecesAreCoverageFaults) {
  EXPECT_EQ(plan_outcome({}, {}), "coverage/subject");
  EXPECT_EQ(plan_outcome({{0, 0, 1}}, {{2, 2, 2}}), "coverage/subject");
  EXPECT_EQ(plan_outcome({{0, 0, 3}}, {{2, 2, 2}}), "coverage/subject");
  EXPECT_EQ(plan_outcome({{0, 0, 4}}, {{4, 0, 4}}), "coverage/subject");
  EXPECT_EQ(plan_outcome({{0, 1, 4}}, {}), "coverage/subject");
  EXPECT_EQ(plan_outcome({{INT64_MAX, 0, INT64_MAX}}, {}), "coverage/subject");
}

TEST(TransferPlan, FullCoverageWithTheWrongElementsFails) {
  EXPECT_EQ(plan_outcome({{0, 2, 2}, {2, 0, 2}}, {}), "wrong-value/subject");
}

}  // namespace
}  // namespace rankcheck
