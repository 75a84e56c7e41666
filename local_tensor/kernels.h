#pragma once

#include "local_tensor/tensor.h"
#include "local_tensor/tiling.h"

namespace rankcheck {

/// How a tile's largest magnitude becomes its scale. M is the target's largest finite value.
enum class ScaleRule : uint8_t {
  /// torchao's float32 multiplier: f32(M / max(f64(amax), 1e-12)).
  ratio,
  /// MX's uint8 exponent with bias 127: floor(log2 amax) - floor(log2 M), but at least -127, and
  /// 255, which is NaN, if amax is not finite. Values are divided by it, as in torchao 0.19.
  exponent,
};

/// The three steps of quantisation, which each backend computes in its own way. Every NaN that they
/// compute is the format's own, `FloatFormat::nan`.
class Kernels {
 public:
  virtual ~Kernels() = default;

  /// The largest magnitude in each tile, as flat float32, or float64 for a float64 tensor: NaN for
  /// a tile with a NaN, 0 for one that the shard does not touch. Like `torch.max`, it throws for a
  /// tensor with no elements.
  Tensor amax(const Tensor& tensor, const TileMap& tiles);

  /// The scale of each tile, in the shape of `amax`, for casting to the float8 dtype `target`.
  Tensor scale(const Tensor& amax, DType target, ScaleRule rule);

  /// Applies each element's scale in float32, clamps to the target's range and rounds.
  Tensor cast(const Tensor& tensor, const Tensor& scales, const TileMap& tiles, DType target);

  /// The dtype in which `amax` gives the maxima of a tensor of `dtype`.
  static DType amax_dtype(DType dtype) { return dtype == DType::float64 ? dtype : DType::float32; }

 protected:
  // The arguments have been checked, and `out` has its dtype and shape and at least one element.
  virtual void run_amax(const Tensor& tensor, const TileMap& tiles, Tensor& out) = 0;
  virtual void run_scale(const Tensor& amax, DType target, Tensor& out) = 0;
  virtual void run_cast(const Tensor& tensor, const Tensor& scales, const TileMap& tiles,
                        Tensor& out) = 0;
};

Kernels& cpu_kernels();

}  // namespace rankcheck
