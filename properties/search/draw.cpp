#include "properties/search/draw.h"

#include "properties/search/draw_values.h"
#include "properties/validate.h"

namespace rankcheck {
namespace {

std::vector<int> proper_divisors(int number) {
  std::vector<int> divisors;
  for (int divisor = 2; divisor * divisor <= number; ++divisor) {
    if (number % divisor != 0) continue;
    divisors.push_back(divisor);
    if (divisor * divisor != number) divisors.push_back(number / divisor);
  }
  return divisors;
}

}  // namespace

int Draw::world_size(bool composite) {
  const int low = options_.min_world;
  const int high = options_.max_world;
  const bool prime = !composite && chance(0.25);
  int world = low;
  for (int attempt = 0; attempt < 8; ++attempt) {
    const double band = fraction();
    const int reach = band < 0.7 ? (composite ? 11 : 7) : band < 0.9 ? 16 : high;
    world = band > 0.985 ? high : static_cast<int>(between(low, std::min(high, low + reach)));
    if (world == 1 && chance(0.7)) continue;
    if (!(composite || prime) || proper_divisors(world).empty() == prime) break;
  }
  return world;
}

Mesh Draw::mesh(double several_dims) {
  return mesh_of(chance(several_dims) ? pick({2, 2, 2, 3}) : 1);
}

Mesh Draw::mesh_of(int ndim) {
  int rest = world_size(ndim > 1 && chance(0.9));
  Shape sizes;
  for (int dim = 1; dim < ndim; ++dim) {
    const std::vector<int> divisors = proper_divisors(rest);
    sizes.push_back(divisors.empty() ? 1 : divisors[below(divisors.size())]);
    rest /= static_cast<int>(sizes.back());
  }
  sizes.insert(sizes.begin() + below(ndim), rest);
  return Mesh(sizes);
}

int Draw::tensor_dims() {
  return chance(0.03) ? 0 : pick({1, 1, 2, 2, 2, 2, 3, chance(0.3) ? 4 : 3});
}

Placements Draw::placements(const Mesh& mesh, int ndim, const PlacementMix& mix) {
  Placements drawn(mesh.ndim());
  for (Placement& placement : drawn) {
    if (chance(mix.partial)) {
      placement = Placement::partial(chance(mix.same_op) ? mix.op : partial_op());
    } else if (ndim > 0 && chance(mix.shard)) {
      placement = Placement::shard(chance(0.3) ? 0 : static_cast<int>(below(ndim)));
      if (chance(0.15)) placement.split_factor = pick({2, 2, 3, 4});
    }
  }
  return drawn;
}

int64_t Draw::length(int64_t degree, int64_t block) {
  if (chance(0.02)) return 0;
  if (block > 0 && chance(0.5)) {
    const int64_t edge = block * pick<int64_t>({1, 1, 2, degree});
    return std::max<int64_t>(1, edge + pick({-1, 0, 0, 1}));
  }
  if (degree == 1) return pick({1, 1, 2, 2, 3, 4, 5, 7});
  return pick({int64_t{1}, degree - 1, degree, degree + 1, degree + 1, 2 * degree - 1, 2 * degree,
               2 * degree + 1, 3 * degree, between(1, degree), between(1, 4 * degree)});
}

Shape Draw::shape(const Mesh& mesh, int ndim, std::initializer_list<Placements> sharded_by,
                  int64_t block) {
  Shape drawn(ndim);
  for (int dim = 0; dim < ndim; ++dim) {
    std::vector<int64_t> degrees;
    for (const Placements& placements : sharded_by) {
      int64_t degree = 1;
      for (int mesh_dim = 0; mesh_dim < mesh.ndim(); ++mesh_dim) {
        if (!placements[mesh_dim].shards(dim)) continue;
        degree *= mesh.size(mesh_dim) * (chance(0.6) ? placements[mesh_dim].split_factor : 1);
      }
      if (degree > 1) degrees.push_back(degree);
    }
    drawn[dim] =
        length(degrees.empty() ? 1 : degrees[below(degrees.size())], dim + 2 >= ndim ? block : 0);
  }
  // Edges along every dim at once would cost much and show little more.
  const int64_t most = std::max<int64_t>({1024, 8 * int64_t{mesh.world_size()}, 4 * block * block});
  for (int64_t step = 0, first = below(4); step + 1 < ndim && count_elements(drawn) > most;
       ++step) {
    int64_t& length = drawn[(first + step) % ndim];
    length = std::min(length, between(1, 3));
  }
  return drawn;
}

void Draw::lengthen(Shape& shape, double probability) {
  constexpr int64_t most_elements = 8192;
  if (shape.empty() || !chance(probability)) return;
  const auto longest = chance(0.6) ? std::ssize(shape) - 1 : below(shape.size());
  const int64_t scale = int64_t{1} << between(7, 11);
  shape[longest] = scale + pick({int64_t{0}, int64_t{1}, below(scale), below(scale)});
  for (int64_t dim = 0; dim < std::ssize(shape); ++dim) {
    while (dim != longest && shape[dim] > 1 && count_elements(shape) > most_elements)
      shape[dim] = ceil_divide(shape[dim], 2);
  }
}

DType Draw::dtype() {
  if (chance(0.5)) return pick({DType::float32, DType::float32, DType::bfloat16, DType::float16});
  return all_dtypes[below(all_dtypes.size())];
}

DType Draw::dtype_for(const Profile& profile, const std::vector<ReduceOp>& ops) {
  // Now and then a refusal is drawn on purpose, to see that it is a clean one.
  const Profile taker = chance(0.01) ? Profile::ideal() : profile;
  for (;;) {
    const DType drawn = dtype();
    if (std::all_of(ops.begin(), ops.end(),
                    [&](ReduceOp op) { return taker.refusal(drawn, op).empty(); })) {
      return drawn;
    }
  }
}

DType Draw::reducible_dtype(const Profile& profile, ReduceOp op) {
  return dtype_for(profile, {op});
}

DType Draw::reducible_dtype(const Profile& profile, std::initializer_list<Placements> placements) {
  std::vector<ReduceOp> ops;
  for (const Placements& list : placements) {
    for (const Placement& placement : list) {
      if (placement.is_partial()) ops.push_back(placement.op);
    }
  }
  return dtype_for(profile, ops);
}

void Draw::fill(Input& input, const Mesh& mesh) {
  const MeshDims partial = mesh_dims(input.placements, Placement::Kind::partial);
  std::optional<ReduceOp> op;
  for (const int dim : partial) {
    // The op that is hardest to keep exact decides: avg, then sum.
    const ReduceOp here = input.placements[dim].op;
    if (!op || here == ReduceOp::avg || (here == ReduceOp::sum && op != ReduceOp::avg)) op = here;
  }
  fill(input, mesh, partial, op);
}

void Draw::fill(Input& input, const Mesh& mesh, const MeshDims& reduced,
                std::optional<ReduceOp> op) {
  const int size = mesh.size(reduced);
  const bool rounds = op && !selects(*op) && is_floating(input.dtype);
  const bool must_be_exact = rounds && size > max_inexact_terms;
  const bool exact = must_be_exact || (rounds && chance(0.5));
  if (!exact && chance(0.25)) {
    input.seed = below(1000);
    return;
  }
  const int count = input.term_count(mesh);
  for (int term = 0; term < count; ++term)
    input.terms.push_back(Tensor::zeros(input.dtype, input.shape));
  if (exact) {
    const bool per_rank = input.placements.empty();
    for (int first = 0; first < (per_rank ? count : 1); ++first) {
      if (mesh.coordinate(first, reduced) != 0) continue;
      std::vector<Tensor*> group(size);
      for (int i = 0; i < size; ++i)
        group[i] = &input.terms[per_rank ? mesh.move(first, reduced, i) : i];
      draw_exact_values(*this, group, *op);
    }
  } else {
    draw_plain_values(*this, input.terms);
  }
  if (chance(0.5))
    plant_special_values(*this, input.terms, exact ? Planting::exact : Planting::any);
}

Case draw_case(const Property& property, std::string_view subject, uint64_t seed,
               const DrawOptions& options) {
  // A fixed bound, not the machine's, so that a seed means the same case everywhere.
  constexpr double most_bytes = 256 << 20;
  constexpr int most_attempts = 100;
  Draw draw(seed, options);
  for (int attempt = 1;; ++attempt) {
    Case drawn{property.name(), std::string(subject)};
    drawn.profile =
        options.profile
            ? *options.profile
            : draw.pick({Profile::nccl(), Profile::nccl(), Profile::gloo(), Profile::ideal()});
    property.draw(draw, drawn);
    if (memory_needed_bytes(property, drawn) <= most_bytes || attempt == most_attempts)
      return drawn;
  }
}

}  // namespace rankcheck
