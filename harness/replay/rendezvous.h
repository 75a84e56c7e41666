#pragma once

// How ranks that torchrun, mpirun or srun started find rank 0, which coordinates them.
//
// Each writes a fresh random name into a shared folder. Rank 0 answers it with its address and a
// secret, in a file that only this user can read. So files of an earlier run mislead nobody, and
// rank 0 accepts no stranger.

#include <filesystem>
#include <functional>
#include <vector>

#include "harness/replay/socket.h"
#include "local_tensor/backend.h"

namespace rankcheck {

/// On rank 0: the connections of ranks 1, 2, ... `poll` is called while waiting, and may throw.
std::vector<Socket> gather_ranks(const std::filesystem::path& folder, int size,
                                 const BackendOptions& options, const std::function<void()>& poll);

/// On another rank: its connection to rank 0.
Socket join_rank_zero(const std::filesystem::path& folder, int rank, const BackendOptions& options,
                      const std::function<void()>& poll);

}  // namespace rankcheck
