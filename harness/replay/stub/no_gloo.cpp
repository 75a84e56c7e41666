#include "harness/replay/gloo_backend.h"
#include "local_tensor/errors.h"

namespace rankcheck {

bool has_gloo_backend() { return false; }

std::unique_ptr<Backend> open_gloo_backend(const BackendSetup& /*setup*/) {
  throw CannotRun("this build was made without Gloo; install libgloo-dev and build again");
}

}  // namespace rankcheck
