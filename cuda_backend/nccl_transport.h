#pragma once

#include "cuda_backend/device.h"
#include "local_tensor/backend.h"

namespace rankcheck::cuda {

/// The NCCL backend on a given device.
std::unique_ptr<Backend> open_nccl_transport(const BackendSetup& setup,
                                             std::unique_ptr<Device> device);

}  // namespace rankcheck::cuda
