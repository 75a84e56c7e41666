// The tester, tested: what it draws, how soon it finds each fault, and what it shrinks that to.

#include "properties/rapidcheck/generator.h"
#include "properties/search/simplicity.h"
#include "properties/validate.h"
#include "tests/properties/support.h"

namespace rankcheck {
namespace {

class Reference : public testing::TestWithParam<std::string> {};

TEST_P(Reference, GivesNoFindingOnCasesThatAreOftenAwkward) {
  const Property& property = builtins().property(GetParam());
  constexpr int runs = 10000 / sanitizer_divisor;
  int uneven = 0;
  int empty_shard = 0;
  int nonfinite = 0;
  int skipped = 0;
  std::set<Profile::Base> profiles;
  for (int seed = 0; seed < runs; ++seed) {
    const Case drawn = draw_case(property, "reference", seed, {});
    ASSERT_NO_THROW(validate_case(property, drawn)) << case_json(drawn);
    const Verdict verdict = evaluate(property, drawn);
    ASSERT_FALSE(verdict.finding) << verdict.finding->message << "\n" << case_json(drawn);
    const Traits traits = property.traits(drawn);
    uneven += traits.uneven ? 1 : 0;
    empty_shard += traits.empty_shard ? 1 : 0;
    nonfinite += traits.nonfinite ? 1 : 0;
    skipped += verdict.skipped() ? 1 : 0;
    profiles.insert(drawn.profile.base);
  }
  EXPECT_GE(uneven, runs / 4);
  EXPECT_GE(empty_shard, runs / 10);
  EXPECT_GE(nonfinite, runs / 10);
  EXPECT_LT(skipped, runs / 100);
  EXPECT_EQ(profiles.size(), 3);
}

TEST_P(Reference, DrawnCasesSurviveBeingWrittenAndRead) {
  const Property& property = builtins().property(GetParam());
  for (int seed = 0; seed < 400 / sanitizer_divisor; ++seed) {
    const Case drawn = draw_case(property, "reference", seed, {1, 12});
    const Case read = read_case(Field(parse_json(json_text(case_json(drawn)))), builtins());
    ASSERT_EQ(case_json(read), case_json(drawn));
    for (size_t i = 0; i < drawn.inputs.size(); ++i)
      ASSERT_TRUE(read.terms(i) == drawn.terms(i)) << case_json(drawn);
  }
}

TEST_P(Reference, WorldSizesStayInTheirRange) {
  std::set<int> seen;
  for (int seed = 0; seed < 200; ++seed) {
    seen.insert(
        draw_case(builtins().property(GetParam()), "reference", seed, {5, 9}).mesh.world_size());
  }
  EXPECT_THAT(seen, testing::ElementsAre(5, 6, 7, 8, 9));
}

INSTANTIATE_TEST_SUITE_P(All, Reference,
                         testing::Values("redistribute", "float8-gather", "equal-shards",
                                         "transfer-plan", "op-order", "collective"),
                         [](const auto& info) { return fold_name(info.param); });

/// How many of 2,000 cases, as many as `fuzz` draws by default, have the feature.
int count_drawn(std::string_view property, const std::function<bool(const Case&)>& has) {
  int count = 0;
  for (int seed = 0; seed < 2000 / sanitizer_divisor; ++seed)
    count += has(draw_case(builtins().property(property), "reference", seed, {})) ? 1 : 0;
  return count;
}

constexpr int often = 15 / sanitizer_divisor;

TEST(Drawing, OftenSplitsIntegersIntoTerms) {
  const auto splits = [](const Case& drawn) {
    const Input& input = drawn.inputs[0];
    const auto& to = drawn.args.get<Placements>("to");
    return !is_floating(input.dtype) &&
           std::ranges::any_of(mesh_dims(to, Placement::Kind::partial), [&](int dim) {
             return to[dim].op == ReduceOp::sum && !input.placements[dim].is_shard() &&
                    input.placements[dim] != to[dim];
           });
  };
  EXPECT_GE(count_drawn("redistribute", splits), often);
}

TEST(Drawing, OftenHasPendingReductionsThatDoNotCommute) {
  const auto clash = [](const Case& drawn) {
    return !partials_commute(drawn.inputs[0].placements, {}, DType::float32);
  };
  EXPECT_GE(count_drawn("redistribute", clash), often);
}

TEST(Drawing, OftenPutsANewShardBetweenTwoOtherMeshDims) {
  const auto between = [](const Case& drawn) {
    const Placements& from = drawn.inputs[0].placements;
    const auto& to = drawn.args.get<Placements>("to");
    return from.size() == 3 && std::ranges::count(drawn.mesh.sizes(), 1) == 0 && to[2].is_shard() &&
           to[1].shards(to[2].dim) && from[1] != to[1];
  };
  EXPECT_GE(count_drawn("redistribute", between), often);
}

TEST(Drawing, OftenQuantisesLongRowsAndEveryKindOfFloat) {
  const auto long_row_in_one_tile = [](const Case& drawn) {
    const Shape& shape = drawn.inputs[0].shape;
    return !drawn.args.has("block") && !shape.empty() && shape.back() > 512;
  };
  EXPECT_GE(count_drawn("float8-gather", long_row_in_one_tile), often);
  const auto float8 = [](const Case& drawn) { return is_float8(drawn.inputs[0].dtype); };
  EXPECT_GE(count_drawn("float8-gather", float8), often);
}

struct Fault {
  std::string property;
  std::string subject;
  Kind kind;
  /// For `op-order`, where each op and each kind of Partial has faults of its own: the op, under a
  /// max.
  std::string op;
  std::string minimum;
};

void PrintTo(const Fault& fault, std::ostream* out) { *out << fault.subject; }

bool is_the_fault(const Fault& fault, const Case& given, const Finding& finding) {
  if (finding.kind != fault.kind || fault.op.empty()) return finding.kind == fault.kind;
  const Placements& placements = given.inputs[0].placements;
  return finding.site == fault.op &&
         std::all_of(placements.begin(), placements.end(), [](const Placement& placement) {
           return !placement.is_partial() || placement.op == ReduceOp::max;
         });
}

class Discovery : public testing::TestWithParam<Fault> {};

TEST_P(Discovery, EverySeedFindsTheFaultAndShrinksItToTheSameMinimum) {
  const Fault& fault = GetParam();
  const Property& property = builtins().property(fault.property);
  Json minimum = case_json(case_of(fmt::format(R"("property": "{}", "subject": "{}", {})",
                                               fault.property, fault.subject, fault.minimum)));
  for (int seed = 0; seed < 20 / sanitizer_divisor; ++seed) {
    std::optional<Finding> finding;
    Case failing;
    for (int run = 0; run < 2000 && !finding; ++run) {
      failing = draw_case(property, fault.subject, 2000 * seed + run, {});
      finding = evaluate(property, failing).finding;
      if (finding && !is_the_fault(fault, failing, *finding)) finding.reset();
    }
    ASSERT_TRUE(finding) << "seed " << seed;
    minimum.erase("profile");
    if (finding->cause == Cause::backend && failing.profile == Profile::gloo())
      minimum["profile"] = "gloo";
    SameFinding same(property, failing, *finding, evaluate);
    EXPECT_EQ(case_json(shrink(property, failing, std::ref(same))), minimum)
        << "from " << case_json(failing).dump().substr(0, 400);
  }
}

const std::string one_element_on_two_ranks =
    R"j("mesh": [2], "inputs": [{"dtype": "float32", "shape": [1], "placements": ["Shard(0)"], "values": [0]}])j";

INSTANTIATE_TEST_SUITE_P(
    All, Discovery,
    testing::Values(
        Fault{"redistribute",
              "balanced-split",
              Kind::shape,
              {},
              R"j("mesh": [3], "args": {"to": ["Shard(0)"]},
          "inputs": [{"dtype": "float32", "shape": [4], "placements": ["Replicate"], "values": [0, 0, 0, 0]}])j"},
        Fault{"redistribute",
              "keeps-padding",
              Kind::shape,
              {},
              R"j("mesh": [2], "args": {"to": ["Shard(0)"]},
          "inputs": [{"dtype": "float32", "shape": [1], "placements": ["Replicate"], "values": [0]}])j"},
        Fault{"redistribute",
              "pads-rows-only",
              Kind::crash,
              {},
              R"j("mesh": [2], "args": {"to": ["Shard(1)"]},
          "inputs": [{"dtype": "float32", "shape": [1, 1], "placements": ["Replicate"], "values": [0]}])j"},
        Fault{"transfer-plan", "initialises-empty", Kind::deadlock, {}, one_element_on_two_ranks},
        Fault{"float8-gather",
              "own-blocks",
              Kind::crash,
              {},
              R"j("mesh": [2], "args": {"scaling": "rowwise"},
          "inputs": [{"dtype": "float32", "shape": [2], "placements": ["Shard(0)"], "values": [0, 0]}])j"},
        Fault{"float8-gather",
              "padded-scales",
              Kind::wrong_value,
              {},
              R"j("mesh": [2], "args": {"scaling": "mx"},
          "inputs": [{"dtype": "float32", "shape": [2, 1], "placements": ["Shard(0)"], "values": [0, 1]}])j"},
        Fault{"float8-gather", "floor-partitions", Kind::crash, {}, one_element_on_two_ranks},
        Fault{"transfer-plan", "floor-offsets", Kind::coverage, {}, R"j("mesh": [2],
          "inputs": [{"dtype": "float32", "shape": [3], "placements": ["Shard(0)"], "values": [0, 0, 0]}])j"},
        Fault{"op-order", "compare-and-keep", Kind::nonfinite, "nan_to_num",
              R"j("mesh": [2], "args": {"op": "nan_to_num"},
          "inputs": [{"dtype": "float32", "shape": [1], "placements": ["Partial(max)"], "ranks": [["nan"], [1]]}])j"},
        Fault{"float8-gather", "unpadded", Kind::collective_mismatch, {}, one_element_on_two_ranks},
        Fault{"float8-gather", "unguarded-amax", Kind::crash, {}, one_element_on_two_ranks},
        Fault{"float8-gather",
              "skip-empty-ranks",
              Kind::collective_mismatch,
              {},
              one_element_on_two_ranks},
        Fault{"float8-gather", "local-amax", Kind::replica_divergence, {}, R"j("mesh": [2],
          "inputs": [{"dtype": "float32", "shape": [1], "placements": ["Shard(0)"], "values": [1]}])j"},
        Fault{"equal-shards", "rows", Kind::collective_mismatch, {}, one_element_on_two_ranks},
        Fault{"equal-shards",
              "single-row-by-columns",
              Kind::collective_mismatch,
              {},
              one_element_on_two_ranks},
        Fault{"transfer-plan", "dim0-offsets", Kind::coverage, {}, R"j("mesh": [2],
          "inputs": [{"dtype": "float32", "shape": [1, 2], "placements": ["Shard(1)"], "values": [0, 0]}])j"},
        Fault{"transfer-plan", "global-rank-offsets", Kind::coverage, {}, R"j("mesh": [1, 2],
          "inputs": [{"dtype": "float32", "shape": [1], "placements": ["Shard(0)", "Replicate"], "values": [0]}])j"},
        Fault{"op-order", "keep-partial", Kind::nonfinite, "nan_to_num",
              R"j("mesh": [2], "args": {"op": "nan_to_num"},
          "inputs": [{"dtype": "float32", "shape": [1], "placements": ["Partial(max)"], "ranks": [[1], ["nan"]]}])j"},
        Fault{"op-order", "reduce-first", Kind::nonfinite, "nan_to_num",
              R"j("mesh": [2], "args": {"op": "nan_to_num"},
          "inputs": [{"dtype": "float32", "shape": [1], "placements": ["Partial(max)"], "ranks": [[1], ["nan"]]}])j"}),
    [](const auto& info) { return fold_name(info.param.subject); });

TEST(Shrinking, EverySimplificationIsValidAndSimpler) {
  for (const auto& property : builtins().properties()) {
    int count = 0;
    for (int seed = 0; seed < 20 / sanitizer_divisor; ++seed) {
      const Case start = draw_case(*property, "reference", seed, {2, 6});
      Simplifications next(*property, start);
      for (std::optional<Case> simpler; count < 150 * (seed + 1) && (simpler = next()); ++count) {
        ASSERT_FALSE(is_simpler(*property, start, *simpler));
        const Case read = read_case(Field(case_json(*simpler)), builtins());
        ASSERT_FALSE(evaluate(*property, read).finding) << case_json(read);
      }
    }
    EXPECT_GT(count, 0) << property->name();
  }
}

TEST(Shrinking, FindsTheOneBadValueAmongManyRanksAndElements) {
  const Property& property = builtins().property("op-order");
  Case given = case_of(
      R"j("property": "op-order", "subject": "reduce-first", "mesh": [3, 7], "args": {"op": "neg"},
    "inputs": [{"dtype": "bfloat16", "shape": [29, 11], "placements": ["Shard(1)", "Partial(min)"], "seed": 5}])j");
  write_out_seeds(given);
  given.inputs[0].terms[4].set_bits(17 * 11 + 6, 0x7fc0);
  SameFinding same(property, given, evaluate(property, given).finding.value(), evaluate);
  EXPECT_EQ(
      case_json(shrink(property, given, std::ref(same)))["inputs"],
      parse_json(
          R"j([{"dtype": "float32", "shape": [1], "placements": ["Partial(min)"], "ranks": [[0], ["nan"]]}])j"));
}

TEST(RapidCheck, ItsOwnSearchShrinksACaseToTheSameMinimum) {
  const Property& property = builtins().property("float8-gather");
  const rc::Gen<Case> cases = case_generator(property, "unpadded");
  const auto fails = [&](const Case& drawn) {
    return evaluate(property, drawn).finding.has_value();
  };
  rc::Random random(1);
  rc::Shrinkable<Case> drawn = cases(random.split());
  while (!fails(drawn.value())) drawn = cases(random.split());
  EXPECT_EQ(case_json(rc::shrinkable::findLocalMin(drawn, fails).first),
            case_json(case_of(R"("property": "float8-gather", "subject": "unpadded", )" +
                              one_element_on_two_ranks)));
}

}  // namespace
}  // namespace rankcheck
