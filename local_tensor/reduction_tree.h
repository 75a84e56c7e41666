#pragma once

#include <span>
#include <string>
#include <vector>

#include "local_tensor/reduce_op.h"

namespace rankcheck {

/// Member `into` combines what it holds with what member `from` holds, which then drops out.
struct Merge {
  int into;
  int from;

  // NOLINTNEXTLINE(modernize-use-nullptr): the default compares with a literal 0.
  friend auto operator<=>(const Merge&, const Merge&) = default;
};

/// The order of one reduction: one merge fewer than there are members. The `into` of the last
/// merge holds the result.
using ReductionTree = std::vector<Merge>;

/// A left fold: each member in turn combines its own term with the running result.
ReductionTree chain(std::span<const int> members);

/// The chain `first`, `first + step`, ... around a ring of `size`, where `step` is 1 or -1.
ReductionTree ring_chain(int size, int first, int step);

/// `tree` with each member `m` replaced by `members[m]`.
ReductionTree relabel(ReductionTree tree, std::span<const int> members);

/// Neighbours pair up, then neighbouring pairs, and so on.
ReductionTree balanced_tree(int size);

/// `((r0 + r1) + r2)` or `max(r0, r1)`, received value first. The middle of a long one is left out.
std::string to_string(const ReductionTree& tree, ReduceOp op);

}  // namespace rankcheck
