#pragma once

#include "local_tensor/reducer.h"
#include "local_tensor/reduction_tree.h"

namespace rankcheck {

/// Groups up to this size are judged against every reduction tree.
inline constexpr int max_enumerated_terms = 8;

/// Every distinct value that some reduction tree makes of one element's terms.
///
/// The results of a set of terms are those of any two halves of it, combined. Working up from
/// single terms takes 3^n pairs of halves, not the (2n-3)!! trees, because few results are
/// distinct.
class TreeResults {
 public:
  /// Each member may hold any one of the values listed for it.
  TreeResults(const Reducer& reducer, std::span<const std::vector<Bits>> members);

  const std::vector<Bits>& values() const { return values_; }
  /// A tree that gives `values()[index]`.
  ReductionTree tree(size_t index) const;

 private:
  /// A running result of a set of members, and the two that it was made of.
  struct Running {
    Bits value;
    uint32_t own_set = 0;
    uint32_t own_index = 0;
    uint32_t received_index = 0;
  };

  int append_merges(uint32_t set, size_t index, ReductionTree& tree) const;

  /// By set of members, as a bit mask.
  std::vector<std::vector<Running>> running_;
  std::vector<Bits> values_;
};

}  // namespace rankcheck
