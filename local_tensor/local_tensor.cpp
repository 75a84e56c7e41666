#include "local_tensor/local_tensor.h"

#include "local_tensor/errors.h"
#include "local_tensor/slicing.h"

namespace rankcheck {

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

int LocalTensor::first_replica(int rank) const {
  for (int dim = 0; dim < mesh.ndim(); ++dim) {
    if (placements[dim].is_replicate()) rank -= mesh.coordinate(rank, dim) * mesh.stride(dim);
  }
  return rank;
}

}  // namespace rankcheck
