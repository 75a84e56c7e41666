#pragma once

#include "harness/replay/rank_log.h"
#include "local_tensor/profile.h"

namespace rankcheck {

/// The first thing that a real run did differently from the simulated one.
struct BackendDifference {
  struct Element {
    /// Row-major, in the step's result or the output.
    int64_t index;
    DType dtype;
    Bits simulated;
    Bits real;
  };

  /// The collective or kernel, or else `output`.
  std::string site;
  std::string message;
  int rank;
  std::optional<Element> element;
};

struct Comparison {
  std::optional<BackendDifference> difference;
  /// The results of reductions that were NaN as predicted, but with other bits. Neither IEEE 754
  /// nor PTX says which NaN arithmetic gives.
  int64_t other_nans = 0;
};

/// Compares the logs of all ranks bit for bit, in the order in which the simulator ended the steps.
Comparison compare_logs(const Profile& profile, const std::vector<RankLog>& simulated,
                        const std::vector<RankLog>& real);

}  // namespace rankcheck
