#include "cuda_backend/nccl_backend.h"
#include "local_tensor/errors.h"

namespace rankcheck {

bool has_nccl_backend() { return false; }

std::unique_ptr<Backend> open_nccl_backend(const BackendSetup& /*setup*/) {
  throw CannotRun("this build cannot use a GPU: it was made without the CUDA Toolkit or nccl.h");
}

}  // namespace rankcheck
