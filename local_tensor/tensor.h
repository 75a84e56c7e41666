#pragma once

#include <functional>
#include <span>
#include <vector>

#include "local_tensor/dtype.h"
#include "local_tensor/shape.h"
#include "local_tensor/storage.h"

namespace rankcheck {

/// The byte that fills memory which nothing wrote. It is finite in every dtype; a bool holds 1.
inline constexpr std::byte poison_byte{0x5a};

/// A dense row-major tensor with value semantics. Copies and views share their bytes until one of
/// them is written to.
class Tensor {
 public:
  /// A float32 tensor of shape [0].
  Tensor() = default;

  /// Holds the poison pattern, as `torch.empty` holds whatever was there.
  static Tensor empty(DType dtype, Shape shape);
  static Tensor zeros(DType dtype, Shape shape);
  /// For code that writes every element before any is read.
  static Tensor uninitialized(DType dtype, Shape shape);
  static Tensor from_values(DType dtype, Shape shape, const std::vector<double>& values);
  static Tensor from_bits(DType dtype, Shape shape, std::span<const Bits> elements);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int64_t numel() const { return numel_; }
  int64_t size_bytes() const { return numel_ * rankcheck::size_bytes(dtype_); }

  /// Never null. `first` is a row-major position, at most `numel()`.
  const std::byte* data(int64_t first = 0) const {
    return data_ + first * rankcheck::size_bytes(dtype_);
  }
  /// Copies the bytes first if they are shared. Valid until this tensor is next copied.
  std::byte* mutable_data(int64_t first = 0) {
    if (storage_ && (storage_->shared() || storage_->derived.has_value())) unshare();
    return data_ + first * rankcheck::size_bytes(dtype_);
  }

  /// One element by row-major position, checked against the bounds.
  Bits bits(int64_t index) const;
  double value(int64_t index) const;
  void set_bits(int64_t index, Bits bits);
  std::vector<double> values() const;

  /// The elements from position `first` on, in the given shape, without a copy.
  Tensor view(int64_t first, Shape shape) const;
  /// The same elements in another shape, without a copy.
  Tensor reshape(Shape shape) const;
  Tensor flatten() const { return view(0, {numel_}); }
  /// The same bytes as a flat tensor of another dtype.
  Tensor reinterpret(DType dtype) const;

  /// What `make` returns. That must follow from this tensor, its own `shape` and the `settings`
  /// alone, and be no view of this one. Copies that ask alike get one result, so that what every
  /// rank does to a collective's result takes its time and memory once.
  Tensor derive(const Shape& shape, std::initializer_list<int64_t> settings,
                const std::function<Tensor()>& make) const;

  /// Equal dtype, shape and bits.
  friend bool operator==(const Tensor& a, const Tensor& b);

 private:
  Tensor(DType dtype, Shape&& shape)
      : shape_(std::move(shape)), numel_(count_elements(shape_)), dtype_(dtype) {}

  void unshare();
  void check_index(int64_t index) const;

  alignas(8) static inline std::byte no_bytes_{};
  boost::intrusive_ptr<Storage> storage_;
  std::byte* data_ = &no_bytes_;
  Shape shape_{0};
  int64_t numel_ = 0;
  DType dtype_ = DType::float32;
};

/// The elements of tensors of one dtype, back to back, as a flat tensor. Needs at least one.
Tensor concatenate(std::span<const Tensor> parts);

/// `float32[2, 3] {1, 2, 3, ...}`, with at most `limit` elements.
std::string to_string(const Tensor& tensor, int64_t limit = 8);

}  // namespace rankcheck
