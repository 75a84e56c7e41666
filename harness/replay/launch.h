#pragma once

#include <optional>
#include <string_view>

namespace rankcheck {

/// This process's place among those that torchrun, mpirun or srun started.
struct Launch {
  std::string_view launcher;
  int rank;
  int size;
  int local_rank;
};

/// Reads it from the environment. Some variables are also set outside a launcher's processes, as in
/// a Slurm batch script; they count only where `expected`.
std::optional<Launch> find_launch(bool expected);

}  // namespace rankcheck
