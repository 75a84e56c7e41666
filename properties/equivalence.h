#pragma once

#include <memory>

#include "properties/property.h"

namespace rankcheck {

/// The claim that per-rank code computes what a plain function computes on the whole tensor.
struct Equivalence {
  std::string name;
  /// Where this throws, the case is skipped.
  std::function<Tensor(const Tensor& whole)> unsharded;
  /// Results are compared bit for bit, any NaN being equal to any other. Drawn values are small
  /// whole numbers, whose sums are exact in float32, with NaN, infinities and -0 among the floats.
  std::vector<DType> dtypes = {DType::float32};
  /// The dims of the input, if they are not to vary.
  std::optional<int> ndim;
  /// The placements of the input, if they are not to vary. The mesh then has as many dims.
  Placements placements;
};

/// A property with no subjects yet. A subject is given its shard, and returns its part of the
/// result with the placements that the result has; none means Replicate.
std::unique_ptr<Property> make_equivalence(Equivalence claim);

}  // namespace rankcheck
