// The built-in subjects on cases whose right and wrong answers are known from the real code.

#include "local_tensor/scalar.h"
#include "properties/op_order/elementwise_op.h"
#include "tests/properties/support.h"

namespace rankcheck {
namespace {

using testing::HasSubstr;

std::string sharded(const std::string& property, const std::string& subject, int world, int rows,
                    int columns) {
  return fmt::format(R"j("property": "{}", "subject": "{}", "mesh": [{}], "inputs":
    [{{"dtype": "bfloat16", "shape": [{}, {}], "placements": ["Shard(0)"], "seed": 1}}])j",
                     property, subject, world, rows, columns);
}

std::string pending(const std::string& subject, const std::string& op, const std::string& ranks,
                    const std::string& args, const std::string& profile = "nccl",
                    const std::string& dtype = "float32") {
  return fmt::format(
      R"j("property": "op-order", "subject": "{}", "mesh": [{}], "profile": "{}", "args": {{{}}},
    "inputs": [{{"dtype": "{}", "shape": [1], "placements": ["Partial({})"], "ranks": {}}}])j",
      subject, parse_json(ranks).size(), profile, args, dtype, op, ranks);
}

std::string reduction(const std::string& op, const std::string& dtype, const std::string& ranks,
                      const std::string& profile) {
  return fmt::format(R"("property": "collective", "mesh": [{}], "profile": "{}", "args":
    {{"collective": "all_reduce", "op": "{}"}}, "inputs": [{{"dtype": "{}", "shape": [1], "ranks": {}}}])",
                     parse_json(ranks).size(), profile, op, dtype, ranks);
}

TEST(Float8Gather, TheLastRankOfThreeSizesItsOutputTooSmall) {
  const Verdict verdict = verdict_of(sharded("float8-gather", "unpadded", 3, 4096, 1024));
  ASSERT_EQ(outcome_of(verdict), "collective-mismatch/subject");
  EXPECT_THAT(verdict.finding->message, HasSubstr(std::to_string(3 * 1364 * 1024)));
  EXPECT_EQ(verdict.finding->rank, 2);
}

TEST(Float8Gather, EachFaultShowsExactlyUnderItsCondition) {
  for (int world = 1; world <= 6; ++world) {
    for (int rows = 1; rows <= 13; ++rows) {
      const bool empty_shard = (world - 1) * ceil_divide(rows, world) >= rows;
      const auto outcome = [&](const char* subject) {
        return outcome_of(verdict_of(sharded("float8-gather", subject, world, rows, 6)));
      };
      SCOPED_TRACE(fmt::format("{} rows on {} ranks", rows, world));
      EXPECT_EQ(outcome("reference"), "pass");
      EXPECT_EQ(outcome("unpadded"), rows % world != 0 ? "collective-mismatch/subject" : "pass");
      EXPECT_EQ(outcome("unguarded-amax"), empty_shard ? "crash/subject" : "pass");
      EXPECT_EQ(outcome("skip-empty-ranks"), empty_shard ? "collective-mismatch/subject" : "pass");
      EXPECT_EQ(outcome("local-amax"), world > 1 ? "replica-divergence/subject" : "pass");
    }
  }
}

TEST(Float8Gather, RecordedOutputsAreTheBytes) {
  const std::string weight = R"j("property": "float8-gather", "mesh": [2], "inputs":
    [{"dtype": "float32", "shape": [3], "placements": ["Shard(0)"], "values": [1, -2, 4]}], "outputs": )j";
  EXPECT_EQ(outcome_of(verdict_of(weight + R"([["0x6e", "0xf6", "0x7e"], [112, -224, 448]])")),
            "pass");
  const Verdict verdict =
      verdict_of(weight + R"([["0x6e", "0xf6", "0x7e"], ["0x6e", "0xf5", "0x7e"]])");
  ASSERT_EQ(outcome_of(verdict), "backend-mismatch/backend");
  EXPECT_EQ(verdict.finding->rank, 1);
  EXPECT_EQ(verdict.finding->expected->bits, 0xf5);
  EXPECT_EQ(verdict.finding->actual->bits, 0xf6);
  EXPECT_EQ(outcome_of(verdict_of(weight + "[[112, -224, 448], [112, -224]]")),
            "backend-mismatch/backend");
}

