#pragma once

#include "properties/function/code.h"

namespace rankcheck {

/// One result of the plain call, beside what the ranks made of it.
struct PairedResult {
  NamedResult plain;
  LocalTensor held;
  /// The whole tensor that `held` stands for.
  Tensor actual;
  /// Those of `held`, whose reduction `actual` is.
  std::vector<Tensor> terms;
};

/// Pairs the results of a finished run with those of the plain call. Where their names, shapes,
/// dtypes or replicas disagree, it adds that to `verdict` and returns nothing.
std::optional<std::vector<PairedResult>> pair_results(const Mesh& mesh, const PlainRun& plain,
                                                      const ShardedRun& run, Verdict& verdict);

}  // namespace rankcheck
