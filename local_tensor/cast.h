#pragma once

#include <optional>

#include "local_tensor/tensor.h"

namespace rankcheck {

/// `Tensor.to(dtype)`. As in PyTorch, float64 and integers reach the 8- and 16-bit floats by way of
/// float32, and floats truncate to integers. `overflow` defaults to PyTorch's for the target.
Tensor cast(const Tensor& tensor, DType dtype, std::optional<Overflow> overflow = {});

/// Loops that work on any dtype convert this many elements at a time, on the stack.
inline constexpr int64_t staging_elements = 1024;

/// Converts `count` elements of any dtype to float or double, or of an integer dtype to int64.
void load_elements(DType dtype, const std::byte* from, int64_t count, float* to) noexcept;
void load_elements(DType dtype, const std::byte* from, int64_t count, double* to) noexcept;
void load_elements(DType dtype, const std::byte* from, int64_t count, int64_t* to) noexcept;

/// Rounds `count` floats or doubles once to a floating dtype. To an integer dtype, doubles are
/// truncated and int64 wraps.
void store_elements(DType dtype, const float* from, int64_t count, std::byte* to,
                    Overflow overflow) noexcept;
void store_elements(DType dtype, const double* from, int64_t count, std::byte* to,
                    Overflow overflow) noexcept;
void store_elements(DType dtype, const int64_t* from, int64_t count, std::byte* to,
                    Overflow overflow) noexcept;

/// Loads each element as a `Wide`, applies `function` and stores the result in `dtype`.
template <class Wide, class Function>
Tensor map_elements_as(const Tensor& tensor, DType dtype, Overflow overflow, Function function) {
  Tensor result = Tensor::uninitialized(dtype, tensor.shape());
  std::array<Wide, staging_elements> staged;
  for (int64_t first = 0; first < tensor.numel(); first += staging_elements) {
    const int64_t count = std::min(staging_elements, tensor.numel() - first);
    load_elements(tensor.dtype(), tensor.data(first), count, staged.data());
    for (int64_t i = 0; i < count; ++i) staged[i] = function(staged[i]);
    store_elements(dtype, staged.data(), count, result.mutable_data(first), overflow);
  }
  return result;
}

/// The same into a floating `dtype`, as floats or for float64 as doubles.
template <class Function>
Tensor map_elements(const Tensor& tensor, DType dtype, Overflow overflow, Function function) {
  return dtype == DType::float64 ? map_elements_as<double>(tensor, dtype, overflow, function)
                                 : map_elements_as<float>(tensor, dtype, overflow, function);
}

/// The same, keeping the tensor's floating dtype.
template <class Function>
Tensor map_elements(const Tensor& tensor, Function function) {
  return map_elements(tensor, tensor.dtype(), float_format(tensor.dtype()).overflow, function);
}

/// Whether any element is NaN or infinite.
bool has_nonfinite(const Tensor& tensor) noexcept;

}  // namespace rankcheck
