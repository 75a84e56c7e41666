#include "local_tensor/slicing.h"

#include <algorithm>

#include "local_tensor/copy_bytes.h"
#include "local_tensor/errors.h"

namespace rankcheck {
namespace {

enum class Direction { gather, scatter };

template <Direction Way>
void copy_stretch(const std::byte* from, std::byte* to, int64_t spread, int64_t packed,
                  int64_t bytes) {
  Way == Direction::gather ? copy_bytes(to + packed, from + spread, bytes)
                           : copy_bytes(to + spread, from + packed, bytes);
}

/// A tensor seen as [outer, dim, inner], with the inner dims counted in bytes.
struct Slabs {
  Slabs(const Shape& shape, int dim, DType dtype) {
    if (dim < 0 || dim >= std::ssize(shape)) {
      throw BadInput("slice: shape {} has no dim {}", to_string(shape), dim);
    }
    outer = count_elements(shape, 0, dim);
    inner_bytes = checked_multiply(count_elements(shape, dim + 1, shape.size()), size_bytes(dtype));
  }

  /// Copies between `ranges` of a tensor that is `spread_length` long in the dim, and the start of
  /// one that is `packed_length` long.
  template <Direction Way>
  void copy(const std::byte* from, std::byte* to, const Ranges& ranges, int64_t spread_length,
            int64_t packed_length) const {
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
        copy_stretch<Way>(from, to, spread, packed, bytes);
        packed += bytes;
      }
    }
  }

  /// The same for every piece of `cut`. The packed ones start `stride_bytes` apart.
  template <Direction Way>
  void copy_pieces(const std::byte* from, std::byte* to, const Cut& cut, int64_t spread_length,
                   int64_t packed_length, int64_t stride_bytes) const {
    if (cut.split_factor == 1 && cut.rule == torch_chunk && cut.length == spread_length &&
        cut.padded_length() == packed_length) {
      return copy_chunks<Way>(from, to, spread_length * inner_bytes, packed_length * inner_bytes,
                              stride_bytes);
    }
    for (int part = 0; part < cut.parts; ++part) {
      const Ranges piece = cut.piece(part);
      if (piece.empty()) break;
      const int64_t start = part * stride_bytes;
      Way == Direction::gather ? copy<Way>(from, to + start, piece, spread_length, packed_length)
                               : copy<Way>(from + start, to, piece, spread_length, packed_length);
    }
  }

  /// The usual cut, which needs no list of indices: each row falls into chunks of one length.
  template <Direction Way>
  void copy_chunks(const std::byte* from, std::byte* to, int64_t row_bytes, int64_t chunk_bytes,
                   int64_t stride_bytes) const {
    for (int64_t row = 0, rows = outer; row < rows; ++row) {
      int64_t packed = row * chunk_bytes;
      for (int64_t start = 0; start < row_bytes; start += chunk_bytes, packed += stride_bytes) {
        copy_stretch<Way>(from, to, row * row_bytes + start, packed,
                          std::min(chunk_bytes, row_bytes - start));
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
    copy_bytes(to + local * width, whole.data(global), length * width);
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
    copy_bytes(to + global * width, shard.data(local), length * width);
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
  slabs.copy<Direction::gather>(tensor.data(), taken.mutable_data(), ranges, tensor.shape()[dim],
                                length);
  return taken;
}

Tensor spread_along(const Tensor& tensor, int dim, const Ranges& ranges, int64_t length) {
  const Slabs slabs(tensor.shape(), dim, tensor.dtype());
  Tensor spread = Tensor::zeros(tensor.dtype(), with_length(tensor.shape(), dim, length));
  slabs.copy<Direction::scatter>(tensor.data(), spread.mutable_data(), ranges, length,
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
  if (count > 0) {
    slabs.copy_pieces<Direction::gather>(tensor.data(), stacked.mutable_data(), cut, length, padded,
                                         piece_count * size_bytes(tensor.dtype()));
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
  const auto join = [&] {
    Tensor joined = Tensor::uninitialized(pieces.dtype(), shape);
    if (joined.numel() > 0) {
      slabs.copy_pieces<Direction::scatter>(pieces.data(first), joined.mutable_data(), cut,
                                            cut.length, padded,
                                            stride * size_bytes(pieces.dtype()));
    }
    return joined;
  };
  // After an all-gather, every member joins the same pieces.
  const auto rule = reinterpret_cast<intptr_t>(cut.rule);
  return pieces.derive(shape, {first, stride, padded, cut.dim, cut.parts, cut.split_factor, rule},
                       std::cref(join));
}

}  // namespace rankcheck
