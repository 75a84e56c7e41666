#include <algorithm>

#include "cuda_backend/kernel_jobs.h"
#include "cuda_backend/launch.h"

namespace rankcheck::cuda {

template <class Job>
__global__ void for_each_element(Job job) {
  const int64_t stride = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < job.count; i += stride) {
    job(i);
  }
}

template <class Job>
cudaError_t launch(const Job& job, cudaStream_t stream) {
  constexpr int threads = 256;
  constexpr int64_t most_blocks = 4096;
  const auto blocks = static_cast<int>(std::min((job.count + threads - 1) / threads, most_blocks));
  Job argument = job;
  void* arguments[] = {&argument};
  return cudaLaunchKernel(for_each_element<Job>, blocks, threads, arguments, 0, stream);
}

template cudaError_t launch(const AmaxJob&, cudaStream_t);
template cudaError_t launch(const ScaleJob&, cudaStream_t);
template cudaError_t launch(const CastJob&, cudaStream_t);

}  // namespace rankcheck::cuda
