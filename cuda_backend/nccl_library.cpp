#include "cuda_backend/nccl_library.h"

#include <dlfcn.h>

#include "local_tensor/errors.h"

namespace rankcheck::cuda {
namespace {

void* open_library(const std::string& path) {
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    throw CannotRun("cannot load NCCL: {}. Name the library with --nccl-library", dlerror());
  }
  return handle;
}

void set_variable(const char* variable, const std::string& value) {
  setenv(variable, value.c_str(), /*replace=*/1);
}

/// Variables are set even to their defaults, because nccl.conf fills in those that are not. The
/// thresholds for taking more channels are left to NCCL where the profile has a `channel_bytes`.
void pin(const NcclSettings& pins) {
  constexpr std::array<const char*, 3> protocols = {"Simple", "LL", "LL128"};
  constexpr std::array<const char*, 3> buffers = {"NCCL_BUFFSIZE", "NCCL_LL_BUFFSIZE",
                                                  "NCCL_LL128_BUFFSIZE"};
  const auto protocol = static_cast<size_t>(pins.protocol);
  // Plain "Tree" would leave the other collectives without an algorithm.
  set_variable("NCCL_ALGO", pins.algorithm == Algorithm::tree ? "Ring;allreduce:Tree" : "Ring");
  set_variable("NCCL_PROTO", protocols[protocol]);
  for (const char* variable :
       {"NCCL_MIN_NCHANNELS", "NCCL_MAX_NCHANNELS", "NCCL_MIN_CTAS", "NCCL_MAX_CTAS"}) {
    set_variable(variable, fmt::to_string(pins.channels));
  }
  if (pins.channel_bytes == 0) set_variable("NCCL_THREAD_THRESHOLDS", "0 0 0 0 0 0");
  set_variable(buffers[protocol], fmt::to_string(pins.buffer_size()));
  set_variable("NCCL_TUNER_PLUGIN", "none");
  for (const char* variable : {"NCCL_NVLS_ENABLE", "NCCL_COLLNET_ENABLE", "NCCL_WIN_ENABLE"}) {
    set_variable(variable, "0");
  }
}

}  // namespace

NcclLibrary::NcclLibrary(const std::string& path) : handle_(open_library(path)) {
  GetVersion(&version);
}

void* NcclLibrary::find(const char* symbol) const {
  void* function = dlsym(handle_, symbol);
  if (function == nullptr) throw CannotRun("needs NCCL 2.14 or later: {}", dlerror());
  return function;
}

void set_nccl_environment(const BackendSetup& setup, bool shares_gpu) {
  // The first would override the interface, the second make calls wait without a deadline.
  unsetenv("NCCL_COMM_ID");
  set_variable("NCCL_COMM_BLOCKING", "0");
  set_variable("NCCL_SOCKET_IFNAME", "=" + setup.options.interface);
  set_variable("NCCL_RAS_ENABLE", "0");
  if (setup.options.interface == loopback_interface) {
    set_variable("NCCL_NET", "Socket");
    set_variable("NCCL_NET_PLUGIN", "none");
    set_variable("NCCL_IB_DISABLE", "1");
    set_variable("NCCL_MNNVL_ENABLE", "0");
  }
  if (shares_gpu) set_variable("NCCL_HOSTID", fmt::format("rankcheck-rank-{}", setup.rank));
  if (setup.options.pins) pin(*setup.options.pins);
}

}  // namespace rankcheck::cuda
