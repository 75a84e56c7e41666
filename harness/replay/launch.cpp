#include "harness/replay/launch.h"

#include <array>
#include <charconv>
#include <cstring>

#include "local_tensor/errors.h"

namespace rankcheck {
namespace {

struct LauncherVariables {
  std::string_view launcher;
  const char* rank;
  const char* size;
  const char* local_rank;
  /// Set in the launcher's processes and nowhere else.
  const char* proof;
};

/// The innermost launcher comes first: torchrun may run under srun.
constexpr std::array<LauncherVariables, 5> launchers = {{
    {"torchrun", "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_RANK"},
    {"mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_RANK"},
    {"mpirun", "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALRANKID"},
    {"srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_NUM_TASKS"},
    {"srun", "SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID", "SLURM_STEP_ID"},
}};

std::optional<int> number_in_environment(const char* variable) {
  const char* text = std::getenv(variable);
  if (text == nullptr) return std::nullopt;
  int number = -1;
  const char* end = text + std::strlen(text);
  if (std::from_chars(text, end, number).ptr != end || number < 0) {
    throw BadInput("the variable {} must be a number from 0 up, not \"{}\"", variable, text);
  }
  return number;
}

}  // namespace

std::optional<Launch> find_launch(bool expected) {
  for (const LauncherVariables& variables : launchers) {
    if (!expected && std::getenv(variables.proof) == nullptr) continue;
    const std::optional<int> rank = number_in_environment(variables.rank);
    const std::optional<int> size = number_in_environment(variables.size);
    if (!rank || !size) continue;
    if (*rank >= *size) {
      throw BadInput("{} is {}, but {} is {}", variables.rank, *rank, variables.size, *size);
    }
    return Launch{variables.launcher, *rank, *size,
                  number_in_environment(variables.local_rank).value_or(*rank)};
  }
  return std::nullopt;
}

}  // namespace rankcheck
