#pragma once

#include "harness/replay/rank_log.h"
#include "harness/replay/socket.h"
#include "local_tensor/backend.h"

namespace rankcheck {

/// What every worker runs.
struct WorkerProgram {
  std::function<std::unique_ptr<Backend>(const BackendSetup&)> open_backend;
  BackendOptions options;
  /// Turns the text of a job, such as a case, into per-rank code.
  std::function<RankBody(const std::string& job)> load;
};

/// Makes this process one rank's worker, until the coordinator hangs up; then it ends, whatever it
/// is doing. Its exit status is 0, since the verdict is the coordinator's.
[[noreturn]] void serve_as_worker(const Socket& coordinator, const WorkerProgram& program, int rank,
                                  int local_rank);

}  // namespace rankcheck
