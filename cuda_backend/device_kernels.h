#pragma once

#include "cuda_backend/device.h"
#include "local_tensor/backend.h"

namespace rankcheck::cuda {

/// amax, scale and cast, each as one kernel launch. Throws Unsupported for the dtypes that
/// `limitations` names.
class DeviceKernels final : public Kernels {
 public:
  explicit DeviceKernels(Device& device) : device_(device) {}

  static std::vector<Limitation> limitations();

  int64_t launches() const { return launches_; }

 private:
  void run_amax(const Tensor& tensor, const TileMap& tiles, Tensor& out) override;
  void run_scale(const Tensor& amax, DType target, Tensor& out) override;
  void run_cast(const Tensor& tensor, const Tensor& scales, const TileMap& tiles,
                Tensor& out) override;

  Device& device_;
  int64_t launches_ = 0;
};

}  // namespace rankcheck::cuda