TEST(Recording, NanMeansAnyNanButBitsMeanThoseBits) {
  const std::string sum =
      reduction("sum", "float32", R"([["nan"], [1]])", "nccl") + R"(, "outputs": )";
  EXPECT_EQ(outcome_of(verdict_of(sum + R"([["nan"], ["0x7fffffff"]])")), "pass");
  EXPECT_EQ(outcome_of(verdict_of(sum + R"([["nan"], ["0x7fc00000"]])")),
            "backend-mismatch/backend");
}

TEST(Recording, AFloat64ReductionMayHaveKeptAnotherNanButNoNumber) {
  const std::string sum =
      reduction("sum", "float64", R"([["nan"], [1]])", "nccl") + R"(, "outputs": )";
  EXPECT_EQ(outcome_of(verdict_of(sum + R"([["0xfff8000000000001"], ["nan"]])")), "pass");
  EXPECT_EQ(outcome_of(verdict_of(sum + R"([["0xfff0000000000000"], ["nan"]])")),
            "backend-mismatch/backend");
}

TEST(Recording, AFloat64MaximumKeepsTheBitsOfItsNan) {
  const std::string max =
      reduction("max", "float64", R"([["nan"], [1]])", "ideal") + R"(, "outputs": )";
  EXPECT_EQ(outcome_of(verdict_of(max + R"([["0xfff8000000000001"], ["nan"]])")),
            "backend-mismatch/backend");
}

TEST(Recording, AnExpectedFindingDoesNotHideAMismatch) {
  const std::string faulty =
      pending("keep-partial", "max", R"([["nan"], [5]])", R"("op": "nan_to_num")") +
      R"(, "expect": "nonfinite", "outputs": )";
  EXPECT_EQ(outcome_of(verdict_of(faulty + "[[0], [5]]")), "nonfinite/subject");
  EXPECT_FALSE(verdict_of(faulty + "[[0], [5]]").has(Kind::backend_mismatch));
  const Verdict differing = verdict_of(faulty + "[[0], [6]]");
  EXPECT_EQ(outcome_of(differing), "nonfinite/subject");
  EXPECT_NE(differing.find("op-order/keep-partial/backend-mismatch/backend/outputs"), nullptr);
}

TEST(EqualShards, ColumnsRepairOnlyASingleRowThatDivides) {
  const auto outcome = [](const char* subject, int world, int rows) {
    return outcome_of(verdict_of(sharded("equal-shards", subject, world, rows, 128)));
  };
  EXPECT_EQ(outcome("rows", 2, 1), "collective-mismatch/subject");
  EXPECT_EQ(outcome("rows", 2, 2), "pass");
  EXPECT_EQ(outcome("single-row-by-columns", 2, 1), "pass");
  EXPECT_EQ(outcome("single-row-by-columns", 3, 1), "collective-mismatch/subject");
  EXPECT_EQ(outcome("single-row-by-columns", 2, 3), "collective-mismatch/subject");
  EXPECT_EQ(outcome("reference", 3, 1), "pass");
}

TEST(TransferPlan, GlobalRankOffsetsRunPastTheTensorOnTheSecondReplica) {
  const Verdict verdict =
      verdict_of(R"j("property": "transfer-plan", "subject": "global-rank-offsets", "mesh": [2, 2],
    "inputs": [{"dtype": "float32", "shape": [4, 2], "placements": ["R", "S(0)"], "seed": 1}])j");
  ASSERT_EQ(outcome_of(verdict), "coverage/subject");
  EXPECT_EQ(verdict.finding->message, "rank 2 claims elements [8, 12) of a tensor that has 8");
  EXPECT_EQ(outcome_of(verdict_of(sharded("transfer-plan", "global-rank-offsets", 3, 7, 2))),
            "pass");
}

TEST(OpOrder, KeepingAPartialGivesTheWrongValuesThatPyTorchGave) {
  const std::vector<std::tuple<std::string, std::string, std::string, double, double>> faults = {
      {"max", R"([["nan"], [5]])", R"("op": "nan_to_num")", 0, 5},
      {"min", R"([[-5], ["nan"]])", R"("op": "nan_to_num")", 0, -5},
      {"max", R"([["inf"], [5]])", R"("op": "nan_to_num", "posinf": 1)", 1, 5},
      {"max", R"([["-inf"], [5]])", R"("op": "nan_to_num", "neginf": 9)", 5, 9},
      {"max", "[[-1], [1]]", R"("op": "threshold", "threshold": 0, "value": 9)", 1, 9},
      {"sum", "[[1], [2]]", R"("op": "add", "other": 10)", 13, 23},
      {"sum", "[[0.75], [0.75]]", R"("op": "to", "dtype": "int32")", 1, 0}};
  for (const auto& [op, ranks, args, right, wrong] : faults) {
    const Verdict verdict = verdict_of(pending("keep-partial", op, ranks, args));
    ASSERT_TRUE(verdict.finding) << args;
    EXPECT_EQ(to_double(verdict.finding->expected->dtype, verdict.finding->expected->bits), right)
        << args;
    EXPECT_EQ(to_double(verdict.finding->actual->dtype, verdict.finding->actual->bits), wrong)
        << args;
    EXPECT_EQ(outcome_of(verdict_of(pending("reference", op, ranks, args))), "pass") << args;
  }
}

