#pragma once

#include "local_tensor/flat_gather.h"

namespace rankcheck {

enum class Scaling : uint8_t {
  tensorwise,  ///< One scale.
  rowwise,     ///< One for each line along the last dim.
  blockwise,   ///< One for each block of the last two dims.
  mx,          ///< One power of two for each block of the last dim.
};

inline constexpr std::array<std::string_view, 4> scaling_names = {"tensorwise", "rowwise",
                                                                  "blockwise", "mx"};

struct Recipe {
  DType dtype = DType::float8_e4m3fn;
  Scaling scaling = Scaling::tensorwise;
  /// Blockwise scaling uses both, MX the columns.
  int64_t block_rows = 128;
  int64_t block_columns = 128;

  Tiling tiling(const Shape& shape) const;
  ScaleRule rule() const { return scaling == Scaling::mx ? ScaleRule::exponent : ScaleRule::ratio; }
};

struct Quantized {
  Tensor data;
  /// In the shape of the tiling's grid.
  Tensor scales;
};

/// Quantises an unsharded tensor.
Quantized quantize(Kernels& kernels, const Tensor& tensor, const Recipe& recipe);

/// Per-rank code: the steps of quantising one shard so that it has the bytes of the whole.
class ShardQuantizer {
 public:
  ShardQuantizer(const Rank& rank, ShardedTensor weight, const Recipe& recipe);

  const Tensor& shard() const { return weight_.local; }
  const TileMap& tiles() const { return tiles_; }

  /// The maxima of the shard alone; zeros for an empty one.
  Tensor local_amax() const;

  /// Takes the maximum over the ranks that may share a tile. It reduces the bits as integers, so
  /// that a NaN survives a backend that would drop it.
  Tensor reduce_amax(const Tensor& amax) const;

  /// The shard's float8 data and then its scales, each ready to be gathered.
  std::array<ShardedTensor, 2> cast(const Tensor& amax) const;

 private:
  const Rank& rank_;
  ShardedTensor weight_;
  Recipe recipe_;
  Tiling tiling_;
  Placements grid_placements_;
  Shape local_grid_;
  TileMap tiles_;
};

}  // namespace rankcheck
