#include "properties/transfer_plan/transfer_plan.h"

#include <cstring>

#include "properties/search/draw.h"
#include "properties/transfer_plan/judge.h"

namespace rankcheck {
namespace {

Layout own_layout(const Rank& rank, const Input& input) {
  return local_layout(input.shape, rank.mesh(), input.placements, rank.index());
}

std::vector<Piece> runs_of(const Shape& shape, const Layout& layout) {
  std::vector<Piece> pieces;
  for_each_run(shape, layout, [&](int64_t global, int64_t local, int64_t length) {
    pieces.push_back({global, local, length});
  });
  return pieces;
}

Output publish_runs(Rank& rank, const Case& given, std::span<const Tensor> shards) {
  return publish(shards[0], runs_of(given.inputs[0].shape, own_layout(rank, given.inputs[0])));
}

Output publish_from_first_row(Rank& rank, const Case& given, std::span<const Tensor> shards) {
  const Shape& shape = given.inputs[0].shape;
  const int64_t first_row = shape.empty() ? 0 : own_layout(rank, given.inputs[0]).offset[0];
  return publish(shards[0],
                 {{first_row * count_elements(shape, 1, shape.size()), 0, shards[0].numel()}});
}

/// Along the first sharded dim, counts chunks by the global rank where the rank's position among
/// the shards belongs.
Output publish_by_global_rank(Rank& rank, const Case& given, std::span<const Tensor> shards) {
  const Input& input = given.inputs[0];
  std::vector<Piece> pieces = runs_of(input.shape, own_layout(rank, input));
  const MeshDims sharding = mesh_dims(input.placements, Placement::Kind::shard);
  if (sharding.empty()) return publish(shards[0], pieces);
  const int dim = input.placements[sharding[0]].dim;
  MeshDims cutting;
  std::copy_if(sharding.begin(), sharding.end(), std::back_inserter(cutting),
               [&](int mesh_dim) { return input.placements[mesh_dim].dim == dim; });
  const int64_t chunk = ceil_divide(input.shape[dim], rank.mesh().size(cutting));
  const int64_t extra_chunks = rank.index() - rank.mesh().coordinate(rank.index(), cutting);
  for (Piece& piece : pieces) {
    piece.global += extra_chunks * chunk * count_elements(input.shape, dim + 1, input.shape.size());
  }
  return publish(shards[0], pieces);
}

/// Starts shard i at i times the length divided by the number of shards, rounded down.
Output publish_by_floor(Rank& rank, const Case& given, std::span<const Tensor> shards) {
  const Input& input = given.inputs[0];
  std::vector<Piece> pieces = runs_of(input.shape, own_layout(rank, input));
  for (const int mesh_dim : mesh_dims(input.placements, Placement::Kind::shard)) {
    const Cut cut = cut_along(input.shape, rank.mesh(), input.placements, rank.index(), mesh_dim);
    if (cut.split_factor > 1) continue;
    const int index = rank.coordinate(mesh_dim);
    const int64_t shift =
        index * (cut.length / cut.parts) - cut.rule(cut.length, cut.parts, index).start;
    for (Piece& piece : pieces)
      piece.global += shift * count_elements(input.shape, cut.dim + 1, input.shape.size());
  }
  return publish(shards[0], pieces);
}

/// A rank that was given no elements takes the parameter for missing and initialises it. A random
/// op on a distributed tensor begins by sharing the generator's state over the whole mesh.
Output initialise_if_empty(Rank& rank, const Case& given, std::span<const Tensor> shards) {
  constexpr int64_t state_bytes = 16;
  if (shards[0].numel() == 0) rank.world().broadcast(Tensor::zeros(DType::uint8, {state_bytes}), 0);
  return publish_runs(rank, given, shards);
}

class TransferPlanProperty final : public Property {
 public:
  TransferPlanProperty()
      : Property(
            {.name = "transfer-plan",
             .claim =
                 "the pieces that ranks publish cover each element once, with the right element"}) {
    add_subject({"reference", "publishes each contiguous run of its shard", publish_runs,
                 Subject::Role::reference});
    add_subject({"dim0-offsets", "publishes one run, from its first row times the row length",
                 publish_from_first_row, Subject::Role::faulty});
    add_subject({"global-rank-offsets",
                 "takes its offset from its global rank, not its mesh coordinate",
                 publish_by_global_rank, Subject::Role::faulty});
    add_subject({"floor-offsets", "takes every shard before its own to be floor(length / W) long",
                 publish_by_floor, Subject::Role::faulty});
    add_subject({"initialises-empty", "an empty rank initialises its shard, which is a collective",
                 initialise_if_empty, Subject::Role::faulty});
  }

  void judge(const Evidence& evidence, Verdict& verdict) const override {
    judge_transfer_plan(evidence, verdict);
  }

  std::vector<Picture> pictures(const Evidence& evidence) const override {
    return picture_transfer_plan(evidence);
  }

  void draw(Draw& draw, Case& drawn) const override {
    drawn.mesh = draw.mesh();
    const int ndim = draw.tensor_dims();
    Input& input = drawn.inputs.emplace_back();
    input.dtype = draw.dtype();
    input.placements = draw.placements(drawn.mesh, ndim, {});
    input.shape = draw.shape(drawn.mesh, ndim, {input.placements});
    draw.lengthen(input.shape, 0.01);
    draw.fill(input, drawn.mesh);
  }

  double working_bytes(const Case& given) const override {
    const Input& input = given.inputs[0];
    const Layout first = local_layout(input.shape, given.mesh, input.placements, 0);
    if (count_elements(first.shape) == 0) return 0;
    size_t cut = input.shape.size();
    while (cut > 0 && first.shape[cut - 1] == input.shape[cut - 1]) --cut;
    if (cut == 0) return 0;
    const auto runs = static_cast<double>(count_elements(first.shape, 0, cut - 1) *
                                          std::ssize(first.ranges[cut - 1]));
    // Each run is published once and sorted by the judge in up to three more lists.
    return runs * given.mesh.world_size() * 5 * sizeof(Piece);
  }
};

}  // namespace

Output publish(const Tensor& buffer, const std::vector<Piece>& pieces) {
  static_assert(sizeof(Piece) == 3 * sizeof(int64_t));
  Tensor table = Tensor::uninitialized(DType::int64, {std::ssize(pieces), 3});
  if (!pieces.empty()) std::memcpy(table.mutable_data(), pieces.data(), table.size_bytes());
  return {buffer, table};
}

std::unique_ptr<Property> make_transfer_plan_property() {
  return std::make_unique<TransferPlanProperty>();
}

}  // namespace rankcheck