TEST(OpOrder, ReducingFirstIsRightOnlyWhereTheBackendPropagatesNan) {
  const auto outcome = [](const char* ranks, const char* profile) {
    return outcome_of(
        verdict_of(pending("reduce-first", "max", ranks, R"("op": "nan_to_num")", profile)));
  };
  EXPECT_EQ(outcome(R"([["nan"], [5]])", "nccl"), "nonfinite/backend");
  EXPECT_EQ(outcome(R"([["nan"], [5]])", "gloo"), "pass");
  EXPECT_EQ(outcome(R"([[5], ["nan"]])", "gloo"), "nonfinite/backend");
  EXPECT_EQ(outcome(R"([[5], ["nan"]])", "ideal"), "pass");
}

TEST(OpOrder, ALinearOpMayRoundElsewhereButNotOverflow) {
  const std::string by_three = R"("op": "mul", "other": 3)";
  EXPECT_EQ(outcome_of(verdict_of(
                pending("keep-partial", "sum", "[[256], [1]]", by_three, "nccl", "bfloat16"))),
            "rounding");
  EXPECT_EQ(outcome_of(verdict_of(pending("keep-partial", "sum", "[[30000], [-30000]]", by_three,
                                          "nccl", "float16"))),
            "nonfinite/subject");
  EXPECT_EQ(outcome_of(verdict_of(pending("keep-partial", "sum", "[[1000], [-900]]",
                                          R"("op": "to", "dtype": "float8_e4m3fn")"))),
            "wrong-value/subject");
  // Terms of opposite signs do not add up to an overflow.
  EXPECT_EQ(outcome_of(verdict_of(pending("keep-partial", "sum", "[[100], [-99]]",
                                          R"("op": "div", "other": 3)", "nccl", "int8"))),
            "rounding");
  // A small fault beside a large term is still no rounding.
  EXPECT_EQ(outcome_of(verdict_of(
                pending("keep-partial", "sum", "[[1000000], [-0.0625]]", R"("op": "relu")"))),
            "wrong-value/subject");
}

TEST(OpOrder, AnOpThatCommutesWithEveryPendingReductionOnlyRounds) {
  const auto outcome = [](const char* mesh, const char* placements, const char* op, int other) {
    return outcome_of(
        verdict_of(fmt::format(R"j("property": "op-order", "subject": "keep-partial", "mesh": {},
      "inputs": [{{"dtype": "float32", "shape": [64], "placements": "{}", "seed": 1}}],
      "args": {{"op": "{}", "other": {}}})j",
                               mesh, placements, op, other)));
  };
  EXPECT_EQ(outcome("[2, 2]", "P(sum), P(max)", "mul", 3), "rounding");
  EXPECT_EQ(outcome("[2, 2]", "P(sum), P(max)", "mul", -3), "wrong-value/subject");
  EXPECT_EQ(outcome("[3, 1]", "P(sum), P(max)", "mul", -3), "rounding");
  EXPECT_EQ(outcome("[3, 1]", "P(avg), P(sum)", "add", 3), "rounding");
  EXPECT_EQ(outcome("[3, 2]", "P(avg), P(sum)", "add", 3), "wrong-value/subject");
}

