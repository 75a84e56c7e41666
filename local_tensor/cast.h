#pragma once

#include <optional>

#include "local_tensor/tensor.h"

namespace rankcheck {

/// `Tensor.to(dtype)`. As in PyTorch, float64 and integers reach the 8- and 16-bit floats by way of
/// float32, and floats truncate to integers. `overflow` defaults to PyTorch's for the target.
Tensor cast(const Tensor& tensor, DType dtype, std::optional<Overflow> overflow = {});

/// Loops that work on any dtype convert this many elements at a time, on the stack.
inline constexpr int64_t staging_elements = 1024;

/// Converts `count` elements of any dtype to float or double.
void load_elements(DType dtype, const std::byte* from, int64_t count, float* to) noexcept;
void load_elements(DType dtype, const std::byte* from, int64_t count, double* to) noexcept;

/// Rounds `count` values once to a floating dtype.
void store_elements(DType dtype, const float* from, int64_t count, std::byte* to,
                    Overflow overflow) noexcept;
void store_elements(DType dtype, const double* from, int64_t count, std::byte* to,
                    Overflow overflow) noexcept;

/// Applies `function` to each element, as a float or for float64 as a double, and rounds the
/// results to the floating `dtype`.
template <class Function>
Tensor map_elements(const Tensor& tensor, DType dtype, Overflow overflow, Function function) {
  Tensor result = Tensor::uninitialized(dtype, tensor.shape());
  const auto run = [&]<class Wide>(Wide) {
    std::array<Wide, staging_elements> staged;
    for (int64_t first = 0; first < tensor.numel(); first += staging_elements) {
      const int64_t count = std::min(staging_elements, tensor.numel() - first);
      load_elements(tensor.dtype(), tensor.data(first), count, staged.data());
      for (int64_t i = 0; i < count; ++i) staged[i] = function(staged[i]);
      store_elements(dtype, staged.data(), count, result.mutable_data(first), overflow);
    }
  };
  dtype == DType::float64 ? run(0.0) : run(0.0F);
  return result;
}

/// The same, keeping the tensor's floating dtype.
template <class Function>
Tensor map_elements(const Tensor& tensor, Function function) {
  return map_elements(tensor, tensor.dtype(), float_format(tensor.dtype()).overflow, function);
}

/// Whether any element is NaN or infinite.
bool has_nonfinite(const Tensor& tensor);

}  // namespace rankcheck
