#include "local_tensor/mesh.h"

#include "local_tensor/errors.h"

namespace rankcheck {

Mesh::Mesh(Shape sizes) : sizes_(std::move(sizes)), strides_(sizes_.size()) {
  if (sizes_.empty() || sizes_.size() > max_mesh_dims) {
    throw BadInput("a mesh has 1 to {} dims, not {}", max_mesh_dims, sizes_.size());
  }
  for (size_t dim = sizes_.size(); dim-- > 0;) {
    if (sizes_[dim] < 1) throw BadInput("mesh {} has a size below 1", to_string(sizes_));
    if (sizes_[dim] > max_ranks / world_size_) {
      throw BadInput("mesh {} exceeds the limit of {} ranks", to_string(sizes_), max_ranks);
    }
    strides_[dim] = world_size_;
    world_size_ *= static_cast<int>(sizes_[dim]);
  }
}

int Mesh::size(const MeshDims& dims) const {
  int product = 1;
  for (const int dim : dims) product *= size(dim);
  return product;
}

int Mesh::coordinate(int rank, const MeshDims& dims) const {
  int position = 0;
  for (const int dim : dims) position = position * size(dim) + coordinate(rank, dim);
  return position;
}

int Mesh::move(int rank, const MeshDims& dims, int coordinate) const {
  for (auto dim = dims.rbegin(); dim != dims.rend(); ++dim) {
    rank += (coordinate % size(*dim) - this->coordinate(rank, *dim)) * stride(*dim);
    coordinate /= size(*dim);
  }
  return rank;
}

Group Mesh::group(int rank, const MeshDims& dims) const {
  if (dims.empty()) return Group(1, rank);
  if (dims.back() - dims.front() + 1 == std::ssize(dims)) {
    return Group(size(dims), move(rank, dims, 0), stride(dims.back()));
  }
  std::vector<int> ranks(size(dims));
  for (int index = 0; index < std::ssize(ranks); ++index) ranks[index] = move(rank, dims, index);
  return Group::of(std::move(ranks));
}

}  // namespace rankcheck
