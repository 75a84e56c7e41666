#pragma once

#include "properties/judge/tree_results.h"
#include "properties/property.h"
#include "properties/search/random.h"

namespace rankcheck {

/// Larger groups get only terms whose reduction is the same in any order.
inline constexpr int max_inexact_terms = max_enumerated_terms;

struct DrawOptions {
  int min_world = 1;
  int max_world = 64;
  /// If empty, each case draws one of the named profiles.
  std::optional<Profile> profile;
  /// A real backend cuts only long collectives into chunks and channels.
  int64_t extra_elements = 0;
};

struct PlacementMix {
  /// The chance that a mesh dim is Partial, and the op that `same_op` of those have.
  double partial = 0;
  ReduceOp op = ReduceOp::sum;
  double same_op = 0.9;
  /// The chance that any other mesh dim shards.
  double shard = 0.78;
};

/// The choices that make up a case, each weighted towards where faults are.
class Draw : public Random {
 public:
  Draw(uint64_t seed, const DrawOptions& options) : Random(seed), options_(options) {}

  /// Mostly small or prime; with the given chance, of two or three dims.
  Mesh mesh(double several_dims = 0.35);
  Mesh mesh_of(int ndim);
  int tensor_dims();
  ReduceOp partial_op() { return static_cast<ReduceOp>(below(4)); }
  Placements placements(const Mesh& mesh, int ndim, const PlacementMix& mix);

  /// A length around the edges of sharding over `degree` ranks, and of blocks of `block` if not 0.
  int64_t length(int64_t degree, int64_t block = 0);
  /// What to add to the length of a collective; 0 unless the options ask for more.
  int64_t extra_elements() {
    return options_.extra_elements > 0 ? between(0, options_.extra_elements) : 0;
  }
  /// Such a length for each dim, by how any of the placement lists shards it.
  Shape shape(const Mesh& mesh, int ndim, std::initializer_list<Placements> sharded_by,
              int64_t block = 0);
  /// With the given chance, makes one dim longer than the blocks and buffers that code works in.
  void lengthen(Shape& shape, double probability = 0.03);

  DType dtype();
  /// Nearly always one that the profile will reduce with this op, or with the Partials in the
  /// lists.
  DType reducible_dtype(const Profile& profile, ReduceOp op);
  DType reducible_dtype(const Profile& profile, std::initializer_list<Placements> placements);

  /// Gives an input, whose other fields are set, a seed or values.
  void fill(Input& input, const Mesh& mesh);
  /// The same where its terms are reduced by `op`, if at all, along `reduced` only.
  void fill(Input& input, const Mesh& mesh, const MeshDims& reduced, std::optional<ReduceOp> op);

 private:
  int world_size(bool composite);
  DType dtype_for(const Profile& profile, const std::vector<ReduceOp>& ops);

  const DrawOptions& options_;
};

/// The case that `seed` stands for. It is valid, and small enough to run quickly.
Case draw_case(const Property& property, std::string_view subject, uint64_t seed,
               const DrawOptions& options);

}  // namespace rankcheck
