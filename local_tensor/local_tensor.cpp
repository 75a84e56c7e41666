#include "local_tensor/local_tensor.h"

#include <utility>

#include "local_tensor/errors.h"
#include "local_tensor/slicing.h"

namespace rankcheck {
namespace {

/// What member `member` of `members` keeps of the `count` indices in `held`: of each of `groups`
/// chunks of them, its own chunk. Returns how many that is.
int64_t keep_own_chunks(Ranges& held, int64_t count, int64_t groups, int members, int member) {
  if (count == 0 || members == 1) return count;
  const int64_t group_length = groups == 1 ? count : ceil_divide(count, groups);
  if (group_length == 1) {
    if (member > 0) held.clear();
    return member > 0 ? 0 : count;
  }
  const Ranges before = std::exchange(held, {});
  auto source = before.begin();
  int64_t passed = 0;
  int64_t kept = 0;
  for (int64_t group = 0, length = 0; group < count; group += length) {
    length = std::min(group_length, count - group);
    const int64_t chunk = ceil_divide(length, members);
    if (member > (length - 1) / chunk) {
      // Every full group is alike, so only a short last one can have something for this member.
      if (length == group_length) length = (count - group) / length * length;
      continue;
    }
    int64_t position = group + member * chunk;
    for (int64_t left = std::min(chunk, length - member * chunk); left > 0;) {
      while (position - passed >= source->length()) passed += source++->length();
      const int64_t start = source->start + (position - passed);
      const int64_t taken = std::min(left, source->stop - start);
      if (held.empty() || held.back().stop != start) held.push_back({start, start});
      held.back().stop += taken;
      position += taken;
      kept += taken;
      left -= taken;
    }
  }
  return kept;
}

}  // namespace

int count_terms(const Mesh& mesh, const Placements& placements) {
  return mesh.size(mesh_dims(placements, Placement::Kind::partial));
}

LocalTensor LocalTensor::distribute(std::span<const Tensor> terms, const Mesh& mesh,
                                    const Placements& placements) {
  if (terms.empty()) throw BadInput("distribute: needs at least one term");
  const Shape& shape = terms[0].shape();
  LocalTensor tensor{mesh, shape, resolve_placements(placements, mesh, shape), {}};
  const MeshDims partial = mesh_dims(placements, Placement::Kind::partial);
  const bool alike = std::all_of(terms.begin(), terms.end(), [&](const Tensor& term) {
    return term.shape() == shape && term.dtype() == terms[0].dtype();
  });
  if (!alike || std::ssize(terms) != mesh.size(partial)) {
    throw BadInput("distribute: {} on mesh {} takes {} terms of one dtype and shape",
                   to_string(placements), to_string(mesh.sizes()), mesh.size(partial));
  }
  tensor.ranks.reserve(mesh.world_size());
  for (int rank = 0; rank < mesh.world_size(); ++rank) {
    const int first = tensor.first_replica(rank);
    tensor.ranks.push_back(first < rank
                               ? tensor.ranks[first]
                               : take(terms[mesh.coordinate(rank, partial)], tensor.layout(rank)));
  }
  return tensor;
}

std::vector<Tensor> LocalTensor::terms() const {
  const MeshDims partial = mesh_dims(placements, Placement::Kind::partial);
  const MeshDims sharded = mesh_dims(placements, Placement::Kind::shard);
  std::vector<Tensor> all;
  for (int term = 0; term < mesh.size(partial); ++term) {
    const int first = mesh.move(0, partial, term);
    if (ranks[first].shape() == shape) {
      all.push_back(ranks[first]);
      continue;
    }
    Tensor& whole = all.emplace_back(Tensor::uninitialized(ranks[first].dtype(), shape));
    for (int shard = 0; shard < mesh.size(sharded); ++shard) {
      const int rank = mesh.move(first, sharded, shard);
      put(whole, layout(rank), ranks[rank]);
    }
  }
  return all;
}

Layout LocalTensor::layout(int rank) const {
  Layout layout{shape, shape, {}};
  for (int dim = 0; dim < std::ssize(shape); ++dim) {
    Ranges& held = layout.ranges.emplace_back();
    if (shape[dim] > 0) held.push_back({0, shape[dim]});
    for (int along = 0; along < mesh.ndim(); ++along) {
      if (!placements[along].shards(dim)) continue;
      layout.shape[dim] = keep_own_chunks(held, layout.shape[dim], placements[along].split_factor,
                                          mesh.size(along), mesh.coordinate(rank, along));
    }
    if (!held.empty()) layout.offset[dim] = held[0].start;
  }
  return layout;
}

int LocalTensor::first_replica(int rank) const {
  for (int dim = 0; dim < mesh.ndim(); ++dim) {
    if (placements[dim].is_replicate()) rank -= mesh.coordinate(rank, dim) * mesh.stride(dim);
  }
  return rank;
}

}  // namespace rankcheck
