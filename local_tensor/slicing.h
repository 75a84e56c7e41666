#pragma once

// Copying parts of tensors. Whatever is contiguous comes back as a view.

#include "local_tensor/layout.h"
#include "local_tensor/tensor.h"

namespace rankcheck {

/// The shard that `layout` describes.
Tensor take(const Tensor& whole, const Layout& layout);

/// Writes a shard to where `layout` says it lies.
void put(Tensor& whole, const Layout& layout, const Tensor& shard);

/// The given indices along one dim.
Tensor take_along(const Tensor& tensor, int dim, const Ranges& ranges);

/// A tensor of zeros, `length` long in `dim`, with `tensor` at the given indices.
Tensor spread_along(const Tensor& tensor, int dim, const Ranges& ranges, int64_t length);

/// Makes `dim` this long, by appending zeros or dropping its end.
Tensor resize_along(const Tensor& tensor, int dim, int64_t length);

/// The same for every dim.
Tensor resize(Tensor tensor, const Shape& shape);

/// The pieces of `cut`, each padded with zeros to the same shape, back to back in a flat tensor.
Tensor stack_pieces(const Tensor& tensor, const Cut& cut);

/// The inverse. Piece `i` starts at element `first + i * stride` of `pieces` and has
/// `padded_shape`.
Tensor join_pieces(const Tensor& pieces, int64_t first, int64_t stride, const Shape& padded_shape,
                   const Cut& cut);

}  // namespace rankcheck
