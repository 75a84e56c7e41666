#include "tests/replay/mock/host_device.h"

#include "cuda_backend/nccl_transport.h"
#include "tests/replay/mock/mock.h"

namespace rankcheck {

decltype(WorkerProgram::open_backend) mock_nccl_opener(const std::filesystem::path& folder,
                                                       const MockMachine& machine) {
  return [=](BackendSetup setup) {
    const int gpu = setup.local_rank % machine.gpus;
    setenv("MOCK_NCCL", machine.behaviour.c_str(), 1);
    setenv("MOCK_NCCL_FOLDER", folder.c_str(), 1);
    setenv("MOCK_NCCL_GPUS", std::to_string(machine.gpus).c_str(), 1);
    setenv("MOCK_NCCL_GPU", std::to_string(gpu).c_str(), 1);
    // What a user's shell may hold, which the transport has to override.
    setenv("NCCL_COMM_ID", "127.0.0.1:1", 1);
    setenv("NCCL_SOCKET_IFNAME", "eth0", 1);
    unsetenv("NCCL_ALGO");
    if (setup.options.nccl_library == BackendOptions().nccl_library) {
      setup.options.nccl_library = RANKCHECK_MOCK_NCCL;
    }
    return cuda::open_nccl_transport(setup, std::make_unique<HostDevice>(gpu, machine.capability));
  };
}

}  // namespace rankcheck
