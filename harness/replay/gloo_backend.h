#pragma once

#include "local_tensor/backend.h"

namespace rankcheck {

/// Whether this build has the Gloo backend.
bool has_gloo_backend();

/// Gloo over TCP, called as PyTorch calls it, with the simulator's CPU kernels.
std::unique_ptr<Backend> open_gloo_backend(const BackendSetup& setup);

/// Whether Gloo has arithmetic of its own for this. Where it has none, rankcheck supplies it, and a
/// replay confirms only the order.
constexpr bool gloo_computes(DType dtype, ReduceOp op) {
  const bool own_type = dtype != DType::bfloat16 && !is_float8(dtype);
  return own_type && op != ReduceOp::avg && op != ReduceOp::premul_sum;
}

}  // namespace rankcheck
