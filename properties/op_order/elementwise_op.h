#pragma once

#include "local_tensor/tensor.h"
#include "properties/args.h"

namespace rankcheck {

enum class OpKind : uint8_t {
  nan_to_num,
  relu,
  neg,
  abs,
  sign,
  floor,
  clamp,
  threshold,
  add,
  mul,
  div,
  to
};

inline constexpr std::array<std::string_view, 12> op_names = {
    "nan_to_num", "relu",      "neg", "abs", "sign", "floor",
    "clamp",      "threshold", "add", "mul", "div",  "to"};

/// The scalars that an op takes, under PyTorch's names.
std::span<const std::string_view> scalars_of(OpKind kind);

/// One of PyTorch's elementwise ops with its scalars. Narrow floats are computed in float32, and an
/// integer tensor becomes float32 where it is divided or meets a scalar that is not whole.
class ElementwiseOp {
 public:
  /// Throws BadInput where a scalar is missing or foreign, or PyTorch has no such op for `input`.
  ElementwiseOp(const Args& args, DType input);

  OpKind kind() const { return kind_; }
  std::string_view name() const { return op_names[static_cast<size_t>(kind_)]; }
  DType result_dtype() const { return result_; }

  Tensor operator()(const Tensor& tensor) const;

 private:
  template <class Wide>
  Wide apply_floating(Wide x) const;
  int64_t apply_integer(int64_t x) const;

  OpKind kind_;
  DType result_;
  /// In the order of `scalars_of`.
  std::array<std::optional<double>, 3> reals_;
  std::array<std::optional<int64_t>, 3> integers_;
};

}  // namespace rankcheck
