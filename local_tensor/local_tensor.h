#pragma once

#include "local_tensor/layout.h"
#include "local_tensor/tensor.h"

namespace rankcheck {

/// A distributed tensor held in one process: one value per rank.
///
/// Its *terms* are tensors of the whole shape, one for each position along the Partial mesh dims,
/// row-major. A tensor with no Partial placement has a single term, which is the tensor itself.
struct LocalTensor {
  Mesh mesh;
  Shape shape;
  Placements placements;
  std::vector<Tensor> ranks;

  /// Gives each rank its shard of its term. Replicas share their bytes.
  static LocalTensor distribute(std::span<const Tensor> terms, const Mesh& mesh,
                                const Placements& placements);

  /// The inverse; of replicas, it reads the first. Every rank must hold the shape of its layout.
  std::vector<Tensor> terms() const;

  /// Equal to `local_layout`, but it shares no code with it. Inputs are dealt and outputs judged by
  /// this one, so a fault in the one that subjects use cannot move the expected value with it.
  Layout layout(int rank) const;

  /// The lowest rank that must hold the same value as `rank`.
  int first_replica(int rank) const;
};

int count_terms(const Mesh& mesh, const Placements& placements);

}  // namespace rankcheck
