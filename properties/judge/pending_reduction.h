#pragma once

#include <optional>

#include "local_tensor/placement.h"
#include "local_tensor/profile.h"
#include "local_tensor/reduction_tree.h"
#include "properties/judge/unexplained.h"

namespace rankcheck {

/// An elementwise function, applied to a reduction's result before it is compared.
using Transform = std::function<Tensor(const Tensor&)>;

/// A reduction of terms that are laid out row-major over some mesh dims, and the results that it
/// may rightly have.
class PendingReduction {
 public:
  struct Axis {
    Reduction reduction;
    /// The ranks that reduce along this axis, which a profile's order may depend on.
    Group group;
  };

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

  /// One result that `profile` may give, reducing from the first axis or from the last. Along an
  /// axis with a receiver, in the order that ends at that member; along the others, as an
  /// all-reduce does.
  Tensor by_profile(std::span<const Tensor> terms, const Profile& profile,
                    const std::vector<std::optional<int>>& receivers, bool last_first) const;

  /// Discards the elements that equal `transform` of a result which `arithmetic` gives in some
  /// order: any at all if `enumerable`, else one that `profile` uses.
  void explain(Unexplained& elements, const Arithmetic& arithmetic, const Profile& profile,
               const Transform& transform = {});

 private:
  /// One collective: the axes that it reduces, as dims of `shape_`.
  struct Stage {
    MeshDims dims;
    Axis axis;
  };
  using Plan = std::vector<Stage>;

  template <class Item, class Reduce>
  Item run_plan(const Plan& plan, std::vector<Item> items, Reduce reduce) const;
  void try_profile_orders(const Plan& plan, Unexplained& elements, const Arithmetic& arithmetic,
                          const Profile& profile, const Transform& transform);
  void try_every_tree(const Plan& plan, Unexplained& elements, const Arithmetic& arithmetic,
                      const Transform& transform) const;

  std::vector<Axis> axes_;
  Mesh shape_;
  /// The first is in axis order.
  std::vector<Plan> plans_;
  /// The order that explained most last time. Neighbouring elements tend to share theirs.
  int64_t likely_order_ = 0;
};

}  // namespace rankcheck
