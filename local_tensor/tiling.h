#pragma once

// Which elements share a quantisation scale.

#include "local_tensor/layout.h"

namespace rankcheck {

/// For each element of a shard, seen as rows of its last dim, the position of its tile in a flat
/// grid: the row's entry in `row_tiles` plus the `tile` of the run that the column falls in.
struct TileMap {
  struct Run {
    int64_t length;
    int64_t tile;
  };

  int64_t tile_count = 1;
  std::vector<int64_t> row_tiles;
  std::vector<Run> runs;

  /// Calls `visit(first, length, tile)` for each stretch of the shard within one tile, in order.
  template <class Visit>
  void for_each_stretch(Visit&& visit) const {
    int64_t first = 0;
    for (const int64_t row_tile : row_tiles) {
      for (const Run& run : runs) {
        visit(first, run.length, row_tile + run.tile);
        first += run.length;
      }
    }
  }

  /// Throws BadInput unless the map is for a shard of `count` elements and stays within its grid.
  void require_fits(int64_t count) const;
};

/// A tensor divided into tiles of one shape. Tiles at the far edges may be cut short.
struct Tiling {
  Shape shape;
  Shape tile;

  /// The number of tiles along each dim.
  Shape grid() const;

  /// A shard edge can cut a tile only along a dim in which tiles are longer than 1. Along the other
  /// dims, the grid is sharded exactly as the tensor is, and along these it is kept whole.
  Placements grid_placements(Placements placements) const;

  /// Whether a shard that ends before index `edge` of `dim` leaves a tile in two parts.
  bool splits_tile(int dim, int64_t edge) const {
    return edge < shape[dim] && edge % tile[dim] != 0;
  }

  /// The shape of that part of the grid for the shard `layout`, and the map into it.
  Shape local_grid(const Layout& layout) const;
  TileMap map(const Layout& layout) const;
};

}  // namespace rankcheck
