#include "local_tensor/layout.h"

#include "local_tensor/local_tensor.h"
#include "tests/local_tensor/support.h"

namespace rankcheck {
namespace {

/// The subjects' layout, which the judge's must equal.
Layout layout_of(const Shape& shape, const Mesh& mesh, std::string_view placements, int rank) {
  Layout layout = local_layout(shape, mesh, parse_placements(placements), rank);
  const Layout judged = LocalTensor{mesh, shape, parse_placements(placements)}.layout(rank);
  EXPECT_TRUE(std::tie(judged.shape, judged.offset, judged.ranges) ==
              std::tie(layout.shape, layout.offset, layout.ranges))
      << to_string(shape) << " under " << placements << " on rank " << rank;
  return layout;
}

/// Each rank's `Layout::shape` or `Layout::offset` in dim 0.
Indices by_rank(Shape Layout::*field, int64_t length, const Mesh& mesh, std::string_view text) {
  Indices all(mesh.world_size());
  for (int rank = 0; rank < mesh.world_size(); ++rank) {
    all[rank] = (layout_of({length}, mesh, text, rank).*field)[0];
  }
  return all;
}

TEST(Mesh, NumbersRanksRowMajor) {
  const Mesh mesh{2, 3, 4};
  EXPECT_EQ(mesh.world_size(), 24);
  EXPECT_THAT((std::array{mesh.coordinate(18, 0), mesh.coordinate(18, 1), mesh.coordinate(18, 2)}),
              ElementsAre(1, 1, 2));
  EXPECT_EQ(mesh.coordinate(18, MeshDims{0, 2}), 6);
  EXPECT_EQ(mesh.move(18, {0, 2}, 3), 7);
}

TEST(Mesh, GroupsDifferOnlyAlongTheirDims) {
  const Mesh mesh{2, 3, 2};
  EXPECT_THAT(mesh.group(9, {}).ranks(), ElementsAre(9));
  EXPECT_THAT(mesh.group(9, {0}).ranks(), ElementsAre(3, 9));
  EXPECT_THAT(mesh.group(9, {1}).ranks(), ElementsAre(7, 9, 11));
  EXPECT_THAT(mesh.group(9, {0, 1}).ranks(), ElementsAre(1, 3, 5, 7, 9, 11));
  EXPECT_THAT(mesh.group(9, {0, 2}).ranks(), ElementsAre(2, 3, 8, 9));
}

TEST(Mesh, RefusesSizesPastItsLimits) {
  const auto refusal = [](const Shape& sizes) { return thrown_by([&] { Mesh mesh(sizes); }); };
  EXPECT_EQ((Mesh{128, 128}).world_size(), 16384);
  EXPECT_THAT(refusal({}), HasSubstr("1 to 8 dims"));
  EXPECT_THAT(refusal(Shape(9, 1)), HasSubstr("1 to 8 dims"));
  EXPECT_THAT(refusal({2, 0}), HasSubstr("size below 1"));
  EXPECT_THAT(refusal({16385}), HasSubstr("limit of 16384 ranks"));
  EXPECT_THAT(refusal({4, int64_t{1} << 62}), HasSubstr("limit of 16384 ranks"));
}

TEST(Group, IsItsRanksInOrderAndItsTag) {
  EXPECT_EQ(Group::of({1, 4, 7}), Group(3, 1, 3));
  EXPECT_EQ(Group::of({5}), Group(1, 5, 9));
  EXPECT_EQ(Group::of({3, 0, 2}), Group::of({3, 0, 2}));
  EXPECT_NE(Group::of({3, 0, 2}), Group::of({3, 2, 0}));
  EXPECT_NE(Group::of({0, 1, 3}), Group(3));
  EXPECT_NE(Group(3).tagged(1), Group(3));
}

TEST(Group, FindsOnlyItsMembers) {
  const Group spaced(3, 2, 2);
  EXPECT_EQ(spaced.index_of(6), 2);
  for (const int outsider : {0, 3, 8}) EXPECT_EQ(spaced.index_of(outsider), -1);
  EXPECT_EQ(Group::of({3, 0, 2}).index_of(0), 1);
  EXPECT_EQ(Group::of({3, 0, 2}).index_of(1), -1);
}

TEST(Group, RefusesListsThatAreNoSet) {
  for (const std::vector<int>& ranks : {std::vector<int>{}, {0, -1}, {1, 2, 1}}) {
    EXPECT_THAT(thrown_by([&] { Group::of(ranks); }), HasSubstr("distinct ranks"));
  }
  EXPECT_THROW(Group(2, 0, 0), BadInput);
}

TEST(Group, PrintsRunsOfRanks) {
  EXPECT_EQ(ranks_text({2}), "rank 2");
  EXPECT_EQ(ranks_text({0, 1, 2, 3, 7}), "ranks 0-3, 7");
  EXPECT_EQ(ranks_text(Group(9, 0, 2).ranks()), "ranks 0, 2, 4, 6, 8, 10, and 3 more");
}

TEST(Placement, IsReadInOurSpellingAndPyTorchs) {
  const std::vector<std::pair<Placement, std::vector<std::string_view>>> spellings = {
      {Placement::replicate(), {"Replicate", "R", "Replicate()", " replicate "}},
      {Placement::shard(1), {"Shard(1)", "S(1)", "Shard(dim=1)", "shard( 1 )"}},
      {Placement::shard(-1), {"Shard(-1)", "Shard(dim=-1)"}},
      {Placement::strided_shard(0, 2),
       {"StridedShard(0,2)", "_S(0, 2)", "_StridedShard(dim=0, sf=2)",
        "_StridedShard(0, split_factor=2)", "_StridedShard(sf=2, dim=0)"}},
      {Placement::partial(), {"Partial(sum)", "Partial()", "P", "P(sum)"}},
      {Placement::partial(ReduceOp::avg), {"Partial(avg)", "Partial(\"avg\")"}},
      {Placement::partial(ReduceOp::max), {"Partial(max)", "P(max)", "Partial(reduce_op='max')"}},
      {Placement::partial(ReduceOp::min), {"Partial(min)"}}};
  for (const auto& [placement, texts] : spellings) {
    EXPECT_EQ(to_string(placement), texts[0]);
    for (const std::string_view text : texts) EXPECT_EQ(parse_placement(text), placement) << text;
  }
}

TEST(Placement, ListsAreReadWithOrWithoutBrackets) {
  for (const char* text :
       {"_S(0, 2),R", "[StridedShard(0,2), R]", "(_StridedShard(dim=0, sf=2), Replicate(),)"}) {
    EXPECT_EQ(to_string(parse_placements(text)), "[StridedShard(0,2), Replicate]");
  }
}

TEST(Placement, AnythingElseIsRefusedByName) {
  for (const char* text :
       {"", "Shard", "Shard()", "Shard(x)", "Shard(1.5)", "Shard(0", "Shard(0,2)", "Shrad(0)",
        "Shard(99999999999)", "Shard(0))", "StridedShard(0)", "Replicate(0)", "(", "P(sum,max)"}) {
    EXPECT_THAT(thrown_by([&] { parse_placement(text); }),
                HasSubstr(fmt::format("\"{}\" is not a placement", text)));
  }
  EXPECT_THAT(thrown_by([] { parse_placement("Partial(prod)"); }), HasSubstr("sum, max, min, avg"));
  EXPECT_THROW(parse_placements("R,,R"), BadInput);
}

TEST(Placement, MustFitTheMeshAndTheShape) {
  const auto resolve = [](std::string_view text, const Shape& shape) {
    return to_string(resolve_placements(parse_placements(text), Mesh{2}, shape));
  };
  EXPECT_EQ(resolve("S(-2)", {3, 4}), "[Shard(0)]");
  EXPECT_THAT(thrown_by([&] { resolve("S(2)", {3, 4}); }), HasSubstr("names dim 2"));
  EXPECT_THAT(thrown_by([&] { resolve("S(-3)", {3, 4}); }), HasSubstr("names dim -3"));
  EXPECT_THAT(thrown_by([&] { resolve("S(0)", {}); }), HasSubstr("shape [] does not have"));
  EXPECT_THAT(thrown_by([&] { resolve("R,R", {3}); }), HasSubstr("one placement per dim"));
  EXPECT_THAT(thrown_by([&] { resolve("_S(0,0)", {3}); }), HasSubstr("split factor below 1"));
}

TEST(Layout, ShardsAreChunksAndNotBalanced) {
  EXPECT_THAT(by_rank(&Layout::shape, 5, {4}, "S(0)"), ElementsAre(2, 2, 1, 0));
  EXPECT_THAT(by_rank(&Layout::shape, 4096, {3}, "S(0)"), ElementsAre(1366, 1366, 1364));
}

TEST(Layout, MeshDimsNestFromTheLeft) {
  EXPECT_THAT(by_rank(&Layout::shape, 6, {2, 2}, "S(0),S(0)"), ElementsAre(2, 1, 2, 1));
  EXPECT_THAT(by_rank(&Layout::offset, 6, {2, 2}, "S(0),S(0)"), ElementsAre(0, 2, 3, 5));
}

TEST(Layout, AnEmptyShardStartsAtTheGlobalLength) {
  EXPECT_THAT(by_rank(&Layout::offset, 2, {2, 2}, "S(0),S(0)"), ElementsAre(0, 2, 1, 2));
}

TEST(Layout, AStridedShardTakesItsPieceOfEveryGroup) {
  const Layout layout = layout_of({7, 2}, {2}, "_S(0,2)", 1);
  EXPECT_THAT(layout.ranges[0], ElementsAre(Range{2, 4}, Range{6, 7}));
  EXPECT_THAT(layout.global_index(5), ElementsAre(6, 1));
  // The short last group reaches a rank that the first one does not.
  EXPECT_THAT(layout_of({9}, {4}, "_S(0,2)", 3).ranges[0], ElementsAre(Range{8, 9}));
}

TEST(Layout, RunsAreTheContiguousStretchesOfAShard) {
  const auto runs = [](const Shape& shape, std::string_view placements) {
    Indices found;
    for_each_run(shape, layout_of(shape, {2}, placements, 1),
                 [&](int64_t global, int64_t local, int64_t length) {
                   found.insert(found.end(), {global, local, length});
                 });
    return found;
  };
  EXPECT_THAT(runs({4, 5}, "S(0)"), ElementsAre(10, 0, 10));
  EXPECT_THAT(runs({2, 5}, "S(1)"), ElementsAre(3, 0, 2, 8, 2, 2));
  EXPECT_THAT(runs({}, "R"), ElementsAre(0, 0, 1));
  EXPECT_THAT(runs({4, 0}, "S(0)"), ElementsAre());
}

TEST(Layout, ReachesTheLargest64BitSize) {
  constexpr int64_t most = std::numeric_limits<int64_t>::max();
  constexpr int64_t quarter = int64_t{1} << 61;
  EXPECT_THAT(by_rank(&Layout::shape, most, {2, 2}, "S(0),S(0)"),
              ElementsAre(quarter, quarter, quarter, quarter - 1));
  EXPECT_THAT(layout_of({most}, {2}, "_S(0,2)", 1).ranges[0],
              ElementsAre(Range{quarter, 2 * quarter}, Range{3 * quarter, most}));
}

TEST(Layout, ASplitFactorPastTheLengthLeavesAllOnTheFirstRank) {
  constexpr int64_t length = int64_t{1} << 50;
  EXPECT_THAT(by_rank(&Layout::shape, length, {2}, fmt::format("_S(0,{})", 2 * length)),
              ElementsAre(length, 0));
  EXPECT_THAT(by_rank(&Layout::shape, length, {1}, fmt::format("_S(0,{})", length / 4)),
              ElementsAre(length));
}

TEST(Shape, SizesThatOverflowAreRefused) {
  constexpr int64_t big = int64_t{1} << 32;
  EXPECT_EQ(count_elements({}), 1);
  EXPECT_EQ(count_elements({big, 0}), 0);
  EXPECT_EQ(count_elements({big, big / 4}), int64_t{1} << 62);
  EXPECT_THAT(thrown_by([] { count_elements({big, big}); }), HasSubstr("overflows 64 bits"));
  EXPECT_THAT(thrown_by([] { count_elements({0, big, big}); }), HasSubstr("overflows 64 bits"));
  EXPECT_THAT(thrown_by([] { count_elements({0, -1}); }), HasSubstr("negative size"));
  EXPECT_THROW(round_up(std::numeric_limits<int64_t>::max(), 2), BadInput);
  EXPECT_THROW(checked_add(std::numeric_limits<int64_t>::max(), 1), BadInput);
}

}  // namespace
}  // namespace rankcheck
