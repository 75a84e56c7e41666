#include "local_tensor/tiling.h"

#include "local_tensor/errors.h"

namespace rankcheck {
namespace {

/// The tiles that the held indices of one dim fall in.
std::vector<TileMap::Run> runs_along(const Ranges& held, int64_t tile) {
  std::vector<TileMap::Run> runs;
  for (const Range& range : held) {
    for (int64_t index = range.start; index < range.stop;) {
      const int64_t length = std::min(tile - index % tile, range.stop - index);
      runs.push_back({length, tile == 1 ? std::ssize(runs) : index / tile});
      index += length;
    }
  }
  return runs;
}

}  // namespace

void TileMap::require_fits(int64_t count) const {
  int64_t columns = 0;
  Range reach{0, 0};
  for (const Run& run : runs) {
    columns += run.length;
    reach = {std::min({reach.start, run.tile, run.length}), std::max(reach.stop, run.tile)};
  }
  const bool inside = std::all_of(row_tiles.begin(), row_tiles.end(), [&](int64_t tile) {
    return tile >= 0 && reach.start == 0 && tile + reach.stop < tile_count;
  });
  if (!inside || columns * std::ssize(row_tiles) != count) {
    throw BadInput("tiles: the map does not fit a shard of {} elements", count);
  }
}

Shape Tiling::grid() const {
  Shape counts = shape;
  for (size_t dim = 0; dim < shape.size(); ++dim) counts[dim] = ceil_divide(shape[dim], tile[dim]);
  return counts;
}

Placements Tiling::grid_placements(Placements placements) const {
  for (Placement& placement : placements) {
    if (placement.is_shard() && tile[placement.dim] > 1) placement = Placement::replicate();
  }
  return placements;
}

Shape Tiling::local_grid(const Layout& layout) const {
  Shape counts = grid();
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (tile[dim] == 1) counts[dim] = layout.shape[dim];
  }
  return counts;
}

TileMap Tiling::map(const Layout& layout) const {
  const Shape counts = local_grid(layout);
  const int64_t elements = count_elements(layout.shape);
  TileMap map{count_elements(counts)};
  if (elements == 0) return map;
  if (map.tile_count == 1) return {1, {0}, {{elements, 0}}};
  map.row_tiles = {0};
  for (size_t dim = 0; dim + 1 < shape.size(); ++dim) {
    const std::vector<TileMap::Run> runs = runs_along(layout.ranges[dim], tile[dim]);
    const int64_t stride = count_elements(counts, dim + 1, counts.size());
    std::vector<int64_t> rows;
    for (const int64_t outer : map.row_tiles) {
      for (const TileMap::Run& run : runs)
        rows.insert(rows.end(), run.length, outer + run.tile * stride);
    }
    map.row_tiles = std::move(rows);
  }
  map.runs = runs_along(layout.ranges.back(), tile.back());
  return map;
}

}  // namespace rankcheck
