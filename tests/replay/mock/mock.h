#pragma once

// The NCCL backend on the host, with the mock library in place of NCCL.

#include <filesystem>

#include "harness/replay/worker.h"

namespace rankcheck {

struct MockMachine {
  /// As `mock_nccl.cpp` lists them.
  std::string behaviour;
  int gpus = 1;
  int capability = 90;
};

/// Null in a build without CUDA. Ranks exchange files under `folder`.
decltype(WorkerProgram::open_backend) mock_nccl_opener(const std::filesystem::path& folder,
                                                       const MockMachine& machine);

}  // namespace rankcheck
