#include "local_tensor/kernels.h"

#include "local_tensor/errors.h"

namespace rankcheck {
namespace {

void require_dtype(bool fits, std::string_view kernel, std::string_view wanted, DType dtype) {
  if (!fits) throw BadInput("{}: needs {}, not {}", kernel, wanted, name(dtype));
}

}  // namespace

Tensor Kernels::amax(const Tensor& tensor, const TileMap& tiles) {
  require_dtype(is_floating(tensor.dtype()), "amax", "a floating tensor", tensor.dtype());
  if (tensor.numel() == 0) {
    throw BadInput("amax: a tensor of shape {} has no elements to take the maximum of",
                   to_string(tensor.shape()));
  }
  tiles.require_fits(tensor.numel());
  Tensor out = Tensor::zeros(amax_dtype(tensor.dtype()), {tiles.tile_count});
  run_amax(tensor, tiles, out);
  return out;
}

Tensor Kernels::scale(const Tensor& amax, DType target, ScaleRule rule) {
  require_dtype(amax.dtype() == amax_dtype(amax.dtype()), "scale", "float32 or float64 maxima",
                amax.dtype());
  require_dtype(is_float8(target), "scale", "a float8 target", target);
  Tensor out =
      Tensor::uninitialized(rule == ScaleRule::ratio ? DType::float32 : DType::uint8, amax.shape());
  if (out.numel() > 0) run_scale(amax, target, out);
  return out;
}

Tensor Kernels::cast(const Tensor& tensor, const Tensor& scales, const TileMap& tiles,
                     DType target) {
  require_dtype(is_floating(tensor.dtype()), "cast", "a floating tensor", tensor.dtype());
  require_dtype(scales.dtype() == DType::float32 || scales.dtype() == DType::uint8, "cast",
                "float32 or uint8 scales", scales.dtype());
  require_dtype(is_float8(target), "cast", "a float8 target", target);
  tiles.require_fits(tensor.numel());
  if (scales.numel() != tiles.tile_count) {
    throw BadInput("cast: {} tiles have {} scales", tiles.tile_count, scales.numel());
  }
  Tensor out = Tensor::uninitialized(target, tensor.shape());
  if (out.numel() > 0) run_cast(tensor, scales, tiles, out);
  return out;
}

}  // namespace rankcheck