TEST(OpOrder, OpsGivePyTorchsValuesAndDtypes) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  const auto apply = [](const Args& args, DType dtype, const std::vector<double>& values) {
    return to_string(
        ElementwiseOp(args, dtype)(Tensor::from_values(dtype, {std::ssize(values)}, values)));
  };
  const std::vector<double> reals = {nan, -HUGE_VAL, -1.5, 2.5};
  EXPECT_EQ(apply({{"op", "nan_to_num"}}, DType::float16, reals),
            "float16[4] {0, -65504, -1.5, 2.5}");
  EXPECT_EQ(apply({{"op", "relu"}}, DType::float32, reals), "float32[4] {nan, 0, 0, 2.5}");
  EXPECT_EQ(apply({{"op", "sign"}}, DType::float32, reals), "float32[4] {0, -1, -1, 1}");
  EXPECT_EQ(apply({{"op", "floor"}}, DType::float64, reals), "float64[4] {nan, -inf, -2, 2}");
  EXPECT_EQ(apply({{"op", "clamp"}, {"min", 2.0}, {"max", 1.0}}, DType::float32, reals),
            "float32[4] {nan, 1, 1, 1}");
  EXPECT_EQ(
      apply({{"op", "threshold"}, {"threshold", -1.5}, {"value", 9.0}}, DType::bfloat16, reals),
      "bfloat16[4] {nan, 9, 9, 2.5}");
  EXPECT_EQ(apply({{"op", "abs"}}, DType::int8, {-128, -3}), "int8[2] {-128, 3}");
  EXPECT_EQ(apply({{"op", "neg"}}, DType::uint8, {1}), "uint8[1] {255}");
  EXPECT_EQ(apply({{"op", "add"}, {"other", int64_t{1}}}, DType::int8, {127}), "int8[1] {-128}");
  EXPECT_EQ(apply({{"op", "mul"}, {"other", 0.5}}, DType::int32, {3}), "float32[1] {1.5}");
  EXPECT_EQ(apply({{"op", "div"}, {"other", int64_t{2}}}, DType::int64, {3}), "float32[1] {1.5}");
}

const Finding& order_note(const Verdict& verdict) {
  return *std::find_if(verdict.notes.begin(), verdict.notes.end(),
                       [](const Finding& note) { return note.kind == Kind::order_dependent; });
}

TEST(Collective, ShowsTwoOrdersThatDiffer) {
  const Verdict verdict =
      verdict_of(reduction("sum", "float32", "[[16777216], [1], [1]]", "ideal"));
  ASSERT_EQ(outcome_of(verdict), "order-dependent");
  const std::vector<OrderResult>& orders = order_note(verdict).orders;
  ASSERT_EQ(orders.size(), 2);
  EXPECT_EQ(orders[0].order, "((r0 + r1) + r2)");
  EXPECT_EQ(to_double(DType::float32, orders[0].result.bits), 16777216);
  EXPECT_EQ(orders[1].order, "((r2 + r1) + r0)");
  EXPECT_EQ(to_double(DType::float32, orders[1].result.bits), 16777218);
}

TEST(Collective, FindsAnOverflowThatOnlySomeOrdersHaveInAnyGroup) {
  for (const int world : {4, 40}) {
    Json ranks = Json::array();
    for (int rank = 0; rank < world; ++rank) ranks.push_back({rank % 2 == 0 ? 40000 : -40000});
    const Verdict verdict = verdict_of(reduction("sum", "float16", ranks.dump(), "ideal"));
    ASSERT_EQ(outcome_of(verdict), "order-dependent");
    EXPECT_EQ(order_note(verdict).site, "all_reduce-finiteness");
  }
}

TEST(Collective, NotesWhatDependsOnTheBackendAndNothingElse) {
  EXPECT_EQ(outcome_of(verdict_of(reduction("sum", "float32", "[[1], [2], [3]]", "nccl"))), "pass");
  EXPECT_EQ(outcome_of(verdict_of(reduction("max", "float32", R"([["nan"], [5]])", "nccl"))),
            "backend-dependent");
  EXPECT_EQ(outcome_of(verdict_of(reduction("max", "float32", R"([["nan"], [5]])", "ideal"))),
            "pass");
  EXPECT_EQ(outcome_of(verdict_of(reduction("max", "float32", R"([["nan"], [5]])", "gloo"))),
            "order-dependent");
  EXPECT_EQ(outcome_of(verdict_of(reduction("max", "float32", R"([["-0"], [0]])", "gloo"))),
            "signed-zero");
  EXPECT_EQ(outcome_of(verdict_of(reduction("avg", "float16", "[[40000], [40000]]", "gloo"))),
            "backend-dependent");
  EXPECT_EQ(outcome_of(verdict_of(reduction("avg", "int32", "[[1], [2]]", "gloo"))), "refused");
}

}  // namespace
}  // namespace rankcheck
