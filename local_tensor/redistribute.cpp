#include "local_tensor/redistribute.h"

#include "local_tensor/cast.h"
#include "local_tensor/slicing.h"

namespace rankcheck {
namespace {

/// One rank's tensor on its way between placements, one mesh dim at a time.
class Redistribution {
 public:
  Redistribution(const Rank& rank, Tensor local, const Shape& shape, Placements from,
                 ChunkRule rule)
      : rank_(rank),
        local_(std::move(local)),
        shape_(shape),
        current_(std::move(from)),
        rule_(rule) {}

  Tensor run(const Placements& to) && {
    const int ndim = rank_.mesh().ndim();
    if (!partials_commute(current_, to, local_.dtype()) && current_ != to) {
      for (const int dim : mesh_dims(current_, Placement::Kind::partial)) move(dim, {});
    }
    // An inner shard has to make way before an outer mesh dim can cut the same tensor dim anew.
    if (has_kind(current_, Placement::Kind::shard)) {
      for (int dim = ndim - 1; dim >= 0; --dim) {
        move(dim, nests_alike(dim, to) ? to[dim] : Placement::replicate());
      }
    }
    for (int dim = 0; dim < ndim; ++dim) move(dim, to[dim]);
    for (int dim = 0; dim < ndim; ++dim) {
      if (current_[dim] != to[dim] && to[dim].op == ReduceOp::sum) split_into_terms(dim);
    }
    return std::move(local_);
  }

 private:
  /// Whether the mesh dims before `mesh_dim` already cut its target dim as they will in the end.
  bool nests_alike(int mesh_dim, const Placements& to) const {
    if (!to[mesh_dim].is_shard()) return true;
    const int dim = to[mesh_dim].dim;
    for (int outer = 0; outer < mesh_dim; ++outer) {
      const bool involved = current_[outer].shards(dim) || to[outer].shards(dim);
      if (involved && current_[outer] != to[outer]) return false;
    }
    return true;
  }

  /// Goes to `target`; but to a Partial only as far as Replicate, unless a shard can go directly.
  void move(int mesh_dim, Placement target) {
    const Placement source = current_[mesh_dim];
    if (source == target) return;
    const bool into_zeros = source.is_shard() && target == Placement::partial(ReduceOp::sum);
    if (target.is_partial() && !into_zeros) target = Placement::replicate();
    const Communicator group = rank_.along(mesh_dim);
    if (source.is_shard()) {
      const Cut cut = cut_along(shape_, rank_.mesh(), current_, rank_.index(), mesh_dim, rule_);
      if (into_zeros) {
        local_ = spread_along(local_, cut.dim, cut.piece(group.rank()), cut.length);
      } else if (target.is_shard() && target.dim != source.dim) {
        exchange(group, cut, new_cut(group, target));
      } else {
        gather(group, cut);
        if (target.is_shard()) slice(group, new_cut(group, target));
      }
    } else if (target.is_shard()) {
      const Cut cut = new_cut(group, target);
      source.is_partial() ? reduce_scatter(group, cut, source.op) : slice(group, cut);
    } else if (source.is_partial()) {
      local_ = group.all_reduce(local_, source.op);
    }
    current_[mesh_dim] = target;
  }

  Cut new_cut(const Communicator& group, const Placement& target) const {
    return {target.dim, local_.shape().at(target.dim), group.size(), target.split_factor, rule_};
  }

  void slice(const Communicator& group, const Cut& cut) {
    local_ = take_along(local_, cut.dim, cut.piece(group.rank()));
  }

  void gather(const Communicator& group, const Cut& cut) {
    local_ = resize_along(local_, cut.dim, cut.padded_length());
    local_ = join_pieces(group.all_gather(local_), 0, local_.numel(), local_.shape(), cut);
  }

  void trim(const Communicator& group, const Cut& cut) {
    local_ = resize_along(local_, cut.dim, cut.piece_length(group.rank()));
  }

  Shape padded_piece_shape(const Cut& cut) const {
    Shape shape = local_.shape();
    shape[cut.dim] = cut.padded_length();
    return shape;
  }

  void reduce_scatter(const Communicator& group, const Cut& cut, ReduceOp op) {
    local_ = group.reduce_scatter(stack_pieces(local_, cut), op).reshape(padded_piece_shape(cut));
    trim(group, cut);
  }

  void exchange(const Communicator& group, const Cut& undone, const Cut& made) {
    local_ = resize_along(local_, undone.dim, undone.padded_length());
    const Shape piece = padded_piece_shape(made);
    local_ = stack_pieces(local_, made);
    local_ = group.all_to_all(local_);
    local_ = join_pieces(local_, 0, count_elements(piece), piece, undone);
    trim(group, made);
  }

  void split_into_terms(int mesh_dim) {
    const int size = rank_.mesh().size(mesh_dim);
    if (is_floating(local_.dtype())) {
      local_ =
          map_elements(local_, [size]<class Wide>(Wide x) { return x / static_cast<Wide>(size); });
    } else if (rank_.coordinate(mesh_dim) != 0) {
      local_ = Tensor::zeros(local_.dtype(), local_.shape());
    }
  }

  const Rank& rank_;
  Tensor local_;
  const Shape& shape_;
  Placements current_;
  ChunkRule rule_;
};

}  // namespace

Tensor redistribute(const Rank& rank, Tensor local, const Shape& shape, const Placements& from,
                    const Placements& to, ChunkRule rule) {
  return Redistribution(rank, std::move(local), shape, resolve_placements(from, rank.mesh(), shape),
                        rule)
      .run(resolve_placements(to, rank.mesh(), shape));
}

}  // namespace rankcheck
