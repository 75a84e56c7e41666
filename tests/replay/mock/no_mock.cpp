#include "tests/replay/mock/mock.h"

namespace rankcheck {

decltype(WorkerProgram::open_backend) mock_nccl_opener(const std::filesystem::path& /*folder*/,
                                                       const MockMachine& /*machine*/) {
  return nullptr;
}

}  // namespace rankcheck
