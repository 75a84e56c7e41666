#pragma once

#include "properties/case.h"
#include "properties/search/random.h"

namespace rankcheck {

enum class ValueStyle : uint8_t {
  example,    ///< The example's own, repeated to fill the shape.
  ordinary,   ///< Small multiples of 1/4, whose sums and products are exact.
  fractions,  ///< Between 0 and 1, which most domains include.
  ties,       ///< Only -1, 0 and 1.
  special,    ///< Ordinary, with a few NaN, Inf or -0, each on one rank.
  nans,       ///< Ordinary, with many NaN and no Inf to drown them in a sum.
  packed,     ///< Every element of every term is a pattern of its own, many of them special.
  edges,      ///< Near the limits of the dtype.
};

/// Gives values to the inputs of a case whose mesh, shapes and placements are drawn. With
/// `keep_integers`, integers take only values that their example has, as indices must.
void draw_values_like(Random& random, std::span<const Tensor> examples, ValueStyle style,
                      bool keep_integers, Case& drawn);

}  // namespace rankcheck
