#pragma once

#include <cuda_runtime_api.h>

namespace rankcheck::cuda {

/// Enqueues a kernel that calls one of the jobs of `kernel_jobs.h` for each of its elements.
template <class Job>
cudaError_t launch(const Job& job, cudaStream_t stream);

}  // namespace rankcheck::cuda
