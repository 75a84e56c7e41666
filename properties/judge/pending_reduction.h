#pragma once

#include <optional>

#include "local_tensor/placement.h"
#include "properties/judge/reduction_plan.h"

namespace rankcheck {

/// A reduction of terms that are laid out row-major over some mesh dims, and the results that it
/// may rightly have.
class PendingReduction {
 public:
  using Axis = ReductionAxis;

  /// Where the axes commute they may be reduced in any order, or all as one by the group `merged`.
  PendingReduction(std::vector<Axis> axes, bool commute, const Group& merged);

  /// The Partial placements on `dims`, as the groups of `rank` reduce them.
  static PendingReduction of(const Mesh& mesh, int rank, const Placements& placements,
                             const MeshDims& dims, DType dtype);

  const std::vector<Axis>& axes() const { return axes_; }
  bool has(ReduceOp op) const;
  /// Whether every tree is tried, not only those of the profile.
  bool enumerable() const;

  /// The result under `ideal`: axis by axis from the first, each in rank order.
  Tensor ideal(std::span<const Tensor> terms) const;

  /// One result of `arithmetic` in an order of `profile`, from the first axis or from the last.
  /// Along an axis with a receiver, in the order that ends at that member; along the others, as an
  /// all-reduce does.
  Tensor by_profile(std::span<const Tensor> terms, const Arithmetic& arithmetic,
                    const Profile& profile, const std::vector<std::optional<int>>& receivers,
                    bool last_first) const;

  /// Discards the elements that equal `transform` of a result which `arithmetic` gives in some
  /// order: any at all if `enumerable`, else one that `profile` uses.
  void explain(Unexplained& elements, const Arithmetic& arithmetic, const Profile& profile,
               const Transform& transform = {});

 private:
  std::vector<Axis> axes_;
  /// The first is in axis order.
  std::vector<ReductionPlan> plans_;
  /// By stage, the order that explained most last time. Neighbouring elements tend to share theirs.
  Orders likely_orders_;
};

}  // namespace rankcheck
