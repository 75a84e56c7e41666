#include "local_tensor/slicing.h"

#include <algorithm>
#include <cstring>

#include "local_tensor/errors.h"

namespace rankcheck {
namespace {

/// A tensor seen as [outer, dim, inner], with the inner dims counted in bytes.
struct Slabs {
  Slabs(const Shape& shape, int dim, DType dtype) {
    if (dim < 0 || dim >= std::ssize(shape)) {
      throw BadInput("slice: shape {} has no dim {}", to_string(shape), dim);
    }
    outer = count_elements(shape, 0, dim);
    inner_bytes = checked_multiply(count_elements(shape, dim + 1, shape.size()), size_bytes(dtype));
  }

  enum class Direction { gather, scatter };

  /// Copies between `ranges` of a tensor that is `spread_length` long in the dim, and the start of
  /// one that is `packed_length` long.
  void copy(Direction direction, const std::byte* from, std::byte* to, const Ranges& ranges,
            int64_t spread_length, int64_t packed_length) const {
    if (ranges.empty()) return;
    if (ranges[0].start < 0 || ranges.back().stop > spread_length ||
        total_length(ranges) > packed_length) {
      throw BadInput("slice: indices {} to {} of {} do not fit a piece of {}", ranges[0].start,
                     ranges.back().stop, spread_length, packed_length);
    }
    if (inner_bytes == 0) return;
    for (int64_t row = 0; row < outer; ++row) {
      int64_t packed = row * packed_length * inner_bytes;
      for (const Range& range : ranges) {
        const int64_t spread = (row * spread_length + range.start) * inner_bytes;
        const int64_t bytes = range.length() * inner_bytes;
        direction == Direction::gather ? std::memcpy(to + packed, from + spread, bytes)
                                       : std::memcpy(to + spread, from + packed, bytes);
        packed += bytes;
      }
    }
  }

