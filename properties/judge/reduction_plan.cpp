#include "properties/judge/reduction_plan.h"

#include "local_tensor/fold.h"

namespace rankcheck {
namespace {

/// What the chain `tree` makes of element `index` of the terms, when it starts at each member in
/// turn. Laid round the ring twice, the terms of all those chains are windows on one tensor, so a
/// single fold does what would take one for each member.
Tensor fold_from_every_start(const Reducer& reducer, std::span<const Tensor> terms, int64_t index,
                             const ReductionTree& tree) {
  const auto size = static_cast<int>(terms.size());
  std::vector<Bits> laps(2 * terms.size());
  for (int step = 0; step < size; ++step)
    laps[step] = laps[size + step] =
        terms[step == 0 ? tree[0].from : tree[step - 1].into].bits(index);
  const Tensor ring = Tensor::from_bits(reducer.dtype(), {std::ssize(laps)}, laps);
  std::vector<Tensor> windows(size);
  for (int step = 0; step < size; ++step) windows[step] = ring.view(step, {size});
  return fold(reducer, windows, ring_chain(size, 0, 1));
}

/// Goes through the orders stage by stage, so that all that begin alike share that work.
struct OrderTrial {
  const ReductionPlan& plan;
  const Arithmetic& arithmetic;
  const Profile& profile;
  const Transform& transform;
  const Tensor& observed;
  /// The indices of the elements that no order has given yet.
  std::vector<int64_t> open;
  const Orders start;
  Orders current = start;
  Orders best = start;
  size_t most_explained = 0;

  void run(size_t number, std::span<const Tensor> items) {
    if (number == plan.size()) return compare(transform(items[0]));
    const ReductionStage& stage = plan[number];
    const Reducer reducer = stage.reducer(arithmetic, items[0].dtype());
    const int size = stage.group.size();
    const int count = count_orders(profile, stage.group);
    const bool few = number + 1 == plan.size() && 4 * std::ssize(open) < size;
    const int rings = few ? count_rings(profile, stage.group) : 0;
    for (int tried = 0; tried < count && !open.empty(); ++tried) {
      if (tried == 1) {
        for (int ring = 0; ring < rings; ++ring)
          try_ring(reducer, items, nth_order(profile, stage.group, ring * size));
      }
      current[number] = (start[number] + tried) % count;
      if (tried > 0 && current[number] < rings * size) continue;
      const ReductionTree tree = nth_order(profile, stage.group, current[number]);
      run(number + 1, stage.run(items, [&](const ReductionStage&, auto members) {
        return fold(reducer, members, tree);
      }));
    }
  }

  void compare(const Tensor& candidate) {
    const size_t before = open.size();
    erase_equivalent(observed, candidate, open);
    if (before - open.size() <= most_explained) return;
    most_explained = before - open.size();
    best = current;
  }

  void try_ring(const Reducer& reducer, std::span<const Tensor> terms, const ReductionTree& tree) {
    std::erase_if(open, [&](int64_t index) {
      return holds_equivalent(transform(fold_from_every_start(reducer, terms, index, tree)),
                              observed.bits(index));
    });
  }
};

}  // namespace

void try_profile_orders(const ReductionPlan& plan, Unexplained& elements,
                        const Arithmetic& arithmetic, const Profile& profile,
                        const Transform& transform, Orders& likely) {
  OrderTrial trial{plan,  arithmetic, profile, transform, elements.observed, elements.indices(),
                   likely};
  trial.run(0, elements.terms);
  likely = trial.best;
  elements.keep(std::move(trial.open));
}

}  // namespace rankcheck
