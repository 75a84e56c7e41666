#pragma once

#include "properties/function/code.h"

namespace rankcheck {

struct Judgement {
  Verdict verdict;
  /// Why the plain call does not take the case, which then has no verdict.
  std::optional<std::string> rejection;
  /// Whether some result that the code computed is still sharded or Partial, and the latter alone.
  bool stays_distributed = false;
  bool stays_pending = false;
};

/// Whether the code gives on the ranks what it gives on whole tensors. A finding has its cause.
Judgement judge_code(const Code& code, const Case& given);

/// Whether any term of any input has a NaN or Inf.
bool has_nonfinite_input(const Case& given);

}  // namespace rankcheck
