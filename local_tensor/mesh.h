#pragma once

#include "local_tensor/group.h"
#include "local_tensor/shape.h"

namespace rankcheck {

/// Each simulated rank takes two of the 65,530 memory mappings that Linux allows a process.
inline constexpr int max_ranks = 16384;
inline constexpr int max_mesh_dims = 8;

/// Some of a mesh's dims, in ascending order.
using MeshDims = SmallVector<int, 4>;

/// An N-D arrangement of ranks, numbered row-major.
class Mesh {
 public:
  /// Throws BadInput for no dims, a size below 1, or more ranks or dims than the limits.
  explicit Mesh(Shape sizes);
  /// A single rank.
  Mesh() : Mesh(Shape{1}) {}
  Mesh(std::initializer_list<int64_t> sizes) : Mesh(Shape(sizes)) {}

  const Shape& sizes() const { return sizes_; }
  int ndim() const { return static_cast<int>(sizes_.size()); }
  int world_size() const { return world_size_; }
  int size(int dim) const { return static_cast<int>(sizes_.at(dim)); }
  /// The distance between the ranks of neighbours along `dim`.
  int stride(int dim) const { return static_cast<int>(strides_.at(dim)); }
  int coordinate(int rank, int dim) const { return rank / stride(dim) % size(dim); }

  /// Several dims taken as one, row-major: its size, and the position of `rank` in it.
  int size(const MeshDims& dims) const;
  int coordinate(int rank, const MeshDims& dims) const;
  /// The rank that has `coordinate` along `dims` and is otherwise placed like `rank`.
  int move(int rank, const MeshDims& dims, int coordinate) const;

  /// The ranks that differ from `rank` only along `dims`.
  Group group(int rank, const MeshDims& dims) const;

  friend bool operator==(const Mesh& a, const Mesh& b) { return a.sizes_ == b.sizes_; }

 private:
  Shape sizes_;
  Shape strides_;
  int world_size_ = 1;
};

}  // namespace rankcheck