  int64_t outer;
  int64_t inner_bytes;
};

Shape with_length(Shape shape, int dim, int64_t length) {
  shape[dim] = length;
  return shape;
}

void require_within(const Layout& layout, const Shape& whole) {
  const auto inside = [](const Ranges& ranges, int64_t length) {
    return ranges.empty() || ranges.back().stop <= length;
  };
  if (!std::equal(layout.ranges.begin(), layout.ranges.end(), whole.begin(), whole.end(), inside)) {
    throw BadInput("slice: a shard of shape {} at {} does not lie in a tensor of shape {}",
                   to_string(layout.shape), to_string(layout.offset), to_string(whole));
  }
}

}  // namespace

Tensor take(const Tensor& whole, const Layout& layout) {
  require_within(layout, whole.shape());
  const int64_t count = count_elements(layout.shape);
  const int64_t width = size_bytes(whole.dtype());
  if (count == 0) return whole.view(0, layout.shape);
  Tensor shard;
  std::byte* to = nullptr;
  for_each_run(whole.shape(), layout, [&](int64_t global, int64_t local, int64_t length) {
    if (length == count) {
      shard = whole.view(global, layout.shape);
      return;
    }
    if (to == nullptr) {
      shard = Tensor::uninitialized(whole.dtype(), layout.shape);
      to = shard.mutable_data();
    }
    std::memcpy(to + local * width, whole.data(global), length * width);
  });
  return shard;
}

void put(Tensor& whole, const Layout& layout, const Tensor& shard) {
  require_within(layout, whole.shape());
  if (shard.shape() != layout.shape || shard.dtype() != whole.dtype()) {
    throw BadInput("put: {} is not the {}{} that belongs here", to_string(shard, 0),
                   name(whole.dtype()), to_string(layout.shape));
  }
  const int64_t width = size_bytes(whole.dtype());
  std::byte* to = whole.mutable_data();
  for_each_run(whole.shape(), layout, [&](int64_t global, int64_t local, int64_t length) {
    std::memcpy(to + global * width, shard.data(local), length * width);
  });
}

Tensor take_along(const Tensor& tensor, int dim, const Ranges& ranges) {
  const Slabs slabs(tensor.shape(), dim, tensor.dtype());
  const int64_t length = total_length(ranges);
  Shape shape = with_length(tensor.shape(), dim, length);
  if (ranges.size() == 1 && (slabs.outer == 1 || length == tensor.shape()[dim])) {
    return tensor.view(ranges[0].start * slabs.inner_bytes / size_bytes(tensor.dtype()),
                       std::move(shape));
  }
  Tensor taken = Tensor::uninitialized(tensor.dtype(), std::move(shape));
  slabs.copy(Slabs::Direction::gather, tensor.data(), taken.mutable_data(), ranges,
             tensor.shape()[dim], length);
  return taken;
}

Tensor spread_along(const Tensor& tensor, int dim, const Ranges& ranges, int64_t length) {
  const Slabs slabs(tensor.shape(), dim, tensor.dtype());
  Tensor spread = Tensor::zeros(tensor.dtype(), with_length(tensor.shape(), dim, length));
  slabs.copy(Slabs::Direction::scatter, tensor.data(), spread.mutable_data(), ranges, length,
             tensor.shape()[dim]);
  return spread;
}

Tensor resize_along(const Tensor& tensor, int dim, int64_t length) {
  const int64_t present = tensor.shape().at(dim);
  if (length == present) return tensor;
  const int64_t kept = std::min(length, present);
  const Ranges start = kept > 0 ? Ranges{{0, kept}} : Ranges{};
  return length < present ? take_along(tensor, dim, start)
                          : spread_along(tensor, dim, start, length);
}

Tensor resize(Tensor tensor, const Shape& shape) {
  for (int dim = 0; dim < std::ssize(shape); ++dim) tensor = resize_along(tensor, dim, shape[dim]);
  return tensor;
}

Tensor stack_pieces(const Tensor& tensor, const Cut& cut) {
  const Slabs slabs(tensor.shape(), cut.dim, tensor.dtype());
  const int64_t length = tensor.shape()[cut.dim];
  const int64_t padded = cut.padded_length();
  const int64_t piece_count = count_elements(with_length(tensor.shape(), cut.dim, padded));
  const int64_t count = checked_multiply(piece_count, cut.parts);
  const bool even = count == tensor.numel() && length == cut.length;
  if (even && slabs.outer == 1 && cut.split_factor == 1) return tensor.flatten();
  Tensor stacked = (even ? Tensor::uninitialized : Tensor::zeros)(tensor.dtype(), {count});
  for (int part = 0; part < cut.parts && count > 0; ++part) {
    const Ranges piece = cut.piece(part);
    if (piece.empty()) break;
    slabs.copy(Slabs::Direction::gather, tensor.data(), stacked.mutable_data(part * piece_count),
               piece, length, padded);
  }
  return stacked;
}

Tensor join_pieces(const Tensor& pieces, int64_t first, int64_t stride, const Shape& padded_shape,
                   const Cut& cut) {
  const Slabs slabs(padded_shape, cut.dim, pieces.dtype());
  const int64_t padded = padded_shape[cut.dim];
  const int64_t piece_count = count_elements(padded_shape);
  Shape shape = with_length(padded_shape, cut.dim, cut.length);
  // Where all padding comes last, the start of the buffer is the tensor.
  if (slabs.outer == 1 && stride == piece_count && cut.split_factor == 1 &&
      cut.rule == torch_chunk && padded == cut.padded_length()) {
    return pieces.view(first, std::move(shape));
  }
  if (first < 0 || stride < 0 || first + (cut.parts - 1) * stride + piece_count > pieces.numel()) {
    throw BadInput("join: {} elements are too few for {} pieces of shape {}", pieces.numel(),
                   cut.parts, to_string(padded_shape));
  }
  Tensor joined = Tensor::uninitialized(pieces.dtype(), std::move(shape));
  for (int part = 0; part < cut.parts && joined.numel() > 0; ++part) {
    const Ranges piece = cut.piece(part);
    if (piece.empty()) break;
    slabs.copy(Slabs::Direction::scatter, pieces.data(first + part * stride), joined.mutable_data(),
               piece, cut.length, padded);
  }
  return joined;
}

}  // namespace rankcheck
