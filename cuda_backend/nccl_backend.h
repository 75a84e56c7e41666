#pragma once

#include "local_tensor/backend.h"

namespace rankcheck {

/// Whether this build has the NCCL backend.
bool has_nccl_backend();

/// NCCL and CUDA kernels on this rank's GPU. Sets NCCL's environment variables, so it is for a
/// process of its own. Throws CannotRun where there is no GPU or NCCL cannot be loaded.
std::unique_ptr<Backend> open_nccl_backend(const BackendSetup& setup);

}  // namespace rankcheck
