#include "properties/redistribute/redistribute.h"

#include <numeric>

#include "local_tensor/redistribute.h"
#include "local_tensor/slicing.h"
#include "properties/redistribute/judge.h"
#include "properties/search/draw.h"

namespace rankcheck {
namespace {

/// `tensor_split` and `numpy.array_split`: 5 over 4 is 2, 1, 1, 1.
Range balanced_chunk(int64_t length, int64_t parts, int64_t index) {
  const int64_t start = index * (length / parts) + std::min(index, length % parts);
  return {start, start + length / parts + (index < length % parts ? 1 : 0)};
}

SubjectFunction redistribute_with(ChunkRule rule) {
  return [rule](Rank& rank, const Case& given, std::span<const Tensor> inputs) -> Output {
    const Input& input = given.inputs[0];
    return {redistribute(rank, inputs[0], input.shape, input.placements,
                         given.args.get<Placements>("to"), rule)};
  };
}

/// Pads the tensor until every mesh dim divides it, and never trims.
Output redistribute_padded(Rank& rank, const Case& given, std::span<const Tensor> inputs) {
  const Input& input = given.inputs[0];
  const auto& to = given.args.get<Placements>("to");
  Shape padded = input.shape;
  for (int dim = 0; dim < std::ssize(padded); ++dim) {
    const int64_t multiple = std::lcm(degree_along(input.placements, rank.mesh(), dim),
                                      degree_along(to, rank.mesh(), dim));
    padded[dim] = round_up(padded[dim], multiple);
  }
  const Layout layout = local_layout(padded, rank.mesh(), input.placements, rank.index());
  return {redistribute(rank, resize(inputs[0], layout.shape), padded, input.placements, to)};
}

/// FSDP2 pads only dim 0, and checks that it will not have to pad another.
Output redistribute_padding_rows(Rank& rank, const Case& given, std::span<const Tensor> inputs) {
  const auto& to = given.args.get<Placements>("to");
  for (const int mesh_dim : mesh_dims(to, Placement::Kind::shard)) {
    const Cut cut = cut_along(given.inputs[0].shape, rank.mesh(), to, rank.index(), mesh_dim);
    if (cut.dim == 0 || cut.length % cut.parts == 0) continue;
    throw std::invalid_argument(fmt::format("shard: dim {} of length {} does not divide by {}",
                                            cut.dim, cut.length, cut.parts));
  }
  return redistribute_with(torch_chunk)(rank, given, inputs);
}

/// Three dims, none of size 1 if the world sizes allow.
Mesh draw_full_mesh(Draw& draw) {
  Mesh mesh = draw.mesh_of(3);
  for (int attempt = 0; attempt < 8 && std::ranges::count(mesh.sizes(), 1) > 0; ++attempt)
    mesh = draw.mesh_of(3);
  return mesh;
}

class RedistributeProperty final : public Property {
 public:
  RedistributeProperty()
      : Property({.name = "redistribute",
                  .claim = "moving between placements keeps the tensor",
                  .args = {{"to", ArgSpec::Type::placements}},
                  .takes_partial = true,
                  .example_args = {{"to", Placements{Placement::replicate()}}}}) {
    add_subject({"reference", "pads, runs DTensor's collectives and trims",
                 redistribute_with(torch_chunk), Subject::Role::reference});
    add_subject({"balanced-split",
                 "takes shards to differ by at most one, as array_split cuts them",
                 redistribute_with(balanced_chunk), Subject::Role::faulty});
    add_subject({"keeps-padding", "pads uneven shards and never trims them", redistribute_padded,
                 Subject::Role::faulty});
    add_subject({"pads-rows-only", "throws where a new shard of a dim other than 0 is uneven",
                 redistribute_padding_rows, Subject::Role::faulty});
  }

  void validate(const Case& given) const override { given.args.get<Placements>("to"); }

  void judge(const Evidence& evidence, Verdict& verdict) const override {
    judge_redistribution(evidence, verdict);
  }

