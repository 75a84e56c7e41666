#pragma once

// A reduction over several mesh dims as a sequence of collectives, and the orders of each.

#include "local_tensor/group.h"
#include "local_tensor/reducer.h"
#include "properties/judge/unexplained.h"

namespace rankcheck {

struct ReductionAxis {
  Reduction reduction;
  /// The ranks that reduce along this axis, which a profile's order may depend on.
  Group group;
};

/// One collective. It takes what the stages before it left, row-major over the remaining axes.
struct ReductionStage : ReductionAxis {
  /// The number of the axis, or of the first if the stage reduces all as one.
  int axis = 0;
  /// The distance between the items that it reduces together.
  int stride = 1;

  Reducer reducer(const Arithmetic& arithmetic, DType dtype) const {
    return {arithmetic, dtype, reduction, group.size()};
  }

  /// What `reduce(*this, members)` makes of each of its groups.
  template <class Item, class Reduce>
  std::vector<Item> run(std::span<const Item> items, Reduce reduce) const {
    const size_t size = group.size();
    std::vector<Item> results(items.size() / size);
    std::vector<Item> members;
    for (size_t i = 0; i < results.size(); ++i) {
      const size_t first = i / stride * stride * size + i % stride;
      members.clear();
      for (size_t k = 0; k < size && stride > 1; ++k) members.push_back(items[first + k * stride]);
      results[i] = reduce(*this, stride > 1 ? members : items.subspan(first, size));
    }
    return results;
  }
};

using ReductionPlan = std::vector<ReductionStage>;

template <class Item, class Reduce>
Item run_plan(const ReductionPlan& plan, std::span<const Item> items, Reduce reduce) {
  std::vector<Item> left;
  for (const ReductionStage& stage : plan) items = left = stage.run(items, reduce);
  return items[0];
}

/// An elementwise function, applied to a reduction's result before it is compared.
using Transform = std::function<Tensor(const Tensor&)>;

/// For each stage, an argument of `nth_order`.
using Orders = SmallVector<int, 4>;

/// Discards the elements that equal `transform` of what `arithmetic` gives when each stage takes
/// any of the profile's orders. It tries `likely` first, and leaves there those that explain most.
void try_profile_orders(const ReductionPlan& plan, Unexplained& elements,
                        const Arithmetic& arithmetic, const Profile& profile,
                        const Transform& transform, Orders& likely);

}  // namespace rankcheck
