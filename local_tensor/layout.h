#pragma once

// Which elements each rank holds. Index arithmetic only.

#include "local_tensor/placement.h"

namespace rankcheck {

/// The indices from `start` up to, not including, `stop`.
struct Range {
  int64_t start = 0;
  int64_t stop = 0;

  int64_t length() const { return stop - start; }
  friend bool operator==(const Range&, const Range&) = default;
};

/// Ascending, and none empty or touching the next.
using Ranges = SmallVector<Range, 1>;

inline int64_t total_length(const Ranges& ranges) {
  int64_t length = 0;
  for (const Range& range : ranges) length += range.length();
  return length;
}

/// Which part of `length` indices falls to part `index` of `parts`. No part is longer than the
/// first.
using ChunkRule = Range (*)(int64_t length, int64_t parts, int64_t index);

/// `torch.chunk`: parts of ceil(length / parts) until nothing is left, so 5 over 4 is 2, 2, 1, 0.
Range torch_chunk(int64_t length, int64_t parts, int64_t index);

/// One tensor dim divided among the ranks of one mesh dim.
struct Cut {
  int dim;
  int64_t length;
  int parts;
  int64_t split_factor = 1;
  ChunkRule rule = torch_chunk;

  Ranges piece(int index) const;
  int64_t piece_length(int index) const;
  /// The length to which every piece is padded for a collective.
  int64_t padded_length() const { return piece_length(0); }
};

/// The part of a tensor that one rank holds: along each dim, these indices of the whole.
struct Layout {
  Shape shape;
  /// The first index held along each dim; as in PyTorch, the dim's full length if there is none.
  Shape offset;
  SmallVector<Ranges, 3> ranges;

  /// The index in the whole tensor of the local element at row-major position `local`.
  Shape global_index(int64_t local) const;
};

/// Mesh dims cut from first to last, each dividing what the ones before it left. `placements` must
/// be resolved.
Layout local_layout(const Shape& shape, const Mesh& mesh, const Placements& placements, int rank);

/// The cut that the shard placement on `mesh_dim` makes in the group of `rank`.
Cut cut_along(const Shape& shape, const Mesh& mesh, const Placements& placements, int rank,
              int mesh_dim, ChunkRule rule = torch_chunk);

/// Calls `visit(global, local, length)` for each stretch of the shard that is contiguous in the
/// whole tensor, in order; `global` and `local` are row-major positions.
template <class Visit>
void for_each_run(const Shape& whole, const Layout& layout, Visit&& visit) {
  if (count_elements(layout.shape) == 0) return;
  size_t cut_dims = whole.size();
  while (cut_dims > 0 && layout.ranges[cut_dims - 1][0] == Range{0, whole[cut_dims - 1]}) {
    --cut_dims;
  }
  const int64_t inner = count_elements(whole, cut_dims, whole.size());
  if (cut_dims == 0) return void(visit(int64_t{0}, int64_t{0}, inner));
  int64_t local = 0;
  const auto visit_row = [&](int64_t row) {
    for (const Range& range : layout.ranges[cut_dims - 1]) {
      visit((row * whole[cut_dims - 1] + range.start) * inner, local, range.length() * inner);
      local += range.length() * inner;
    }
  };
  const auto walk = [&](const auto& self, size_t dim, int64_t row) -> void {
    for (const Range& range : layout.ranges[dim]) {
      const int64_t first = row * whole[dim];
      for (int64_t i = first + range.start; i < first + range.stop; ++i)
        dim + 2 == cut_dims ? visit_row(i) : self(self, dim + 1, i);
    }
  };
  cut_dims == 1 ? visit_row(0) : walk(walk, 0, 0);
}

}  // namespace rankcheck
