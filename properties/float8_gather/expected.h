#pragma once

// What quantising a whole weight gives, worked out from the formulas. Subjects quantise with
// Kernels and Tiling, so the judge uses neither: a fault in them would move both sides alike.

#include "local_tensor/quantize.h"

namespace rankcheck {

struct ExpectedQuantized : Quantized {
  /// The length of a tile along each dim.
  Shape tile;
  /// By row-major position among the scales: whether the tile holds a NaN or an infinity.
  std::vector<bool> nonfinite;
};

ExpectedQuantized expect_quantized(const Tensor& weight, const Recipe& recipe);

}  // namespace rankcheck
