#include "local_tensor/redistribute.h"

#include <random>

#include "local_tensor/local_tensor.h"
#include "tests/local_tensor/shards.h"

namespace rankcheck {
namespace {

/// Leaves each rank the shard that its Partial placements stand for, reducing mesh dim 0 first.
std::vector<Values> reduce_partials(const std::vector<Tensor>& ranks, const Mesh& mesh,
                                    const Placements& placements) {
  std::vector<Values> held(ranks.size());
  for (size_t rank = 0; rank < ranks.size(); ++rank) held[rank] = ranks[rank].values();
  for (const int dim : mesh_dims(placements, Placement::Kind::partial)) {
    const std::vector<Values> terms = held;
    const ReduceOp op = placements[dim].op;
    for (int rank = 0; rank < mesh.world_size(); ++rank) {
      const int first = rank - mesh.coordinate(rank, dim) * mesh.stride(dim);
      for (size_t i = 0; i < held[rank].size(); ++i) {
        double x = terms[first].at(i);
        for (int other = 1; other < mesh.size(dim); ++other) {
          const double y = terms[first + other * mesh.stride(dim)].at(i);
          x = op == ReduceOp::max ? std::max(x, y) : op == ReduceOp::min ? std::min(x, y) : x + y;
        }
        held[rank][i] = op == ReduceOp::avg ? x / mesh.size(dim) : x;
      }
    }
  }
  return held;
}

/// A whole term for each rank, equal on ranks that differ only in mesh dims that are not Partial.
/// Values are multiples of the world size squared, so that every division is exact.
std::vector<Tensor> terms_by_rank(const Mesh& mesh, const Shape& shape, const Placements& from,
                                  DType dtype) {
  std::vector<Tensor> terms;
  for (int rank = 0; rank < mesh.world_size(); ++rank) {
    std::minstd_rand random(1 + mesh.coordinate(rank, mesh_dims(from, Placement::Kind::partial)));
    Values values(count_elements(shape));
    for (double& value : values) {
      value = (static_cast<double>(random() % 1999) - 999) * mesh.world_size() * mesh.world_size();
    }
    terms.push_back(Tensor::from_values(dtype, shape, values));
  }
  return terms;
}

std::vector<Tensor> shards_of(const std::function<Tensor(int rank)>& whole, const Mesh& mesh,
                              const Placements& placements) {
  std::vector<Tensor> shards(mesh.world_size());
  for (int rank = 0; rank < mesh.world_size(); ++rank) {
    shards[rank] = shard_of(whole(rank), mesh, placements, rank);
  }
  return shards;
}

void expect_every_move_keeps_the_tensor(const Mesh& mesh, const Shape& shape,
                                        std::string_view choices, DType dtype = DType::float64) {
  const std::vector<Placements> all = every_placement(mesh, choices);
  const Tensor positions = counting(shape, 0);
  std::vector<std::vector<Tensor>> held(all.size());
  for (size_t i = 0; i < all.size(); ++i) {
    held[i] = shards_of([&](int) -> const Tensor& { return positions; }, mesh, all[i]);
  }
  for (const Placements& from : all) {
    const std::vector<Tensor> terms = terms_by_rank(mesh, shape, from, dtype);
    const Values whole = reduce_partials(terms, mesh, from)[0];
    const std::vector<Tensor> inputs = shards_of([&](int rank) { return terms[rank]; }, mesh, from);
    for (size_t to = 0; to < all.size(); ++to) {
      const auto body = [&](Rank& rank) {
        return redistribute(rank, inputs[rank.index()], shape, from, all[to]);
      };
      const std::vector<Tensor> outputs = run_ranks(mesh, body, Profile::ideal());
      const std::vector<Values> meant = reduce_partials(outputs, mesh, all[to]);
      for (int rank = 0; rank < mesh.world_size(); ++rank) {
        Values expected = held[to][rank].values();
        for (double& value : expected) value = whole[static_cast<size_t>(value)];
        if (outputs[rank].dtype() != dtype || outputs[rank].shape() != held[to][rank].shape() ||
            meant[rank] != expected) {
          FAIL() << fmt::format("{} to {} on mesh {}, shape {}: rank {} holds {}", to_string(from),
                                to_string(all[to]), to_string(mesh.sizes()), to_string(shape), rank,
                                to_string(outputs[rank]));
        }
      }
    }
  }
}

constexpr std::string_view every_kind =
    "R, S(0), S(1), _S(0,2), _S(1,3), P(sum), P(avg), P(max), P(min)";

TEST(Redistribute, KeepsTheTensorOnOneMeshDim) {
  for (const int64_t size : {1, 2, 3, 4, 7}) {
    for (const Shape& shape : {Shape{9, 5}, Shape{1, 12}, Shape{0, 3}, Shape{2, 0}, {4, 3, 2}}) {
      expect_every_move_keeps_the_tensor({size}, shape, every_kind);
    }
  }
}

TEST(Redistribute, KeepsTheTensorOnTwoMeshDims) {
  expect_every_move_keeps_the_tensor({3, 2}, {7, 2},
                                     "R, S(0), S(1), _S(0,2), P(sum), P(avg), P(max)");
}

TEST(Redistribute, KeepsTheTensorOnThreeMeshDims) {
  expect_every_move_keeps_the_tensor({2, 2, 2}, {5, 3}, "S(0), _S(0,2), S(1)");
  expect_every_move_keeps_the_tensor({2, 2, 2}, {3, 3}, "S(0), S(1), P(sum)");
  expect_every_move_keeps_the_tensor({2, 3, 2}, {7}, "R, S(0), P(max)");
}

TEST(Redistribute, KeepsIntegersAndTensorsOfNoDims) {
  expect_every_move_keeps_the_tensor({2, 3}, {5}, "R, S(0), P(sum), P(avg), P(min)", DType::int32);
  expect_every_move_keeps_the_tensor({2, 3}, {}, "R, P(sum), P(avg), P(max)");
}

/// The collectives of rank 0 on a 2 x 2 mesh, each with its mesh dim.
std::string steps_between(std::string_view from, std::string_view to) {
  const Outcome outcome = simulate({2, 2}, Profile::nccl(), [&](Rank& rank) {
    const Placements start = parse_placements(from);
    redistribute(rank, shard_of(counting({5, 3}), rank.mesh(), start, rank.index()), {5, 3}, start,
                 parse_placements(to));
  });
  EXPECT_TRUE(finished(outcome));
  std::string steps;
  for (const TraceEntry& entry : outcome.trace) {
    if (entry.group[0] != 0) continue;
    steps += fmt::format("{}({}) ", name(entry.collective), entry.group[1] == 1 ? 1 : 0);
  }
  return steps;
}

TEST(Redistribute, CommunicatesInDTensorsOrder) {
  EXPECT_EQ(steps_between("S(0),S(0)", "R,R"), "all_gather(1) all_gather(0) ");
  EXPECT_EQ(steps_between("P,P", "R,R"), "all_reduce(0) all_reduce(1) ");
  EXPECT_EQ(steps_between("P,S(0)", "S(0),S(0)"), "all_gather(1) reduce_scatter(0) ");
  EXPECT_EQ(steps_between("S(0),R", "S(1),R"), "all_to_all(0) ");
  EXPECT_EQ(steps_between("R,S(1)", "S(0),P"), "");
}

TEST(Redistribute, RanksThatGatherTheSameTensorHoldItOnce) {
  const Tensor whole = counting({5, 7});
  for (const char* text : {"S(1),R", "R,_S(0,2)", "S(1),S(0)"}) {
    const Placements from = parse_placements(text);
    const std::vector<Tensor> results = run_ranks({3, 4}, [&](Rank& rank) {
      return redistribute(rank, shard_of(whole, rank.mesh(), from, rank.index()), whole.shape(),
                          from, Placements(2));
    });
    EXPECT_EQ(results[0], whole);
    for (const Tensor& result : results) EXPECT_TRUE(aliases(result, results[0])) << text;
  }
}

TEST(Redistribute, MakesASumByDividingOrByPlacingAShardInZeros) {
  const auto terms = [](const Placement& from) {
    return run_ranks({2}, [&](Rank& rank) {
      const Tensor local = shard_of(counting({3}), rank.mesh(), {from}, rank.index());
      return redistribute(rank, local, {3}, {from}, {Placement::partial()});
    });
  };
  EXPECT_THAT(terms(Placement::replicate()), testing::Each(flat({0.5, 1, 1.5})));
  EXPECT_THAT(terms(Placement::shard(0)), ElementsAre(flat({1, 2, 0}), flat({0, 0, 3})));
}

TEST(LocalTensor, DistributesTermsAndGivesThemBack) {
  const Mesh mesh{2, 3, 2};
  for (const Placements& placements : every_placement(mesh, "R, S(0), _S(1,2), P")) {
    const MeshDims partial = mesh_dims(placements, Placement::Kind::partial);
    std::vector<Tensor> terms(count_terms(mesh, placements));
    for (size_t i = 0; i < terms.size(); ++i) terms[i] = counting({2, 7}, 100.0 * i);
    const LocalTensor tensor = LocalTensor::distribute(terms, mesh, placements);
    const auto term_of = [&](int rank) { return terms[mesh.coordinate(rank, partial)]; };
    ASSERT_EQ(tensor.ranks, shards_of(term_of, mesh, placements)) << to_string(placements);
    ASSERT_EQ(tensor.terms(), terms) << to_string(placements);
  }
  EXPECT_THAT(thrown_by([] {
                LocalTensor::distribute(std::array{flat({1})}, {2}, {Placement::partial()});
              }),
              HasSubstr("takes 2 terms"));
}

}  // namespace
}  // namespace rankcheck
