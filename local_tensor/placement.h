#pragma once

#include "local_tensor/dtype.h"
#include "local_tensor/mesh.h"
#include "local_tensor/reduce_op.h"

namespace rankcheck {

/// How a tensor lies along one mesh dim, as in PyTorch's DTensor.
struct Placement {
  enum class Kind : uint8_t { replicate, shard, partial };

  Kind kind = Kind::replicate;
  /// Above 1 for a StridedShard: the dim is cut into this many groups, and each group is sharded.
  int64_t split_factor = 1;
  int dim = 0;
  ReduceOp op = ReduceOp::sum;

  static Placement replicate() { return {}; }
  static Placement shard(int dim) { return strided_shard(dim, 1); }
  static Placement strided_shard(int dim, int64_t split_factor) {
    return {Kind::shard, split_factor, dim};
  }
  static Placement partial(ReduceOp op = ReduceOp::sum) { return {Kind::partial, 1, 0, op}; }

  bool is_replicate() const { return kind == Kind::replicate; }
  bool is_shard() const { return kind == Kind::shard; }
  bool is_partial() const { return kind == Kind::partial; }
  bool shards(int tensor_dim) const { return is_shard() && dim == tensor_dim; }

  // NOLINTNEXTLINE(modernize-use-nullptr): it takes the comparison's 0 for a pointer.
  friend auto operator<=>(const Placement&, const Placement&) = default;
};

/// One placement per mesh dim.
using Placements = SmallVector<Placement, 3>;

/// Reads `Shard(1)`, `StridedShard(0,2)`, `Partial(max)`, `Replicate`, and what PyTorch prints for
/// them, in any letter case.
Placement parse_placement(std::string_view text);

/// Reads a comma-separated list, with or without brackets around it.
Placements parse_placements(std::string_view text);

std::string to_string(const Placement& placement);
std::string to_string(const Placements& placements);

/// Makes negative dims count from the end. Throws BadInput unless there is one placement per mesh
/// dim and each names a dim that a tensor of `shape` has.
Placements resolve_placements(Placements placements, const Mesh& mesh, const Shape& shape);

/// The mesh dims whose placement is of this kind.
MeshDims mesh_dims(const Placements& placements, Placement::Kind kind);
bool has_kind(const Placements& placements, Placement::Kind kind);

/// The number of parts into which the tensor dim `dim` is cut.
int64_t degree_along(const Placements& placements, const Mesh& mesh, int dim);

/// The placements with every Partial replaced by Replicate.
Placements without_partials(Placements placements);

/// Whether the pending reductions of both lists give the same result in any order, rounding
/// aside. A sum and a max do not, nor do integer averages, which truncate.
bool partials_commute(const Placements& a, const Placements& b, DType dtype);

}  // namespace rankcheck