  void draw(Draw& draw, Case& drawn) const override {
    // The order of moves is hardest where three mesh dims compete for the same tensor dims.
    const bool nested = draw.chance(0.25);
    drawn.mesh = nested ? draw_full_mesh(draw) : draw.mesh(0.45);
    const int ndim = nested ? draw.pick({1, 1, 2}) : draw.tensor_dims();
    PlacementMix mix;
    if (nested) mix.shard = 0.6;
    if (draw.chance(0.45)) {
      // Every move between two kinds has code of its own, and so do reductions that do not commute.
      mix = {.partial = draw.pick({0.35, 0.6}),
             .op = draw.chance(0.3) ? ReduceOp::sum : draw.partial_op(),
             .same_op = draw.pick({0.9, 0.9, 0.2}),
             .shard = 0.6};
    }
    Input& input = drawn.inputs.emplace_back();
    input.placements = draw.placements(drawn.mesh, ndim, mix);
    Placements to = draw.placements(drawn.mesh, ndim, mix);
    // Real moves mostly leave some mesh dims as they are.
    for (int dim = 1; dim < drawn.mesh.ndim(); ++dim) {
      const int64_t kept = draw.below(drawn.mesh.ndim());
      if (draw.chance(0.3)) to[kept] = input.placements[kept];
    }
    // With only two placements, each way in which mesh dims can agree or differ comes up.
    if (nested && mix.partial == 0) {
      const Placement cut = Placement::shard(ndim - 1);
      for (Placements* placements : {&input.placements, &to}) {
        for (Placement& placement : *placements) placement = draw.pick({cut, Placement{}});
      }
    }
    input.dtype = draw.reducible_dtype(drawn.profile, {input.placements, to});
    // Integers become terms in a way of their own, so they get a second and third chance.
    for (int again = 0; again < 2 && count_terms(drawn.mesh, to) > 1; ++again) {
      if (is_floating(input.dtype))
        input.dtype = draw.reducible_dtype(drawn.profile, {input.placements, to});
    }
    input.shape = draw.shape(drawn.mesh, ndim, {input.placements, to});
    if (count_terms(drawn.mesh, input.placements) <= 3) draw.lengthen(input.shape);
    draw.fill(input, drawn.mesh);
    drawn.args.set("to", to);
  }

  double working_bytes(const Case& given) const override {
    const Input& input = given.inputs[0];
    const Mesh& mesh = given.mesh;
    const auto& to = given.args.get<Placements>("to");
    if (to == input.placements) return 0;
    const auto largest_shard = [&](const Placements& placements) {
      return static_cast<double>(
          count_elements(local_layout(input.shape, mesh, placements, 0).shape));
    };
    // Gathering or reducing gives all ranks one result to share, unless each copies a shard of it.
    const MeshDims sharding = mesh_dims(to, Placement::Kind::shard);
    const bool cuts_anew = std::any_of(sharding.begin(), sharding.end(),
                                       [&](int dim) { return to[dim] != input.placements[dim]; });
    const bool shared =
        (!cuts_anew || shards_are_contiguous(input.shape, mesh, to)) && count_terms(mesh, to) == 1;
    double elements = (shared ? mesh.size(sharding) : mesh.world_size()) * largest_shard(to);
    if (!shards_are_contiguous(input.shape, mesh, input.placements))
      elements += static_cast<double>(count_elements(input.shape));
    for (int dim = 0; dim < mesh.ndim(); ++dim) {
      const Placement& from = input.placements[dim];
      if (from.is_replicate() || !to[dim].is_shard() || from.shards(to[dim].dim)) continue;
      // An all-to-all or reduce-scatter sends every peer a piece, if only of padding.
      const auto length = static_cast<double>(std::max<int64_t>(input.shape[to[dim].dim], 1));
      const double padding = std::max(1.0, mesh.size(dim) / length);
      elements += mesh.world_size() * largest_shard(input.placements) * padding *
                  (from.is_shard() ? 2 : 0.5);
    }
    return elements * static_cast<double>(size_bytes(input.dtype));
  }
};

}  // namespace

std::unique_ptr<Property> make_redistribute_property() {
  return std::make_unique<RedistributeProperty>();
}

}  // namespace rankcheck
