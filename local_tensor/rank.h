#pragma once

#include "local_tensor/communicator.h"
#include "local_tensor/kernels.h"
#include "local_tensor/mesh.h"

namespace rankcheck {

/// What per-rank code is given, the same on every backend.
class Rank {
 public:
  Rank(const Mesh& mesh, int index, Transport& transport, Kernels& kernels)
      : mesh_(&mesh), index_(index), transport_(&transport), kernels_(&kernels) {}

  int index() const { return index_; }
  int world_size() const { return mesh_->world_size(); }
  const Mesh& mesh() const { return *mesh_; }
  int coordinate(int mesh_dim) const { return mesh_->coordinate(index_, mesh_dim); }

  /// The communicator of all ranks.
  Communicator world() const { return {*transport_, Group(world_size()), index_}; }
  /// The communicator of the ranks that differ from this one only along the given mesh dims.
  Communicator along(const MeshDims& dims) const {
    return {*transport_, mesh_->group(index_, dims), mesh_->coordinate(index_, dims)};
  }
  Communicator along(int mesh_dim) const { return along(MeshDims{mesh_dim}); }

  Kernels& kernels() const { return *kernels_; }
  Transport& transport() const { return *transport_; }

 private:
  const Mesh* mesh_;
  int index_;
  Transport* transport_;
  Kernels* kernels_;
};

}  // namespace rankcheck
