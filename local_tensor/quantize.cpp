#include "local_tensor/quantize.h"

#include "local_tensor/errors.h"

namespace rankcheck {
namespace {

Tensor amax_or_zeros(Kernels& kernels, const Tensor& tensor, const TileMap& tiles) {
  if (tensor.numel() > 0) return kernels.amax(tensor, tiles);
  return Tensor::zeros(Kernels::amax_dtype(tensor.dtype()), {tiles.tile_count});
}

}  // namespace

Tiling Recipe::tiling(const Shape& shape) const {
  if (block_rows < 1 || block_columns < 1) {
    throw BadInput("a block of {} by {} holds nothing", block_rows, block_columns);
  }
  // Longer than any dim, and than 1: a tile that spans its dim is reduced over all of its ranks.
  constexpr int64_t whole = std::numeric_limits<int64_t>::max();
  Shape tile(shape.size(), scaling == Scaling::tensorwise ? whole : 1);
  if (scaling == Scaling::tensorwise || shape.empty()) return {shape, tile};
  tile.back() = scaling == Scaling::rowwise ? whole : block_columns;
  if (scaling == Scaling::blockwise && shape.size() > 1) tile[shape.size() - 2] = block_rows;
  return {shape, tile};
}

Quantized quantize(Kernels& kernels, const Tensor& tensor, const Recipe& recipe) {
  const Tiling tiling = recipe.tiling(tensor.shape());
  const TileMap tiles = tiling.map(local_layout(tensor.shape(), Mesh(), {Placement{}}, 0));
  const Tensor amax = amax_or_zeros(kernels, tensor, tiles).reshape(tiling.grid());
  const Tensor scales = kernels.scale(amax, recipe.dtype, recipe.rule());
  return {kernels.cast(tensor, scales, tiles, recipe.dtype), scales};
}

ShardQuantizer::ShardQuantizer(const Rank& rank, ShardedTensor weight, const Recipe& recipe)
    : rank_(rank),
      weight_(std::move(weight)),
      recipe_(recipe),
      tiling_(recipe.tiling(weight_.shape)) {
  weight_.placements = resolve_placements(weight_.placements, rank.mesh(), weight_.shape);
  grid_placements_ = tiling_.grid_placements(weight_.placements);
  const Layout layout = local_layout(weight_.shape, rank.mesh(), weight_.placements, rank.index());
  local_grid_ = tiling_.local_grid(layout);
  tiles_ = tiling_.map(layout);
}

Tensor ShardQuantizer::local_amax() const {
  return amax_or_zeros(rank_.kernels(), shard(), tiles_);
}

Tensor ShardQuantizer::reduce_amax(const Tensor& amax) const {
  Tensor bits = amax.reinterpret(amax.dtype() == DType::float64 ? DType::int64 : DType::int32);
  for (int mesh_dim = 0; mesh_dim < rank_.mesh().ndim(); ++mesh_dim) {
    if (weight_.placements[mesh_dim] == grid_placements_[mesh_dim]) continue;
    bits = rank_.along(mesh_dim).all_reduce(bits, ReduceOp::max);
  }
  return bits.reinterpret(amax.dtype());
}

std::array<ShardedTensor, 2> ShardQuantizer::cast(const Tensor& amax) const {
  Kernels& kernels = rank_.kernels();
  const Tensor scales = kernels.scale(amax.reshape(local_grid_), recipe_.dtype, recipe_.rule());
  return {
      {{kernels.cast(shard(), scales, tiles_, recipe_.dtype), weight_.shape, weight_.placements},
       {scales, tiling_.grid(), grid_placements_}}};
}

}  // namespace rankcheck
