#pragma once

// All that one rank asked of its backend and got back. The simulator and the workers keep the same
// log, so that the two can be compared step by step.

#include <functional>
#include <optional>

#include "local_tensor/rank.h"

namespace rankcheck {

/// Per-rank code and its outputs.
using RankBody = std::function<std::vector<Tensor>(Rank&)>;

/// One call or one kernel.
struct LoggedStep {
  /// `all_reduce` or `amax`.
  std::string name;
  /// Of the bytes that went in.
  size_t input_hash = 0;
  /// Empty if the step threw.
  Results results;

  // The rest stays in the process that made the log.

  /// The order in which the steps of all ranks ended.
  int64_t sequence = 0;
  /// For a call.
  std::optional<Call> call;
  Group group = Group();
  /// For a kernel, what it converts from and to.
  SmallVector<DType, 2> converted;
};

struct RankLog {
  std::vector<LoggedStep> steps;
  std::vector<Tensor> outputs;
  /// What the exception said, if the body threw.
  std::optional<std::string> thrown;
};

/// Runs `body` as `rank`, and passes on what it throws. `clock` numbers the steps.
void run_logged(const Rank& rank, const RankBody& body, RankLog& log, int64_t& clock);

}  // namespace rankcheck
