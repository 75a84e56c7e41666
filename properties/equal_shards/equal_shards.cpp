#include "properties/equal_shards/equal_shards.h"

#include "properties/equal_shards/subjects.h"
#include "properties/judge/compare.h"
#include "properties/search/draw.h"

namespace rankcheck {
namespace {

void judge_matrix(const Evidence& evidence, size_t index, Verdict& verdict) {
  const Mesh& mesh = evidence.given.mesh;
  const MeshDims dims = sharding_dims(evidence.given);
  const Tensor& matrix = evidence.inputs.terms[index][0];
  const auto owns = [&](int rank) {
    return mesh.coordinate(rank, dims) == static_cast<int>(index % mesh.size(dims));
  };
  const LocalTensor rebuilt = collect_output(evidence, 2 * index + 1, matrix.shape(), {});
  const auto shape_of = [&](int rank) {
    return owns(rank) ? std::optional(matrix.shape()) : std::nullopt;
  };
  if (check_metadata("rebuilt", rebuilt.ranks, matrix.dtype(), shape_of, verdict)) {
    for (int rank = 0; rank < mesh.world_size(); ++rank) {
      if (!owns(rank)) continue;
      check_bits("rebuilt", rank, whole_layout(matrix.shape()), rebuilt.ranks[rank], matrix,
                 verdict);
    }
  }
  const std::optional<LocalTensor> returned =
      collect_placed_output(evidence, 2 * index, matrix.shape(), verdict);
  if (!returned) return;
  if (mesh_dims(returned->placements, Placement::Kind::shard) != dims ||
      has_kind(returned->placements, Placement::Kind::partial)) {
    return verdict.add(
        {Kind::shape, "placements",
         fmt::format("the returned shards lie under {}, but mesh dims [{}] and no others "
                     "should shard them",
                     to_string(returned->placements), fmt::join(dims, ", "))});
  }
  if (check_structure("returned", *returned, matrix.dtype(), verdict)) {
    check_holds("returned", *returned, {&matrix, 1}, verdict);
  }
}

class EqualShardsProperty final : public Property {
 public:
  EqualShardsProperty()
      : Property(
            {.name = "equal-shards",
             .claim =
                 "Muon's equal-split all-to-all rebuilds each matrix on its owner and returns it",
             .max_inputs = max_case_inputs}) {
    for (Subject& subject : equal_shards_subjects()) add_subject(std::move(subject));
  }

  void validate(const Case& given) const override {
    for (size_t i = 0; i < given.inputs.size(); ++i) {
      if (mesh_dims(given.inputs[i].placements, Placement::Kind::shard) != sharding_dims(given)) {
        throw BadInput("inputs[{}].placements: all matrices must be sharded by the same mesh dims",
                       i);
      }
    }
  }

  Placements given_placements(const Case& given, const Input& /*input*/) const override {
    return Placements(given.mesh.ndim());
  }

  void judge(const Evidence& evidence, Verdict& verdict) const override {
    if (!check_output_count(evidence, 2 * evidence.given.inputs.size(), verdict)) return;
    for (size_t i = 0; i < evidence.given.inputs.size(); ++i) judge_matrix(evidence, i, verdict);
  }

  void draw(Draw& draw, Case& drawn) const override {
    drawn.mesh = draw.mesh();
    Input matrix;
    for (int dim = 0; dim < drawn.mesh.ndim(); ++dim) {
      matrix.placements.push_back(draw.chance(0.8) ? Placement::shard(0) : Placement::replicate());
    }
    const int degree = drawn.mesh.size(mesh_dims(matrix.placements, Placement::Kind::shard));
    for (int64_t count = draw.chance(0.6) ? 1 : draw.between(2, 5); count > 0; --count) {
      if (drawn.inputs.empty() || draw.chance(0.4)) {
        matrix.dtype = draw.dtype();
        matrix.shape = draw.chance(0.25) ? Shape{1, draw.length(degree)}
                                         : draw.shape(drawn.mesh, draw.pick({1, 2, 2, 2, 3}),
                                                      {matrix.placements});
        if (degree <= 8) draw.lengthen(matrix.shape, 0.01);
      }
      draw.fill(drawn.inputs.emplace_back(matrix), drawn.mesh);
    }
  }

  double working_bytes(const Case& given) const override {
    // Each rank sends a piece to every member, and holds what it sent and what it received.
    const double degree = given.mesh.size(sharding_dims(given));
    double largest = 0;
    double kept = 0;
    for (const Input& matrix : given.inputs) {
      const Layout first = local_layout(matrix.shape, given.mesh, sharded_on(given, 0), 0);
      largest = std::max(
          largest, static_cast<double>(count_elements(first.shape) * size_bytes(matrix.dtype)));
      kept += whole_bytes(matrix);
    }
    return given.mesh.world_size() * (2 * degree * largest + 2 * kept / degree);
  }
};

}  // namespace

std::unique_ptr<Property> make_equal_shards_property() {
  return std::make_unique<EqualShardsProperty>();
}

}  // namespace rankcheck
